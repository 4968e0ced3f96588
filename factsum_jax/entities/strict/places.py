"""Matches a place by its other names and its adjective: "Sudanese" for "Sudan"."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import us
from countryinfo import CountryInfo

from factsum_jax.entities.dictionary import is_ordinary
from factsum_jax.entities.strict.lexicon import CONNECTORS, QUALIFIERS
from factsum_jax.entities.strict.people import is_given_name
from factsum_jax.entities.strict.words import Run, WordIndex

Keys = tuple[str, ...]

# A place's ending, and its adjective's: Texas and Texan, Poland and Polish.
_ENDINGS = [
    *(
        ("", adjective)
        for adjective in ("ian", "er", "ese", "i", "ish", "ic", "ist", "ite", "ional")
    ),
    *(("a", "an"), ("as", "an"), ("o", "an"), ("e", "an"), ("e", "ean"), ("i", "ian")),
    *(("a", "ine"), ("y", "ian"), ("and", "ish"), ("land", "s"), ("ain", "on"), ("istan", "ish")),
    *(("istan", ""), ("stan", ""), ("ic", "ist"), ("ines", "ine")),
]
_ALSO_WORDS = ("ivory", "reunion", "mass", "miss", "wash", "conn")
_CHANGES = [*_ENDINGS, *((adjective, place) for place, adjective in _ENDINGS)]


@lru_cache(maxsize=1 << 12)
def other_names(keys: Keys) -> dict[str, list[Keys]]:
    """Returns a place's other names and adjectives, grouped by the last word of each.

    The result is cached, so do not change it.
    """
    singular = (*keys[:-1], keys[-1].removesuffix("s"))
    if not is_country(keys) and (is_country(singular) or keys[-1].endswith(("ans", "ists", "ers"))):
        keys = singular
    known = _countries().get(keys, set())
    # Derive no adjectives for a name of three or more words that is not a country. `phrases._join`
    # also looks up each shorter piece of the name, so the pieces' adjectives are still found.
    if not known and len(keys) > 2:
        return {}
    derived = {
        (*name[:-1], word)
        for name in {keys, *known}
        if name == keys or len(name) == 1
        for word in _derived(name[-1])
    }
    # For a country, drop derived forms that name something else: "Nigerian" for Niger.
    names = known | {name for name in derived if not known or not _is_another(name)}
    found = defaultdict(list)
    for name in (names | {(*name[:-1], f"{name[-1]}s") for name in names}) - {keys}:
        found[name[-1]].append(name)
    return dict(found)


def _is_another(name: Keys) -> bool:
    return name in _countries() or is_given_name(name[-1])


def is_country(keys: Keys) -> bool:
    return keys in _countries()


def is_known(keys: Keys) -> bool:
    """Says whether these words name a country, its people, or one of the United States."""
    return (
        len("".join(keys)) > 3
        and (keys in _countries() or keys in _states())
        and keys[0] not in _ALSO_WORDS
    )


def is_state_code(word: str) -> bool:
    return len(word) == 2 and word.isupper() and (word.lower(),) in _states()


def as_state(name: WordIndex, run: Run, text: WordIndex) -> Iterator[Run]:
    """Finds one of the United States by its other forms: "Nebraska", "NE" and "Neb."."""
    keys = tuple(name.keys[run[0] : run[1]])
    for other in sorted(_states().get(keys, set()) - {keys}):
        for at, after in text.runs(other):
            written, follows_town = text.written[at], text.gap(at).strip() in (",", "-")
            if len(other) > 1 or len(other[0]) > 5:
                yield at, after
            # Accept "OK" or "MD" only after a town or with dots.
            elif len(other[0]) == 2 and written.isupper():
                if follows_town or "." in written or other[0] in ("ny", "nj", "nc", "tx", "dc"):
                    yield at, after
            elif written.istitle() and (follows_town or not is_ordinary(other[0])):
                yield at, after


def as_the_states(keys: Keys, text: WordIndex) -> Iterator[Run]:
    """Finds the United States as "the States", as Washington, or as several of its states."""
    if keys not in _countries()[("us",)]:
        return
    for at, after in text.runs(["the", "states"]):
        if text.is_capitalised(at + 1) or text.keys[at - 1] in ("in", "to"):
            yield at + 1, after
    named = {
        s: runs
        for s in _state_names()
        if (runs := text.runs(s)) and text.is_capitalised(runs[0][0])
        if not any(_is_a_surname(text, at) for at, _ in runs)
    }
    if len(named) > 1 or ("washington",) in named:
        yield from (run for runs in named.values() for run in runs)


def _is_a_surname(text: WordIndex, at: int) -> bool:
    """Says whether a word ends a person's name: "Denzel Washington", but not "Lake Washington"."""
    is_in_a_name = (
        text.has_name_before(at) and text.gap(at) == " " and text.written[at - 1].istitle()
    )
    return is_in_a_name and not (is_ordinary(key := text.keys[at - 1]) or is_known((key,)))


@cache
def _state_names() -> list[Keys]:
    return [keys for state in us.STATES if not is_country(keys := _keys(state.name))]


def is_named(text: WordIndex, run: Run) -> bool:
    """Says whether an alias refers to the place here: "Latin American" is not "America"."""
    start, end = run
    if text.continues(start) and text.keys[start - 1] in QUALIFIERS:
        return text.written[start - 1].islower() and text.has_capitals
    return text.is_capitalised(end - 1) or not text.has_capitals


def is_in_another_place(text: WordIndex, run: Run) -> bool:
    """Says whether these words are only part of another place's name, as in "South Sudan"."""
    start, end = run
    if text.continues(start) and text.written[start - 1] == "New":
        return True
    aliases = _countries().get(tuple(text.keys[start:end]))
    return aliases is not None and any(
        text.continues(joint)
        and text.is_capitalised(first)
        and is_country(keys)
        and keys not in aliases
        for first, joint, last in ((start - 1, start, end), (start, end, end + 1))
        for keys in [tuple(text.keys[first:last])]
    )


@lru_cache(maxsize=1 << 12)
def _derived(word: str) -> set[str]:
    stems = ((word.removesuffix(old), new) for old, new in _CHANGES if word.endswith(old))
    return {stem + new for stem, new in stems if len(stem) >= 3 and len(stem + new) >= 4}


@cache
def _states() -> dict[Keys, set[Keys]]:
    """Maps each state's name, postal code and newspaper abbreviation to all three."""
    table: dict[Keys, set[Keys]] = {}
    for state in [*us.STATES_AND_TERRITORIES, us.states.DC]:
        names = {_keys(name) for name in (state.name, state.abbr, state.ap_abbr) if name}
        table |= dict.fromkeys(names, names)
    return table


@cache
def _countries() -> dict[Keys, set[Keys]]:
    """Maps each way to name a country to all the ways."""
    table: defaultdict[Keys, set[Keys]] = defaultdict(set)
    claimed: set[Keys] = set()
    countries: list[Any] = list(CountryInfo.all().values())
    # A shared adjective belongs to the most populous country, not to its territories.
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
    # Drop native names: Iceland's is "Island".
    names -= {(), _keys(country.get("nativeName") or "")}
    names.add(_keys(country["name"]))
    # Keep only the codes that are a name's initials, such as "UK".
    initials = {"".join(key[0] for key in name if key not in CONNECTORS) for name in names}
    codes = {_keys(code) for code in others if code.isupper() and code.lower() in initials}
    # Add any word of a name that starts like the country's adjective: "Britain", like "British".
    stems = tuple(adjective[0][:4] for adjective in adjectives if len(adjective) == 1)
    short = {(key,) for name in names for key in name if key.startswith(stems)}
    return names | codes | short | adjectives


def _keys(name: str) -> Keys:
    keys = WordIndex(name).keys
    return tuple(keys[1:] if keys[:1] == ["the"] else keys)
