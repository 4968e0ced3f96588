"""Caches what is built from a text, which many names are then searched for in."""

from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache
from math import inf
from typing import TypeVar

Built = TypeVar("Built")

# For texts of up to so many characters, so many are kept.
_KEPT = {10_000: 8, 500_000: 8, inf: 1}
_LENGTHS = list(_KEPT)


def per_text(build: Callable[[str], Built], short: int = _KEPT[10_000]) -> Callable[[str], Built]:
    """Keeps the results for the latest texts, with room for `short` of the shortest."""
    caches = [lru_cache(count)(build) for count in (_KEPT | {10_000: short}).values()]
    return lambda text: caches[bisect_left(_LENGTHS, len(text))](text)
