"""Finds a piece of text in another, in any letter case, and keeps the offsets."""

import unicodedata
from collections.abc import Iterator

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.text_cache import per_text

_LONG = 50_000  # Characters.


def caseless(text: str) -> str:
    """Lowers a text's case and keeps every offset. Variants such as final sigma are unified."""
    lower = text.replace("İ", "i").lower()
    return lower.replace("ı", "i").replace("ς", "σ").replace("ſ", "s").replace("µ", "μ")


class Searchable:
    def __init__(self, text: str) -> None:
        self._text, self._caseless = text, caseless(text)
        # For a long text, `holds_word` searches only the distinct words, which is faster.
        is_long = len(text) > _LONG
        self._words = " ".join(set(self._caseless.split())) if is_long else self._caseless
        self._whole_words: dict[str, list[Span]] = {}

    def holds(self, needle: str) -> bool:
        """Says whether `needle`, which is already `caseless`, is a substring."""
        return needle in self._caseless

    def holds_word(self, needle: str) -> bool:
        """Is a faster `holds`, for a needle with no white space."""
        return needle in self._words

    def occurrences(self, fragment: str) -> Iterator[Span]:
        needle = caseless(fragment)
        start = self._caseless.find(needle)
        while start >= 0:
            yield start, start + len(needle)
            start = self._caseless.find(needle, start + 1)

    def whole_words(self, fragment: str) -> list[Span]:
        """Lists the occurrences that are not inside a longer word."""
        if fragment not in self._whole_words:
            self._whole_words[fragment] = [
                (start, end)
                for start, end in self.occurrences(fragment)
                if not self._in_word(start - 1) and not self._in_word(end)
            ]
        return self._whole_words[fragment]

    def _in_word(self, offset: int) -> bool:
        """Says whether a character is a letter, digit or accent. Emoji modifiers are not."""
        if not 0 <= offset < len(self._text) or self._text[offset] in "\ufe0e\ufe0f\u20e3":
            return False
        return unicodedata.category(self._text[offset])[0] in "LNM"


searchable = per_text(Searchable)
