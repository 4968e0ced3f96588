"""Finds a piece of text in another, in any letter case, and keeps the offsets."""

from collections.abc import Iterator
from functools import lru_cache

from factsum_jax.corpus.spans import Span


def occurs(fragment: str, text: str) -> bool:
    return _caseless(fragment) in _caseless_text(text)


def occurrences(fragment: str, text: str) -> Iterator[Span]:
    """Every place where `fragment` is a substring of `text`, in any case."""
    needle, haystack = _caseless(fragment), _caseless_text(text)
    start = haystack.find(needle)
    while start >= 0:
        yield start, start + len(needle)
        start = haystack.find(needle, start + 1)


def _caseless(text: str) -> str:
    """Lower case that keeps every offset, and joins the letters that have two lower-case forms."""
    lower = text.replace("İ", "i").lower()
    return lower.replace("ı", "i").replace("ς", "σ").replace("ſ", "s").replace("µ", "μ")


_caseless_text = lru_cache(maxsize=4)(_caseless)  # One text is searched for many fragments.
