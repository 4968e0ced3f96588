"""Matches Russian names in any inflection: "в Бишкеке" names "Бишкек"."""

from functools import cache, lru_cache
from typing import Any

import regex

from factsum_jax.entities.strict.words import WordIndex, key_of

_RUSSIAN = regex.compile(r"[а-яёА-ЯЁ]{2,40}")
_PROPER = {"Name", "Surn", "Patr", "Geox", "Orgn"}


@lru_cache(maxsize=1 << 16)
def lemmas(word: str) -> tuple[str, ...]:
    """Lists every dictionary form that a word may have. One that is not Russian has none."""
    if not _RUSSIAN.fullmatch(word):
        return ()
    parses = _analyser().parse(word)
    if word.isupper() and len(word) <= 4:  # An acronym does not inflect.
        parses = []
    # "Иванов" is a surname, though it could be the plural of "Иван".
    singular = [p for p in parses if not (p.tag.number == "plur" and _PROPER & p.tag.grammemes)]
    return tuple(dict.fromkeys([word.lower(), *(p.normal_form for p in singular or parses)]))


@lru_cache(maxsize=1 << 16)
def lemma(word: str) -> str:
    """Returns a Russian word's likeliest dictionary form, and any other word as it is."""
    return _analyser().parse(word)[0].normal_form if _RUSSIAN.fullmatch(word) else word


def in_forms_of(name: WordIndex, text: WordIndex) -> WordIndex:
    """Returns an index of the text in which each inflection of a name's word has that word's key.

    For the name "Бишкек", the text's "Бишкеке" gets the key "бишкек", so the two match.
    """
    by_form = {
        key_of(form): key
        for word, key in zip(name.written, name.keys, strict=True)
        for form in lemmas(word)
    }
    if not by_form:
        return text
    # Only words with the same first two letters are tried, plus forms like "Льва" for "Лев".
    starts = {key[:2] for key in by_form} | {key[0] + "ь" for key in by_form}
    by_start = text.cached(in_forms_of, lambda: _by_start(text))
    changes = {}
    for word in (word for start in starts for word in by_start.get(start, ())):
        forms = (by_form[form] for form in map(key_of, lemmas(word)) if form in by_form)
        if key_of(word) not in name and (key := next(forms, None)):
            changes[word] = key
    return text.with_keys(changes) if changes else text


def _by_start(text: WordIndex) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for word in set(text.written):
        groups.setdefault(key_of(word)[:2], []).append(word)
    return groups


@cache
def _analyser() -> Any:
    from pymorphy3 import MorphAnalyzer  # Imported late: most text has no Russian.

    return MorphAnalyzer()
