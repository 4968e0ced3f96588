"""Prepares a text for a page: its direction, and its excerpts around some marked spans."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import regex

from factsum_jax.corpus.spans import Span

Pieces = Sequence[tuple[str, list[int]]]

_AROUND = 120  # The characters that are kept on each side of a mark.
_WORDS = regex.compile(r"(\p{Bidi_Class=R}|\p{Bidi_Class=AL})\w*|\p{L}\w*")
_GAP = re.compile(r" \[… (\d[\d,]{1,12}) characters …\] ")


def direction(text: str) -> str:
    """Returns "rtl" or "ltr" by most of the opening words. A browser would use only the first."""
    words = _WORDS.findall(text[:2000])
    return "rtl" if 2 * sum(map(bool, words)) > len(words) else "ltr"


def pieces(text: str, marks: dict[Span, list[int]], room: int) -> Pieces:
    """Splits a text into (piece, entity indices). Unmarked text past `room` is shortened."""
    cuts = sorted({0, len(text), *(offset for span in marks for offset in span)})
    index = {offset: at for at, offset in enumerate(cuts)}
    owners: list[list[int]] = [[] for _ in cuts[1:]]
    for (start, end), entities in marks.items():
        for at in range(index[start], index[end]):
            owners[at] += entities
    return [
        (text[a:b] if marked or len(text) <= room else shortened(text[a:b], room - a), marked)
        for (a, b), marked in zip(pairwise(cuts), owners, strict=True)
    ]


def shortened(text: str, room: int) -> str:
    head = max(room, _AROUND)
    cut = len(text) - head - _AROUND
    return text[:head] + _gap(cut) + text[-_AROUND:] if cut > 40 else text


def merged(excerpts: Iterable[Pieces]) -> str:
    """Joins several excerpts of one text into one that has all their passages."""
    shown, reached = list[str](), 0
    for start, passage in sorted({each for excerpt in excerpts for each in _passages(excerpt)}):
        shown += [_gap(start - reached)] * (start > reached)
        shown.append(passage[max(reached - start, 0) :])
        reached = max(reached, start + len(passage))
    return "".join(shown)


def _passages(excerpt: Pieces) -> Iterator[tuple[int, str]]:
    """Yields the stretches between an excerpt's gaps, each with its offset in the whole text."""
    start, parts = 0, _GAP.split("".join(text for text, _ in excerpt))
    for passage, gap in zip(parts[::2], [*parts[1::2], "0"], strict=True):
        yield start, passage
        start += len(passage) + int(gap.replace(",", ""))


def _gap(characters: int) -> str:
    return f" [… {characters:,} characters …] "
