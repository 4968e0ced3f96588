"""Matches a place by its other names and its adjective. Countries' come from `countryinfo`."""

import re
from collections import defaultdict
from functools import cache, lru_cache
from typing import Any

from countryinfo import CountryInfo

from factsum_jax.entities.strict.lexicon import CONNECTORS, QUALIFIERS
from factsum_jax.entities.strict.words import Run, WordIndex

Keys = tuple[str, ...]

# A place's ending, and its adjective's: Texas and Texan, Poland and Polish.
_ENDINGS = [
    *(("", adjective) for adjective in ("ian", "er", "ese", "i", "ish", "ic", "ist", "ite")),
    *(("a", "an"), ("as", "an"), ("o", "an"), ("e", "an"), ("e", "ean"), ("i", "ian")),
    *(("a", "ine"), ("y", "ian"), ("and", "ish"), ("land", "s"), ("ain", "on"), ("istan", "ish")),
    *(("istan", ""), ("stan", ""), ("ic", "ist"), ("ines", "ine")),
]
_CHANGES = [*_ENDINGS, *((adjective, place) for place, adjective in _ENDINGS)]


@lru_cache(maxsize=1 << 12)
def other_names(keys: Keys) -> frozenset[Keys]:
    singular = (*keys[:-1], keys[-1].removesuffix("s"))
    if not is_country(keys) and (is_country(singular) or keys[-1].endswith(("ans", "ists"))):
        keys = singular
    known = _countries().get(keys, set())
    derived = {
        (*name[:-1], word)
        for name in {keys, *known}
        if name == keys or len(name) == 1
        for word in _derived(name[-1])
    }
    # Where the data knows both, it decides: Niger's adjective is not Nigerian.
    names = known | {name for name in derived if not known or name not in _countries()}
    return frozenset(names | {(*name[:-1], f"{name[-1]}s") for name in names}) - {keys}


def is_country(keys: Keys) -> bool:
    return keys in _countries()


def is_named(text: WordIndex, run: Run) -> bool:
    """Says whether another name for a place stands for it here, as "Latin American" does not."""
    start, end = run
    if text.continues(start) and text.keys[start - 1] in QUALIFIERS:
        return text.written[start - 1].islower() and text.has_capitals
    return text.is_capitalised(end - 1) or not text.has_capitals


def is_in_another_place(text: WordIndex, run: Run) -> bool:
    """Says whether these words are only part of another place's name, as in "South Sudan"."""
    start, end = run
    if text.continues(start) and text.written[start - 1] == "New":
        return True
    own = _countries().get(tuple(text.keys[start:end]))
    return own is not None and any(
        text.continues(joint)
        and text.is_capitalised(first)
        and is_country(keys)
        and keys not in own
        for first, joint, last in ((start - 1, start, end), (start, end, end + 1))
        for keys in [tuple(text.keys[first:last])]
    )


def _derived(word: str) -> set[str]:
    stems = ((word.removesuffix(old), new) for old, new in _CHANGES if word.endswith(old))
    return {stem + new for stem, new in stems if len(stem) >= 3 and len(stem + new) >= 4}


@cache
def _countries() -> dict[Keys, set[Keys]]:
    """Maps each way to name a country to all the ways."""
    table: defaultdict[Keys, set[Keys]] = defaultdict(set)
    claimed: set[Keys] = set()
    countries: list[Any] = list(CountryInfo.all().values())
    # A territory lists its country's adjective, which names the country alone.
    for country in sorted(countries, key=lambda country: -(country.get("population") or 0)):
        adjectives = set(map(_keys, re.split("[,/]", country.get("demonym") or ""))) - {()}
        names = _names(country, adjectives - claimed)
        claimed |= adjectives
        for name in names:
            table[name] |= names
    return dict(table)


def _names(country: dict[str, Any], adjectives: set[Keys]) -> set[Keys]:
    others = [name for name in country.get("altSpellings", []) if "," not in name]
    names = {_keys(name) for name in others if not name.isupper()}
    names -= {(), _keys(country.get("nativeName") or "")}  # Iceland's own is "Island".
    names.add(_keys(country["name"]))
    # Of the codes, only initials are used in prose.
    initials = {"".join(key[0] for key in name if key not in CONNECTORS) for name in names}
    codes = {_keys(code) for code in others if code.isupper() and code.lower() in initials}
    # A long name is shortened to the word that its adjective comes from.
    stems = tuple(adjective[0][:4] for adjective in adjectives if len(adjective) == 1)
    short = {(key,) for name in names for key in name if key.startswith(stems)}
    return names | codes | short | adjectives


def _keys(name: str) -> Keys:
    keys = WordIndex(name).keys
    return tuple(keys[1:] if keys[:1] == ["the"] else keys)
