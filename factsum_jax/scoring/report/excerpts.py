"""Cuts a long text down to its start and the passages around some marks, for a page."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from factsum_jax.corpus.spans import Span

Pieces = Sequence[tuple[str, list[int]]]

_AROUND = 120  # Characters.
_GAP = re.compile(r" \[… (\d[\d,]{1,12}) characters …\] ")


def pieces(text: str, marks: dict[Span, list[int]], room: int) -> Pieces:
    """Cuts a text at the marks, and gives each piece with the entities that it stands for."""
    cuts = sorted({0, len(text), *(offset for span in marks for offset in span)})
    index = {offset: at for at, offset in enumerate(cuts)}
    owners: list[list[int]] = [[] for _ in cuts[1:]]
    for (start, end), entities in marks.items():
        for at in range(index[start], index[end]):
            owners[at] += entities
    return [
        (text[a:b] if own or len(text) <= room else shortened(text[a:b], room - a), own)
        for (a, b), own in zip(pairwise(cuts), owners, strict=True)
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
