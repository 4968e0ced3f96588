"""Notices when a model dodges the guard: it misspells a banned name, makes words up, or loops.

A recogniser would miss that, since it does not take "the universitys of californias" for a name.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import regex

from factsum_jax.decoding.guard.token_letters import WORD
from factsum_jax.entities.dictionary import is_ordinary
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict.words import WordIndex, key_of, read, read_name

_PLURAL = regex.compile(r"(?<=\p{L}{2})(?:ie|[ey])?s*\Z")
_MOST_PIECES = 3  # A name's word still matches when split into this many pieces.
_DISTINCTIVE = 5  # A word this long also matches inside another word, or with one typo.


def stem(word: str) -> str:
    """Strips a word's case, accents and plural ending, so that "Cities" and "city" are equal."""
    return _PLURAL.sub("", key_of(word), 1)


def as_barred(text: str, fault: Entity) -> str:
    """Returns the text of an unsupported entity, for `respells` to look for.

    If that is a stop word, as the "One" of "Formula One" is, the word before it is included.
    """
    before = WORD.findall(text[: fault.start])[-1:] if is_stop_word(fault.text) else []
    return " ".join([*before, fault.text])


def respells(text: str, names: Iterable[str], document: str, accounted: Iterable[str]) -> bool:
    """Says whether a text has one of `names`, or a rare word of one, in another spelling.

    "Lon don" and "londons" both respell "London". A spelling that occurs in the document, or in one
    of the `accounted` texts, is accepted.
    """
    words, source, barred, longest = WordIndex(text), read(document), set[str](), 0
    distinctive = set[str]()
    for name in map(read_name, names):
        keys = name.keys[name.keys[:1] == ["the"] :]
        rare = {
            key
            for word, key in zip(name.written, name.keys, strict=True)
            if not (word.islower() or key in source or is_ordinary(word) or is_stop_word(word))
        }
        barred |= {*_glued(keys), *map(stem, rare)}
        distinctive |= {key for key in rare if len(key) >= _DISTINCTIVE and key.isalpha()}
        longest = max(longest, len(keys))
    sound = [source, *map(WordIndex, accounted)]
    for keys in _runs(words.keys, longest + _MOST_PIECES - 1):
        is_barred = not barred.isdisjoint(_glued(keys)) and not "".join(keys).isdecimal()
        if len(keys) == 1:
            is_barred = not is_stop_word(keys[0]) and (is_barred or _holds(keys[0], distinctive))
        if is_barred and not any(each.runs(keys) for each in sound):
            return True
    return False


def is_garbled(text: str, first: str, document: str, lang: str) -> bool:
    """Says whether a text repeats or invents a word that the `first` summary did not."""
    words, before = (Counter(WORD.findall(each)) for each in (text, first))
    added = [word for word in words - before if word.islower() and word not in ("a", "s")]
    stems = Counter(stem(word) for word in words.elements() if word.islower())
    if any(stems[stem(word)] > 1 for word in added if not is_stop_word(word)):
        return True
    unknown = {word for word in added if lang == "en" and (len(word) == 1 or not is_ordinary(word))}
    return bool(unknown and unknown - set(WORD.findall(document)))


def _runs(keys: list[str], longest: int) -> Iterator[list[str]]:
    for first in range(len(keys)):
        for stop in range(first + 1, min(first + longest, len(keys)) + 1):
            yield keys[first:stop]


def _glued(keys: Sequence[str]) -> tuple[str, str]:
    """Joins words without spaces in two ways: stemming only the last, and stemming each."""
    return stem("".join(keys)), "".join(map(stem, keys))


def _holds(key: str, distinctive: Iterable[str]) -> bool:
    is_near = any(regex.search(f"(?:{word}){{e<=1}}", key) for word in distinctive)
    return is_near and not is_ordinary(key)
