"""The guard's constraint: wherever a name begins, only the source's own words may be spelled.

Barring a name would not do, because a model then misspells it or invents another. So a capital
letter commits the search to a capitalised word of the source, and a second such word must follow
the first as it does there. Words in lower case are free.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

import regex

from factsum_jax.decoding.spelling import LETTER, Mask, Spelling, capitalised, is_capitalised
from factsum_jax.entities.strict.lexicon import TITLES
from factsum_jax.entities.strict.words import is_abbreviated

WORD = regex.compile(rf"{LETTER}+")
_LAST_WORD = regex.compile(rf"(?r){LETTER}*\Z")
_WORD_AND_GAP = regex.compile(rf"(?r)({LETTER}*)((?:(?!{LETTER}).)*)\Z", regex.DOTALL)
_ENDS_SENTENCE = regex.compile(r"""[.!?]['"’”)\]]*\s|\n|[:,]\s['"‘“]""")
_JOINS = regex.compile(r"[ \-'’]")


def starts_sentence(before: str) -> bool:
    """Whether any word would have a capital after this text."""
    word, gap = _WORD_AND_GAP.match(before).groups()
    return not word or (_ENDS_SENTENCE.search(gap) is not None and not _joins(word, gap))


def _joins(word: str, gap: str) -> bool:
    """Whether a name that holds `word` can go on after this."""
    if gap in (".", ". ") and is_capitalised(word):
        return len(word) == 1 or is_abbreviated(word)
    return _JOINS.fullmatch(gap) is not None


class SourceNames:
    def __init__(self, source: str, spelling: Spelling, separator: int | None) -> None:
        self._spelling, self._separator = spelling, separator
        found = list(WORD.finditer(source))
        written = {match[0] for match in found}
        self._any = frozenset(form for word in written for form in _forms(word))
        names = filter(is_capitalised, written) if source != source.lower() else written
        self._names = frozenset(form for word in names for form in _forms(word))
        self._followers: dict[str, set[str]] = defaultdict(set)
        for first, second in pairwise(found):
            if _joins(first[0], source[first.end() : second.start()]):
                self._followers[first[0].casefold()].update(_forms(second[0]))
        self._banned: list[list[str]] = []
        self._continuing = lru_cache(1024)(spelling.continuing)
        self._opening = lru_cache(1024)(spelling.opening)

    def ban(self, names: Iterable[str]) -> None:
        """For names that are made of the source's words, and still not in it."""
        self._banned += filter(None, (WORD.findall(name) for name in names))

    def __call__(self, tokens: list[int]) -> Mask:
        """Which tokens may follow these."""
        spelling, text = self._spelling, self._text(tokens)
        word = _LAST_WORD.match(text)[0]
        before = text[: len(text) - len(word)]
        next_words = self._opening(self._choices(text + " "))
        if word and not is_capitalised(word):
            return ~spelling.capital | next_words | spelling.goes_on
        choices = self._choices(before)
        further = self._continuing(word, choices)
        if not word:
            return ~spelling.capital | next_words | further
        if word not in choices:
            return further
        return (~spelling.capital & ~spelling.goes_on) | next_words | further

    def _text(self, tokens: list[int]) -> str:
        """A JAENS list holds names alone, so it is read as the middle of a sentence."""
        if self._separator is None:
            return self._spelling.text(tokens)
        if self._separator in tokens:
            return self._spelling.text(tokens[tokens.index(self._separator) + 1 :])
        return "names, " + self._spelling.text(tokens)

    def _choices(self, before: str) -> frozenset[str]:
        """The capitalised words that may come after this text."""
        if starts_sentence(before):
            choices = self._any | self._spelling.ordinary
        else:
            last = _WORD_AND_GAP.match(before)
            word, gap = last.groups()
            choices = self._names
            if is_capitalised(word) and _joins(word, gap):
                followers = frozenset(self._followers.get(word.casefold(), ()))
                is_opener = word in self._spelling.ordinary and starts_sentence(
                    before[: last.start()]
                )
                if not is_opener and word.lower() not in TITLES:
                    choices = frozenset()
                choices |= followers
        words = WORD.findall(before)
        banned = {
            name[-1] for name in self._banned if words[len(words) - len(name) + 1 :] == name[:-1]
        }
        return choices - banned if banned else choices


def _forms(word: str) -> set[str]:
    """How a word of the source may be written as a name: "PARIS" gives "Paris" too."""
    return {
        capitalised(word),
        word.capitalize() if word.isupper() and len(word) > 3 else capitalised(word),
    }
