"""A cache for what is built from a text, which many names are then searched for in."""

from collections.abc import Callable
from threading import Lock
from typing import TypeVar

from cachetools import LRUCache, cached

Built = TypeVar("Built")

# In characters. That is room for the longest document with a few summaries, or 16 short texts.
_ROOM, _LEAST = 8_000_000, 500_000


def per_text(build: Callable[[str], Built]) -> Callable[[str], Built]:
    """Keeps the results for the latest texts: many short ones, or few long ones."""
    cache = LRUCache[str, tuple[int, Built]](_ROOM, getsizeof=lambda entry: max(entry[0], _LEAST))
    sized = cached(cache, key=str, lock=Lock())(lambda text: (len(text), build(text)))
    return lambda text: sized(text)[1]
