"""Finds the words that an answer shares with a text, to tell whether the two belong together."""

import re

_CONTENT = re.compile(r"\w{5,}|\b(?!The\b)[A-Z]\w{2,}|\d+")
_WORD = re.compile(r"\w+")


def content_words(answer: str) -> set[str]:
    """Returns an answer's long words, names and numbers, which needs no list of stop words."""
    return set(map(str.lower, _CONTENT.findall(answer)))


def all_words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def words_from(text: str, answer: str) -> set[str]:
    """Returns those of an answer's content words that a text has too."""
    return content_words(answer) & all_words(text)
