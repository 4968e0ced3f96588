"""A span is a stretch of a text, given by its start and end offsets."""

import re
from collections.abc import Iterable
from itertools import pairwise

Span = tuple[int, int]

_WORD = re.compile(r"[^\W_]")


def spans_between(text: str, starts: Iterable[int]) -> list[Span]:
    """Cuts a text into sentences at these offsets.

    Punctuation alone is no sentence: it is joined to its neighbour.
    """
    pieces = pairwise(sorted({0, *starts, len(text)}))
    worded = [start for start, end in pieces if _WORD.search(text, start, end)]
    return list(pairwise([0, *worded[1:], len(text)]))
