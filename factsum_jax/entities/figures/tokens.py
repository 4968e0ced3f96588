"""Cuts a text into the numerals, words and symbols that figures are made of."""

import re
from array import array
from collections.abc import Iterable, Mapping, Set
from itertools import accumulate
from typing import Generic, TypeVar

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.substrings import caseless

Meant = TypeVar("Meant")

DASHES = frozenset("-‐‑–—−")
_TOKEN = re.compile(
    r"""([^\W\d_]+
    |\b(?<![^\W\d]-)\d{1,3}(?:(?:[^\S\n]|['’])\d{3}){1,7}(?!\d)(?:[.,]\d{1,9})?  # As in "1 500,25".
    |\d{1,24}(?:[.,]\d{1,24}){0,8}
    |\S|\n)""",
    re.X,
)
_MARGIN = 16  # Empty tokens appended as padding, so that rules can index past either end.


class TokenisedText:
    """Holds a text's tokens in lower case. A line end or a tab is the token "\\n"."""

    def __init__(self, text: str) -> None:
        self.text = text
        pieces = _TOKEN.split(caseless(text).replace("\t", "\n"))
        self.words: list[str] = pieces[1::2] + [""] * _MARGIN
        self._gaps = pieces[::2]
        self._ends = array("q", accumulate(map(len, pieces)))

    def __len__(self) -> int:
        return len(self.words) - _MARGIN

    def span(self, first: int, stop: int) -> Span:
        return self._ends[2 * first], self._ends[2 * stop - 1]

    def written(self, at: int) -> str:
        return self.text[slice(*self.span(at, at + 1))] if 0 <= at < len(self) else ""

    def is_attached(self, at: int) -> bool:
        """Says whether a token follows the one before it with no space between."""
        return 0 < at < len(self) and not self._gaps[at] and "\n" not in self.words[at - 1 : at + 1]

    def is_hyphen(self, at: int) -> bool:
        return self.words[at] in DASHES and self.is_attached(at) and self.is_attached(at + 1)

    def past_hyphen(self, at: int) -> int:
        return at + self.is_hyphen(at)

    def is_titled(self, at: int) -> bool:
        """Says whether a word is in title case, though it does not open a sentence."""
        return self.written(at).istitle() and not self.opens_sentence(at)

    def opens_sentence(self, at: int) -> bool:
        while self.words[at - 1] in _MARKS:
            at -= 1
        return self.words[at - 1] in ("", "\n", ".", "!", "?", ":", ";")

    def has_nearby(self, words: Set[str], first: int, stop: int) -> bool:
        return not words.isdisjoint(self.words[max(first, 0) : stop])


_MARKS = frozenset('#*_>-•("“')


class Phrases(Generic[Meant]):
    """Looks up phrases of one or more tokens, such as "km/h", and finds the longest."""

    def __init__(self, entries: Iterable[tuple[str, Meant]] | Mapping[str, Meant]) -> None:
        self._meanings: dict[tuple[str, ...], list[Meant]] = {}
        for phrase, meaning in entries.items() if isinstance(entries, Mapping) else entries:
            known = self._meanings.setdefault(tuple(_TOKEN.findall(caseless(phrase))), [])
            known += [meaning] * (meaning not in known)
        self._firsts = {phrase[0] for phrase in self._meanings}
        self._lasts = {phrase[-1] for phrase in self._meanings}
        self._sizes = sorted(set(map(len, self._meanings)), reverse=True)

    def starting(self, words: list[str], first: int) -> tuple[list[Meant], int]:
        """Returns the meanings of the phrase that starts here, if any, and where it stops."""
        for size in self._sizes if words[first] in self._firsts else ():
            if found := self._meanings.get(tuple(words[first : first + size])):
                return found, first + size
        return [], first

    def ending(self, words: list[str], stop: int) -> tuple[list[Meant], int]:
        """Returns the meanings of the phrase that stops here, if any, and where it starts."""
        for size in self._sizes if words[stop - 1] in self._lasts else ():
            if size <= stop and (found := self._meanings.get(tuple(words[stop - size : stop]))):
                return found, stop - size
        return [], stop
