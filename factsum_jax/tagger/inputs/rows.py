"""Packs passages into rows of one length, so that few shapes are compiled."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TypeVar

import numpy as np
from jaxtyping import Int

from factsum_jax.tagger.inputs.passages import LONGEST

Item = TypeVar("Item")


def packed(items: Iterable[Item], length: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Packs items into rows, in their order."""
    row: list[Item] = []
    room = LONGEST
    for item in items:
        if (needed := length(item)) > room:
            yield row
            row, room = [], LONGEST
        row.append(item)
        room -= needed
    if row:
        yield row


def segments_of(lengths: Sequence[Sequence[int]], rows: int) -> Int[np.ndarray, "rows length"]:
    """Returns a batch's segment ids: passages count from 1 over all rows, and padding is 0."""
    filled = np.zeros(rows, int)
    filled[: len(lengths)] = list(map(sum, lengths))
    flat = list(chain.from_iterable(lengths))
    segments = np.zeros((rows, LONGEST), np.int32)
    segments[np.arange(LONGEST) < filled[:, None]] = np.repeat(np.arange(1, len(flat) + 1), flat)
    return segments


def spread(values: Iterable[int], segments: np.ndarray) -> Int[np.ndarray, "length rows"]:
    """Puts a value for each word at that word's place, transposed as the network reads it."""
    placed = np.zeros(segments.shape, np.int32)
    placed[segments > 0] = list(values)
    return placed.T
