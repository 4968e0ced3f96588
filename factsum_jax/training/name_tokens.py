"""Finds the tokens that could begin a name or a figure, for the unlikelihood loss."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import UInt8
from text_to_num import text2num

from factsum_jax.entities.types import FIGURES, stock_label
from factsum_jax.pretrained.tokenizer import Tokenizer
from factsum_jax.records.batches import TrainingExample, TrainingSplit
from factsum_jax.records.manifest import Prepared
from factsum_jax.records.packing import fixed_sample
from factsum_jax.settings.schema import DataConfig

_SAMPLED = 200  # This many examples show how the sources write their names.
_LEAST_COPIED = 0.1  # A share of the references' name tokens. Even clinical notes copy a third.


def with_name_tokens(
    split: TrainingSplit, prepared: Prepared, data: DataConfig, tokenizer: Tokenizer, vocab: int
) -> TrainingSplit:
    types = [*prepared.manifest["recogniser"]["types"], *(FIGURES if data.counts_figures else ())]
    (sample,) = split.read([fixed_sample(len(split), _SAMPLED).tolist()])
    tokens = name_tokens(tokenizer, types, prepared.stop_words(), vocab, sample)
    return replace(split, name_tokens=tokens)


def name_tokens(
    tokenizer: Tokenizer,
    types: Sequence[str],
    stop_words: Collection[str],
    vocab: int,
    sample: Sequence[TrainingExample] = (),
) -> UInt8[np.ndarray, "bytes"]:
    """Returns a bit for each of `vocab` tokens, which is set if it starts a capitalised word.

    Stop words are left out. If the entity `types` have figures, tokens with digits are in. So are
    English words for numbers, or a model would only learn to spell its invented figures out.

    Names are left out if the `sample` shows that sources write them with other tokens, such as in
    lower case, because the loss would then penalise supported names too.
    """
    has_figures = any(stock_label(label) in FIGURES for label in types)
    names, figures = np.zeros((2, vocab), bool)
    for token, piece in enumerate(tokenizer.pieces()):
        text = piece.decode(errors="ignore")
        is_capitalised = text[:1] == " " and text[1:2].isupper()
        names[token] = is_capitalised and text[1:].lower() not in stop_words
        figures[token] = has_figures and _is_a_number(text)
    return np.packbits(figures | names if _are_copied(names, sample) else figures)


def _are_copied(names: np.ndarray, sample: Sequence[TrainingExample]) -> bool:
    """Says whether enough of the unmasked name tokens in the references occur in their sources."""
    copied = list[bool]()
    for example in sample:
        labels = np.array(example.labels[example.summary_start : -1], int)
        unmasked = labels if example.weights is None else labels[example.weights > 0]
        copied.extend(np.isin(unmasked[names[unmasked]], example.source))
    return sum(copied) >= _LEAST_COPIED * len(copied)


def _is_a_number(text: str) -> bool:
    try:
        return any(map(str.isdecimal, text)) or (text[:1] == " " and text2num(text[1:], "en") > 1)
    except ValueError:
        return False
