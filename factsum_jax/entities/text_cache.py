"""Caches an index or a reading of a text, since many names are looked up in each."""

from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache
from math import inf
from typing import TypeVar

Built = TypeVar("Built")

# The cache's size, by the most characters in a text.
_KEPT = {10_000: 8, 500_000: 8, inf: 1}
_LENGTHS = list(_KEPT)


def per_text(build: Callable[[str], Built], short: int = _KEPT[10_000]) -> Callable[[str], Built]:
    """Wraps `build` in an LRU cache per length class. `short` is the size of the first."""
    caches = [lru_cache(count)(build) for count in (_KEPT | {10_000: short}).values()]
    return lambda text: caches[bisect_left(_LENGTHS, len(text))](text)
