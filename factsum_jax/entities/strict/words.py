"""Indexes a text's words, for the rules that list and match names.

A word's *key* drops case, accents, dots and any possessive: "Zoë's" has "zoe". A *place* (`at`) is
a word's index, a *run* is a range of words, and a *span* is a range of characters.
"""

import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, TypeVar

import regex

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict.lexicon import ABBREVIATIONS, AFTER_A_PERSON, AMERICAN, TITLES
from factsum_jax.entities.text_cache import per_text

Run = tuple[int, int]  # The end is exclusive.
Found = TypeVar("Found")

MANY = 32  # For a word with more occurrences than this, search from a rarer word of the name.
_CLOSE = 200  # Words.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}\xad]--[{UNSPACED}\ufe0e\ufe0f\u20e3]]"
_WORD = regex.compile(
    rf"""([A-Za-z]{{2,}}+(?=[ ,])  # Only for speed.
    |\p{{L}}(?:\.\p{{L}})+(?!{_LETTER})
    |{_LETTER}+(?:['’](?![sS]\b|(?:d|ll|ve|re)\b){_LETTER}+)*
    |[{UNSPACED}&]\p{{M}}*)
    |['’](?<=[\w.]\ ?['’])(?:[sS]|d|ll|ve|re)\b(*SKIP)(*FAIL)""",
    regex.V1 | regex.X,
)
_UNWRITTEN = regex.compile(r"[\u0300-\u036f.'’ʼ\xad]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_WITHIN_NAME = regex.compile(r"""(?:\ ?['’][sS])?[\p{Zs}\t'"‘’“”\-‐‑–/]*(?:\r?\n[ \t]*)?""")


@lru_cache(maxsize=1 << 16)
def key_of(word: str) -> str:
    key = word.lower()
    if not (key.isascii() and key.isalnum()):
        key = _UNWRITTEN.sub("", unicodedata.normalize("NFKD", word).casefold()) or word
        key = key.translate(_PLAIN_LETTERS)
    key = AMERICAN.get(key, key).replace("ization", "isation")
    return ABBREVIATIONS.get(key, key)


class WordIndex:
    def __init__(self, text: str) -> None:
        self.text = text
        # `concurrent=False` stops `regex` from releasing the GIL at every word.
        pieces: list[str] = _WORD.split(text, concurrent=False)
        self._gaps, self.written = pieces[::2], pieces[1::2]
        self._pieces = pieces
        self.has_capitals = text != text.lower()
        self.keys = list(map(key_of, self.written))
        # These two hold the original keys, even in a copy whose keys `with_keys` has replaced.
        self._first_keys, self._known = self.keys, set(self.keys)
        self._places: dict[str, list[int]] = {}
        self._cache: dict[Hashable, Any] = {}
        self._latest_copy: tuple[Mapping[str, str], WordIndex] | None = None

    @cached_property
    def _ends(self) -> list[int]:
        return list(accumulate(map(len, self._pieces)))

    def cached(self, what: Hashable, work: Callable[[], Found]) -> Found:
        if what not in self._cache:
            self._cache[what] = work()
        return self._cache[what]

    def with_keys(self, changes: Mapping[str, str]) -> "WordIndex":
        """Returns a copy with some keys replaced. `changes` maps written words to new keys."""
        if (latest := self._latest_copy) and latest[0] == changes:
            return latest[1]
        other, affected = copy(self), {*map(key_of, changes), *changes.values()}
        other.keys, other._cache, other._latest_copy = list(self.keys), {}, None
        other._places = {key: [] for key in affected}
        for at in sorted(at for key in affected for at in self.places(key)):
            other.keys[at] = changes.get(self.written[at], self.keys[at])
            other._places[other.keys[at]].append(at)
        self._latest_copy = changes, other
        return other

    def __len__(self) -> int:
        return len(self.keys)

    def __contains__(self, key: str) -> bool:
        return bool(self._places[key]) if key in self._places else key in self._known

    def among(self, keys: Iterable[str]) -> set[str]:
        """Returns those of these keys that the text had when it was indexed."""
        return self._known.intersection(keys)

    def places(self, key: str) -> list[int]:
        if key not in self._places:
            self._places[key] = self._search(key) if key in self._known else []
        return self._places[key]

    def _search(self, key: str) -> list[int]:
        """Scans for a word, or builds a full index once many have been looked up."""
        if len(self._places) > MANY:
            return self.cached("places", self._index)[key]
        found, keys = [-1], self._first_keys
        for _ in range(keys.count(key)):
            found.append(keys.index(key, found[-1] + 1))
        return found[1:]

    def _index(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for at, key in enumerate(self._first_keys):
            places[key].append(at)
        return places

    def places_starting(self, prefix: str) -> list[int]:
        known = self.cached("keys", lambda: sorted({*self._known, *self._places}))
        keys = known[bisect_left(known, prefix) : bisect_left(known, prefix + "\U0010ffff")]
        return sorted(at for key in keys for at in self.places(key))

    def runs(self, keys: Sequence[str]) -> list[Run]:
        """Lists runs of these keys, unbroken by punctuation. Do not change the cached list."""
        if not all(map(self.__contains__, keys)):
            return []
        return self.cached(tuple(keys), lambda: self._runs(list(keys)))

    def _runs(self, keys: list[str]) -> list[Run]:
        rarest = min(keys, key=lambda key: len(self.places(key)))
        starts = (at - keys.index(rarest) for at in self.places(rarest))
        return [
            (at, at + len(keys))
            for at in starts
            if self.keys[at : at + len(keys)] == keys
            and all(map(self.continues, range(at + 1, at + len(keys))))
        ]

    def span(self, run: Run) -> Span:
        return self._ends[2 * run[0]], self._ends[2 * run[1] - 1]

    def starts_and_ends(self) -> tuple[Sequence[int], Sequence[int]]:
        return self._ends[:-1:2], self._ends[1::2]

    def gap(self, at: int) -> str:
        """Returns the text between word `at` and the word before it."""
        return self._gaps[at]

    def continues(self, at: int) -> bool:
        """Says whether a name could continue into word `at`, with no comma or full stop before."""
        if not 0 < at < len(self.keys):
            return False
        if (gap := self._gaps[at]) == " ":
            return True
        before = self.written[at - 1]
        if len(before) == 1 or "." in before or is_abbreviated(before):
            gap = gap.removeprefix(".")
        return _WITHIN_NAME.fullmatch(gap) is not None

    def is_capitalised(self, at: int) -> bool:
        """Says whether a word has a capital, or is in a script that has none."""
        return not self.written[at].islower() and not self.written[at].isdigit()

    def has_name_before(self, start: int) -> bool:
        return self._is_bound(start) and self._is_a_name(start - 1)

    def has_name_after(self, end: int) -> bool:
        return self._is_bound(end) and self._is_a_name(end)

    def _is_bound(self, at: int) -> bool:
        return self.continues(at) and not {"s", "S", "\n"} & set(self.gap(at))

    def _is_a_name(self, at: int) -> bool:
        key = self.keys[at]
        is_ordinary = key in TITLES or key in AFTER_A_PERSON or is_stop_word(key)
        return self.is_capitalised(at) and not is_ordinary


def near(runs: Sequence[Run], others: Sequence[Run], reach: int) -> Sequence[Run]:
    """Prunes `runs` for speed, keeping at least those within `reach` words of any of `others`.

    Both lists must be sorted.
    """
    if len(runs) <= len(others):
        return runs
    kept, end = list[Run](), 0
    for at, _ in others:
        start = bisect_left(runs, (at - reach,), end)
        end = bisect_left(runs, (at + reach + 1,), start)
        kept += runs[start:end]
    return kept


def close_together(first: list[Run], second: list[Run]) -> list[Run]:
    """Returns both lists if a run of each lies within `_CLOSE` words, and else nothing."""
    fewer, more = sorted((first, second), key=len)
    is_close = any(
        bisect_left(more, (at - _CLOSE,)) < bisect_left(more, (at + _CLOSE + 1,)) for at, _ in fewer
    )
    return first + second if is_close else []


def is_abbreviated(word: str) -> bool:
    lower = word.lower()
    return lower in ABBREVIATIONS or (len(lower) <= 4 and lower in TITLES)


read = per_text(WordIndex)
read_name = lru_cache(maxsize=256)(WordIndex)
