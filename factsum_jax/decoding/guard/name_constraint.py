"""Constrains decoding so that a name can be spelled only with the source's words.

Barring a name is not enough: the model then misspells it or invents another. So a capitalised word
must be one of the source's, and two in a row must be adjacent in the source too. Lower-case words
are free, unless they respell a banned name.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import regex

from factsum_jax.decoding.guard.evasions import stem
from factsum_jax.decoding.guard.token_letters import (
    LETTER,
    WORD,
    Mask,
    TokenLetters,
    capitalised,
    is_capitalised,
)
from factsum_jax.entities.stop_words import stop_words
from factsum_jax.entities.strict.lexicon import TITLES
from factsum_jax.entities.strict.words import is_abbreviated

_LAST_WORD = regex.compile(rf"(?r){LETTER}*\Z")
_WORD_AND_GAP = regex.compile(rf"(?r)({LETTER}*)((?:(?!{LETTER}).)*)\Z", regex.DOTALL)
_ENDS_SENTENCE = regex.compile(r"""[.!?]['"’”)\]]*\s|\n|[:,]\s['"‘“]""")
_ACCENT = regex.compile(r"(?<=\p{Latin})\p{M}+")
_JOINS = regex.compile(r"[ \-'’]")


def starts_sentence(before: str) -> bool:
    """Says whether the word after this text starts a sentence or a quotation."""
    word, gap = _WORD_AND_GAP.match(before).groups()
    return not word or (_ENDS_SENTENCE.search(gap) is not None and not _joins(word, gap))


def _joins(word: str, gap: str) -> bool:
    """Says whether a name can continue across the `gap` after `word`, as in "J. Smith"."""
    if gap in (".", ". ") and is_capitalised(word):
        return len(word) == 1 or is_abbreviated(word)
    return _JOINS.fullmatch(gap) is not None


class NameConstraint:
    """Says which tokens may come next in a summary whose names come from `source`."""

    def __init__(self, source: str, letters: TokenLetters) -> None:
        self._letters = letters
        found = list(WORD.finditer(source))
        written = {match[0] for match in found}
        self._lower_case = frozenset(word for word in written if not is_capitalised(word))
        self._mixed = frozenset(w for w in self._lower_case if w != w.lower())  # Such as "iPhone".
        ordinary = letters.common_words | set(map(capitalised, stop_words()))
        self._sentence_starters = ordinary | {form for word in written for form in _forms(word)}
        names = filter(is_capitalised, written) if source != source.lower() else written
        self._names = frozenset(form for word in names for form in _forms(word))
        self._followers: dict[str, set[str]] = defaultdict(set)
        for first, second in pairwise(found):
            if _joins(first[0], source[first.end() : second.start()]):
                self._followers[first[0].lower()].update(_forms(second[0]))
        # Maps a banned name's leading words to its last word: ("new",) -> {"york"}.
        self._banned: dict[tuple[str, ...], set[str]] = defaultdict(set)
        self._respelled: set[str] = set()  # The stems of banned names' words.
        self._continuing = lru_cache(1024)(letters.continuing)
        self._without = lru_cache(1024)(_without)
        self._tokens_starting = lru_cache(1024)(letters.opening)

    def learn(self, text: str, unsupported: Sequence[str]) -> None:
        """Bans a draft's unsupported names, and allows the other words that start its sentences."""
        for name in unsupported:
            self.ban(name)
        firsts = {word[0] for word in WORD.finditer(text) if starts_sentence(text[: word.start()])}
        self._sentence_starters |= firsts - set(WORD.findall(" ".join(unsupported)))

    def ban(self, name: str) -> None:
        """Bars a name's last word after its earlier words, and lower-case respellings of the name.

        Allowing only the source's words is not enough, since they can form an unsupported name.
        """
        words = WORD.findall(name.lower().replace("’", "'").removesuffix("'s").removeprefix("the "))
        if words:
            self._banned[tuple(words[:-1])].add(words[-1])
        self._respelled.update(
            stem(word)
            for word in filter(is_capitalised, WORD.findall(name))
            if word not in self._letters.common_words and word.lower() not in self._lower_case
        )

    def __call__(self, tokens: list[int]) -> Mask:
        """Returns a mask of the allowed next tokens, given the summary's tokens so far.

        A token may extend the current word or, if that word is allowed as it is, start the next.
        """
        letters = self._letters
        text = letters.text(tokens)
        word = _LAST_WORD.match(text)[0]
        before = text[: len(text) - len(word)]
        if is_capitalised(word):
            choices = self._choices(before)
            continuing, may_end = self._continuing(word, choices), word in choices
        else:
            continuing = self._continuing(word, self._mixed) | (letters.goes_on & ~letters.capital)
            may_end = not self._respells(word) and word not in self._banned_after(before)
        if not word:
            continuing = continuing | self._continuing(word, self._choices(before))
        if not may_end:
            return continuing
        starting = self._tokens_starting(self._choices(text + " "))
        return continuing | letters.no_letters | letters.lower_case | starting

    def _respells(self, word: str) -> bool:
        is_known = word in self._lower_case or capitalised(word) in self._letters.common_words
        return not is_known and stem(word) in self._respelled

    def _choices(self, before: str) -> frozenset[str]:
        """Lists the capitalised words that may come after this text."""
        last = _WORD_AND_GAP.match(before)
        word, gap = last.groups()
        unrestricted, followers = (
            self._sentence_starters if starts_sentence(before) else self._names,
            set(),
        )
        if is_capitalised(word) and _joins(word, gap):
            followers = self._followers.get(word.lower(), set())
            is_opener = word in self._letters.common_words and starts_sentence(
                before[: last.start()]
            )
            if not is_opener and word.lower() not in TITLES:
                unrestricted = frozenset()
        # A one-word ban does not bar the source's own pairs: "Sudan" may still follow "South".
        choices = self._without(unrestricted, frozenset(self._banned[()]))
        choices = choices | followers if followers else choices
        return self._without(choices, self._banned_after(before))

    def _banned_after(self, before: str) -> frozenset[str]:
        words = tuple(WORD.findall(before.lower()))
        return frozenset(
            word
            for earlier, last in self._banned.items()
            if earlier and words[-len(earlier) :] == earlier
            for word in last
        )


def _without(words: frozenset[str], banned: frozenset[str]) -> frozenset[str]:
    return frozenset(word for word in words if word.lower() not in banned) if banned else words


def _forms(word: str) -> set[str]:
    """Lists how a word of the source may be written as a name.

    Forms without accents are included, because some tokenizers lack the "ë" of "Zoë".
    """
    is_shouted = word.isupper() and len(word) > 3
    forms = {capitalised(word), word.capitalize()} if is_shouted else {capitalised(word)}
    return forms | {_ACCENT.sub("", unicodedata.normalize("NFKD", form)) for form in forms}
