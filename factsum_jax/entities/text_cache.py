"""Caches what is built from a text, which many names are then searched for in."""

from collections.abc import Callable
from functools import cache
from threading import Lock
from typing import TypeVar

Built = TypeVar("Built")

# In characters. That is room for the longest document with a few summaries, or 16 short texts.
_ROOM, _LEAST = 8_000_000, 500_000


def per_text(build: Callable[[str], Built]) -> Callable[[str], Built]:
    """Keeps the results for the latest texts: many short ones, or few long ones."""

    @cache
    def sized() -> Callable[[str], tuple[int, Built]]:
        from cachetools import LRUCache, cached  # A bare accelerator image lacks it.

        held = LRUCache[str, tuple[int, Built]](_ROOM, lambda entry: max(entry[0], _LEAST))
        return cached(held, key=str, lock=Lock())(lambda text: (len(text), build(text)))

    return lambda text: sized()(text)[1]
