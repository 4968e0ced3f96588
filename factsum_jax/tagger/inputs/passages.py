"""Cuts a text into passages (sentences, or overlapping windows of a long one), and packs them.

Labelled text is cut in the same way, whatever tokens it came in, so that training matches
inference. Packed rows have one length, so that few shapes are compiled.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import numpy as np
import regex
from jaxtyping import Int

from factsum_jax.entities.strict.words import UNSPACED

LONGEST = 128  # Words in a passage.
_MARGIN = 16  # Words at the edge of a window, which only give context.

_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}\xad]--[{UNSPACED}]]"
WORD = regex.compile(
    rf"""(?:\p{{Lu}}\.){{2,8}}  # U.S.
    |\d{{1,20}}(?:[.,:]\d{{1,20}}){{1,8}}(?!{_LETTER})
    |{_LETTER}{{1,64}}
    |['’][sS]\b
    |[^\s\p{{Cf}}]""",
    regex.V1 | regex.X,
)
# A false end, as after "Calif." or "проф.", is worse than a missed one, so short words end none.
_END = regex.compile(
    r"""[\r\n。！？]
    |[.!?…](?<=(?:\p{L}{6}|\b[a-z]{3,5}|\d{4}|[)"»”]).)["»”')]?(?=\s+["«“(]?\p{Lu})""",
    regex.X,
)
Item = TypeVar("Item")


class Passage(NamedTuple):
    words: list[regex.Match]
    core: range  # An entity that starts outside these words is left to the neighbouring window.


def sentence_ends(text: str) -> Iterator[int]:
    return chain((found.end() for found in _END.finditer(text)), [len(text)])


def passages(text: str) -> Iterator[Passage]:
    start = 0
    for end in sentence_ends(text):
        rest = WORD.finditer(text, start, end, concurrent=False)
        words: list[regex.Match] = []
        first = 0
        while len(words := words + list(islice(rest, LONGEST + 1 - len(words)))) > LONGEST:
            yield Passage(words[:LONGEST], range(first, LONGEST - _MARGIN))
            words, first = words[LONGEST - 2 * _MARGIN :], _MARGIN
        if words:
            yield Passage(words, range(first, len(words)))
        start = end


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
    without_nulls = np.zeros(rows, int)
    without_nulls[: len(lengths)] = list(map(sum, lengths))
    flat = list(chain.from_iterable(lengths))
    segments = np.zeros((rows, LONGEST), np.int32)
    segments[np.arange(LONGEST) < without_nulls[:, None]] = np.repeat(
        np.arange(1, len(flat) + 1), flat
    )
    return segments


def spread(values: Iterable[int], segments: np.ndarray) -> Int[np.ndarray, "length rows"]:
    """Scatters one value a word into the batch's layout, transposed to be time-major."""
    placed = np.zeros(segments.shape, np.int32)
    placed[segments > 0] = list(values)
    return placed.T
