"""Says how likely a word is to be a name, by how people capitalise it.

The counts and the Brown clusters are those of `spacy-lookups-data`, which keeps letter case.
"""

import gzip
import json
import math
from enum import Enum, auto
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

from factsum_jax.entities import dictionary

# (table, bytes to read). Tables are sorted by frequency, so this reads the top 100,000 or so.
_COUNTS, _CLUSTERS = ("en_lexeme_prob", 3_000_000), ("en_lexeme_cluster", 1_700_000)
# Natural logs of word frequencies. A familiar acronym is about 2 in a million words.
_UNSEEN, _RARE, _FAMILIAR = -17.0, -15.5, -13.35


class _Branch(Enum):
    """Names the branch of the Brown cluster tree that a capitalised spelling is in."""

    NAMES = auto()  # Used like "Sony", "Texas" and "Paul".
    OPENERS = auto()  # Used like "However" and "Police".
    TITLES = auto()  # Used like the words of a title.
    OTHER = auto()


_BRANCHES = {  # Keyed by path prefixes in the cluster tree. The first match wins.
    ("0110010", "011010", "011011111"): _Branch.NAMES,
    ("0111", "0101"): _Branch.OPENERS,
    ("0110",): _Branch.TITLES,
}


# Thresholds on a word's share of capitalised uses. Most words have under 0.1.
_ALWAYS, _MOSTLY_WITHOUT_CASE, _MOSTLY = 0.8, 0.6, 0.5
_OFTEN = {_Branch.NAMES: 0.05, _Branch.TITLES: 0.2, _Branch.OTHER: 0.15}
_OFTEN_IN_A_TITLE, _OFTEN_IF_PROPER, _SOMETIMES = 0.4, 0.12, 0.1


class _Usage(NamedTuple):
    capitalised: float  # The share of the word's uses with a capital, even at a sentence's start.
    branch: _Branch
    is_rare: bool  # Whether the lower-case form is too rare for `capitalised` to be reliable.


@lru_cache(maxsize=1 << 16)
def _usage(word: str) -> _Usage:
    counts, title = _table(*_COUNTS), word.capitalize()
    lower = counts.get(word.lower(), _UNSEEN)
    share = 1 / (1 + math.exp(lower - counts[title])) if title in counts else 0.0
    path = _path(title)
    branch = next((to for paths, to in _BRANCHES.items() if path.startswith(paths)), _Branch.OTHER)
    return _Usage(share, branch, lower < _RARE)


@lru_cache(maxsize=1 << 16)
def is_a_word(word: str) -> bool:
    """Says whether the dictionary has a word in lower case, or people nearly always write it so."""
    share, _, is_rare = _usage(word)
    # `is_ordinary` accepts a prefix plus any word, so it passes the surname "Underhill". A rare
    # word must therefore also be in the dictionary, or look derived, as "Underreporting" does.
    if is_rare:
        is_built = dictionary.is_derived(word) or dictionary.is_spelled(word.lower())
        return is_built and dictionary.is_ordinary(word)
    counts = _table(*_COUNTS)
    is_an_acronym = counts.get(word.upper(), _UNSEEN) > counts[word.lower()]
    is_lower = share < _OFTEN_IF_PROPER and not is_an_acronym and not dictionary.is_proper(word)
    return is_lower or dictionary.is_ordinary(word)


@lru_cache(maxsize=1 << 16)
def needs_no_capital(word: str) -> bool:
    """Says whether an uncapitalised word may be in a name, as "paris", "b12" and "北" may."""
    if not word.isalpha():
        return word.isalnum() and (word.isdigit() or not word.isnumeric())
    if not word.islower():
        return True
    is_always = _usage(word).capitalised > _ALWAYS and dictionary.is_proper(word)
    return is_always and not dictionary.is_ordinary(word)


def is_mostly_a_name(word: str, has_its_capital: bool) -> bool:
    """Says whether people usually capitalise a word as a name, as they do "Apple".

    "Additionally" does not count, since its capital comes from starting sentences. The threshold is
    higher if `has_its_capital` is False, which means that the summary's case gives no evidence.
    """
    share, branch, _ = _usage(word)
    is_an_opener = branch is _Branch.OPENERS and not dictionary.is_proper(word)
    return share >= (_MOSTLY if has_its_capital else _MOSTLY_WITHOUT_CASE) and not is_an_opener


def is_often_a_name(word: str, in_a_title: bool) -> bool:
    """Is true for "Shell" and "Stripe", and for a rare noun such as "Warfarin"."""
    share, branch, is_rare = _usage(word)
    if branch is _Branch.OPENERS or (dictionary.is_derived(word) and branch is not _Branch.NAMES):
        return False
    if dictionary.is_proper(word):
        return share >= min(_OFTEN_IF_PROPER, _OFTEN[branch])
    is_a_title_word = in_a_title and branch is _Branch.TITLES
    return is_rare or share >= (_OFTEN_IN_A_TITLE if is_a_title_word else _OFTEN[branch])


def is_sometimes_a_name(word: str) -> bool:
    """Is true for "Meta" and "Sky". Use it only where the context suggests a name."""
    share, branch, _ = _usage(word)
    return share >= _SOMETIMES and branch is not _Branch.OPENERS and not dictionary.is_derived(word)


def is_a_rare_noun(word: str) -> bool:
    """Is true for "warfarin" and "losartan", which may be drug names even in lower case."""
    return _usage(word).is_rare and not dictionary.is_derived(word)


def may_be_a_singular_noun(word: str) -> bool:
    is_plain = dictionary.is_listed(word.lower()) and not word.endswith(("ment", "ship", "tion"))
    return is_plain and _usage(word).branch is not _Branch.OPENERS


def is_familiar(acronym: str) -> bool:
    """Says whether an acronym is common enough for a reader to expand it."""
    return _table(*_COUNTS).get(acronym.upper(), _UNSEEN) >= _FAMILIAR


def cluster_of(word: str) -> str:
    """Returns a word's Brown cluster, or "" if it is too rare to have one."""
    return _path(word)[:9] if _table(*_CLUSTERS).get(word) else ""


def _path(spelling: str) -> str:
    return f"{int(_table(*_CLUSTERS).get(spelling, 0)):b}"[::-1].ljust(16, "0")


@cache
def _table(name: str, size: int) -> dict[str, float]:
    path = files("spacy_lookups_data") / "data" / f"{name}.json.gz"
    with path.open("rb") as packed, gzip.open(packed) as file:
        return json.loads(file.read(size).rpartition(b",\n")[0] + b"}")
