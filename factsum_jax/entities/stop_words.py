"""Wraps spaCy's English stop words."""

from functools import cache


def is_stop_word(word: str) -> bool:
    return word != "US" and word.lower() in stop_words()


@cache
def stop_words() -> set[str]:
    from spacy.lang.en.stop_words import STOP_WORDS  # spaCy is slow to import.

    return STOP_WORDS
