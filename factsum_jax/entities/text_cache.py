"""Caches what is computed from a text, such as its word index, across look-ups."""

from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache
from math import inf
from typing import TypeVar

Built = TypeVar("Built")

# Maps the longest text of each length class, in characters, to that class's cache size.
_KEPT = {10_000: 8, 500_000: 8, inf: 1}
_LENGTHS = list(_KEPT)


def per_text(build: Callable[[str], Built], short: int = _KEPT[10_000]) -> Callable[[str], Built]:
    """Wraps `build` in one LRU cache for each class of text length.

    `short` is the size of the cache for the shortest texts.
    """
    caches = [lru_cache(count)(build) for count in (_KEPT | {10_000: short}).values()]
    return lambda text: caches[bisect_left(_LENGTHS, len(text))](text)
