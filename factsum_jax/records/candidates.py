"""Chooses the negative candidates of the unlikelihood loss, for each position of a target.

They are the tokens that could begin a name or a figure, and that the source lacks. But a reference
may say in its own way what the source does support, as "76" for "seventy six", or "MRI" for "M R
I". A push against such tokens alone would teach a model to copy half: "a seventy-year-old".
"""

from collections import defaultdict
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from text_to_num import text2num

from factsum_jax.models.batch import Batch, Candidates, Position

if TYPE_CHECKING:
    from factsum_jax.pretrained.tokenizer import Tokenizer

_SPELLINGS = 5  # A token stands for itself, and for "6" and "six", each in two forms.


class NameTokens(NamedTuple):
    """Says which tokens of a vocabulary could begin a name, and which a figure."""

    names: Bool[np.ndarray, "vocab"]  # These begin a capitalised word that is no stop word.
    figures: Bool[np.ndarray, "vocab"]  # These have a digit, or are an English word for a number.
    spaces: Bool[np.ndarray, "vocab"]  # One comes before a figure that has no token with a space.
    # These are the tokens of the same value. Without them, tokens are compared as they are.
    spellings: Int[np.ndarray, "vocab spellings"] | None

    @classmethod
    def of(
        cls,
        tokenizer: "Tokenizer",
        vocab: int,
        stop_words: Collection[str],
        has_figures: bool,
        by_value: bool,
    ) -> "NameTokens":
        names, figures, spaces = np.zeros((3, vocab), bool)
        spellings = np.tile(np.arange(vocab, dtype=np.int32)[:, None], _SPELLINGS)
        of_value = defaultdict(list)
        for token, piece in enumerate(tokenizer.pieces()):
            text = piece.decode(errors="ignore")
            is_capitalised = text[:1] == " " and text[1:2].isupper()
            names[token] = is_capitalised and text[1:].lower() not in stop_words
            spaces[token] = piece == b" "
            if has_figures:
                value = _value(text)
                figures[token] = any(map(str.isdecimal, text)) or (value or 0) > 1
                if value is not None:
                    of_value[value].append(token)
        for tokens in of_value.values():
            spellings[tokens, 1 : len(tokens) + 1] = tokens[: _SPELLINGS - 1]
        return cls(names, figures, spaces, spellings if by_value else None)

    def candidates(self, batch: Any) -> Candidates:
        """Takes a batch that is still in the host's memory."""
        sets = {
            Position.ORDINARY: self.names | self.figures,
            Position.OWN_NAME: self.figures,
            Position.OWN_FIGURE: self.figures | self.spaces,
        }
        bits: Any = np.tile(
            np.packbits([sets[kind] for kind in Position], -1), (len(batch.labels), 1, 1)
        )
        kinds: Any = np.full(batch.labels.shape, Position.ORDINARY, np.int8)
        if self.spellings is None:
            return Candidates(bits, kinds, batch.source.ids[..., None])
        spelt: Any = self.spellings[batch.source.ids]
        is_own = ~_is_copied(batch, spelt, len(self.names))
        kinds[is_own & self.names[batch.labels] & (batch.weights > 0)] = Position.OWN_NAME
        is_a_figure = is_own & self.figures[batch.labels]
        is_a_figure |= self.spaces[batch.labels] & np.roll(is_a_figure, -1, 1)
        kinds[is_a_figure] = Position.OWN_FIGURE
        return Candidates(bits, kinds, spelt)


def _is_copied(batch: Batch, spelt: np.ndarray, vocab: int) -> Bool[np.ndarray, "batch target"]:
    """Says whether each label is among the spellings of its own source's tokens."""
    rows = len(spelt)
    in_source, in_target = (
        vocab * (np.asarray(side.segments, np.int64) * rows + np.arange(rows)[:, None])
        for side in (batch.source, batch.target)
    )
    return np.isin(in_target + np.asarray(batch.labels), in_source[..., None] + spelt)


def _value(text: str) -> int | None:
    """Reads a token that is a whole number: its digits, or a word that follows a space."""
    if text.strip().isdecimal():
        return int(text) if str(int(text)) == text.strip() else None
    try:
        return text2num(text[1:], "en") if text[:1] == " " else None
    except ValueError:
        return None
