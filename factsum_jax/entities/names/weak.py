"""Drops the shorthand and the stray capitals of notes, which a recogniser takes for names.

"Denied Tobacco and ETOH" names nobody, and "Rangers beat PSV in Glasgow" names three. A word such
as these counts if the summary plainly names something else, or if it is used as a name is.
"""

import re
from collections.abc import Sequence

from factsum_jax.entities.dictionary import is_ordinary, is_proper
from factsum_jax.entities.names.evidence import ACTION
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict import places
from factsum_jax.entities.strict.acronyms import is_familiar
from factsum_jax.entities.strict.words import key_of
from factsum_jax.entities.types import MISSED

_WORD = re.compile(r"(?<!['’])[^\W_]+")
_VOWEL = re.compile("[aeiouy]", re.I)
_BEFORE_A_NAME = re.compile(
    r"\b(?:at|by|from|against|join(?:ed|s)?|beat|told|bought|acquired?|sued|hired|works? for"
    r"|(?:deal|contract|agreement|partner\w*|merge\w*|talks|met|meeting) with)(?: the)? $",
    re.I,
)
_BEFORE_A_SUBJECT = re.compile(r"(?:^|[,.:\n]|\b(?:[Tt]he|that|and|but|after|when))\W*$")
_AFTER_A_SUBJECT = re.compile(rf"['’]s\b| {ACTION}")
_PLURAL = re.compile(r" [a-z]{4,}s\b")  # As in "EU leaders".
_CODE = re.compile(r"(?:[A-Z]\d{1,2}\W?\d?)+")  # Such as "L4-L5", and "M4" too.
_WEAK_FOR_EACH_PLAIN = 3


def without_weak_names(names: Sequence[Entity], text: str) -> list[Entity]:
    weak = {name for name in names if _is_weak(name)}
    if len({name.text for name in weak}) <= _WEAK_FOR_EACH_PLAIN * sum(map(_is_plain, names)):
        return list(names)
    return [name for name in names if name not in weak or _is_used_as_a_name(name, text)]


def _words(name: Entity) -> list[str]:
    return [word for word in _WORD.findall(name.text) if word not in ("the", "The")]


def _is_plain(name: Entity) -> bool:
    """Says whether it is a place, or a name of several words. One word may be a drug's name."""
    words = [word for word in _words(name) if word.istitle() and word.isalpha() and word[1:]]
    if words[-1:] in (["Disease"], ["Syndrome"]):
        return False
    if name.label == "GPE":
        return any(is_proper(word) and not is_ordinary(word) for word in words)
    return len(words) > 1 and name.label != MISSED and not all(map(is_ordinary, words))


def _is_weak(name: Entity) -> bool:
    words = _words(name)
    if places.is_country((key_of("".join(words)),)):
        return False
    if all(map(_is_shorthand, words)):
        return True
    rest = [word for word in words if not _is_shorthand(word) and not is_stop_word(word)]
    is_common = bool(rest) and all(is_ordinary(word) and not is_proper(word) for word in rest)
    is_a_body = len(words) > 1 and name.label in ("ORG", "FAC")
    return is_common and not is_a_body and name.label not in ("GPE", "LOC", "EVENT")


def _is_shorthand(word: str) -> bool:
    """Says whether a word is written as "HTN", "TIAs", "EtOH" and "Hx" are."""
    is_a_brand = word[0].islower() and word[1:].istitle() and len(word) > 3  # Such as "eBay".
    if is_a_brand or sum(map(str.isdigit, word)) > 2:  # Or a flight's number.
        return False
    is_short = len(word) <= 4 and (word[1:] != word[1:].lower() or not _VOWEL.search(word))
    return is_short or word.removesuffix("s").isupper() or not word.isalpha()


def _is_used_as_a_name(name: Entity, text: str) -> bool:
    before = text[max(name.start - 30, 0) : name.start]
    has_article = before.lower().endswith("the ")
    if _CODE.fullmatch(name.text):
        return name.label != MISSED and has_article
    is_subject = _BEFORE_A_SUBJECT.search(before) and _AFTER_A_SUBJECT.match(text, name.end)
    word = "".join(_words(name))
    if is_subject or (_BEFORE_A_NAME.search(before) and len(word) > 2):
        return True
    if name.label == "ORG" and has_article and not word.isupper():
        return True
    if not word.isupper():
        return before.endswith((" on ", " via ", " using ")) and not _is_shorthand(word)
    if places.is_state_code(word) and before.endswith(", "):
        return before[:-2].rpartition(" ")[2].istitle()
    is_marked = len(word) > 2 or has_article or bool(_PLURAL.match(text, name.end))
    return is_marked and not is_ordinary(word) and is_familiar(word.lower())
