"""Keeps pretrained word vectors as int8 directions, looked up by a hash of the word."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Int8, UInt64
from spacy.strings import get_string_id

_CHUNK = 16_384


class Vectors(NamedTuple):
    hashes: UInt64[np.ndarray, "words"]  # Sorted. spaCy's tables hold only these hashes.
    rows: Int[np.ndarray, "words"]
    table: Int8[np.ndarray, "rows dimensions"]  # The last row is zero, for unknown words.

    @classmethod
    def of(
        cls, hashes: Sequence[int], rows: Sequence[int], table: Float[np.ndarray, "rows dimensions"]
    ) -> "Vectors":
        """Normalises and quantises a table. Where a word is listed twice, the first counts."""
        ordered, first = np.unique(np.array(hashes, np.uint64), return_index=True)
        chunks = [slice(at, min(at + _CHUNK, len(table))) for at in range(0, len(table), _CHUNK)]
        # The mean vector tells no words apart, and slows learning.
        centre = sum(_unit(table[chunk]).sum(0) for chunk in chunks) / max(len(table), 2)
        packed = np.zeros((len(table) + 1, table.shape[1]), np.int8)
        for chunk in chunks:
            centred = _unit(table[chunk]) - centre
            packed[chunk] = np.rint(
                127 * centred / np.abs(centred).max(1, keepdims=True).clip(1e-9)
            )
        return cls(ordered, np.array(rows, np.int32)[first], packed)

    @classmethod
    def none(cls) -> "Vectors":
        return cls(np.zeros(1, np.uint64), np.zeros(1, np.int32), np.zeros((1, 1), np.int8))

    def find(self, words: Sequence[str]) -> Int[np.ndarray, "words"]:
        """Returns each word's row, trying other letter cases if need be, or -1 if it has none."""
        found, missing = np.full(len(words), -1, np.int32), np.arange(len(words))
        for spell in _without_all_caps, str, str.lower, str.capitalize, _without_yo:
            wanted = np.array([get_string_id(spell(words[i])) for i in missing.tolist()], np.uint64)
            places = np.searchsorted(self.hashes, wanted).clip(max=len(self.hashes) - 1)
            is_there = self.hashes[places] == wanted
            found[missing[is_there]] = self.rows[places[is_there]]
            missing = missing[~is_there]
        return found


def _without_all_caps(word: str) -> str:
    """Turns a headline's "BRUSSELS" into "Brussels", which has the better vector."""
    return word.capitalize() if len(word) > 3 and word.isupper() else word


def _without_yo(word: str) -> str:
    return word.lower().replace("ё", "е")


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = rows.astype(np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
