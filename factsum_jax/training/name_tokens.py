"""Finds the tokens that could begin a name or a figure, for the unlikelihood loss."""

from collections.abc import Collection, Sequence

import numpy as np
from jaxtyping import UInt8
from text_to_num import text2num

from factsum_jax.entities.types import FIGURES, stock_label
from factsum_jax.pretrained.tokenizer import Tokenizer


def name_tokens(
    tokenizer: Tokenizer, types: Sequence[str], stop_words: Collection[str], vocab: int
) -> UInt8[np.ndarray, "bytes"]:
    """Returns a bit for each of `vocab` tokens, which is set if it starts a capitalised word.

    Stop words are left out. If the entity `types` have figures, tokens with digits are in. So are
    English words for numbers, or a model would only learn to spell its invented figures out.
    """
    has_figures = any(stock_label(label) in FIGURES for label in types)
    chosen = np.zeros(vocab, bool)
    for token, piece in enumerate(tokenizer.pieces()):
        text = piece.decode(errors="ignore")
        is_a_name = text[:1] == " " and text[1:2].isupper() and text[1:].lower() not in stop_words
        chosen[token] = is_a_name or (has_figures and _is_a_number(text))
    return np.packbits(chosen)


def _is_a_number(text: str) -> bool:
    try:
        return any(map(str.isdecimal, text)) or (text[:1] == " " and text2num(text[1:], "en") > 1)
    except ValueError:
        return False
