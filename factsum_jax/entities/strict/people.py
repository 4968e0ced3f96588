"""Matches people's names. "John Smith" supports "Smith", but not the reverse."""

from collections.abc import Sequence
from functools import cache

from nicknames import NickNamer

from factsum_jax.entities.dictionary import is_ordinary
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict.lexicon import AFTER_A_PERSON, PARTICLES, TITLES
from factsum_jax.entities.strict.words import MANY, Run, WordIndex, close_together, key_of, near

_MIDDLE_NAMES = 3


def is_given_name(key: str) -> bool:
    return key in _given_names()


@cache
def _given_names() -> frozenset[str]:
    return frozenset({*_nicknames().nickname_lookup, *_nicknames().canonical_lookup})


@cache
def _nicknames() -> NickNamer:
    return NickNamer()


def without_titles(name: WordIndex, run: Run) -> Run:
    start, end = run
    while start + 1 < end and name.keys[start] in TITLES:
        start += 1
    while start + 1 < end and name.keys[end - 1] in AFTER_A_PERSON - {"junior", "senior"}:
        end -= 1
    return start, end


def in_full(name: WordIndex, run: Run, text: WordIndex) -> list[Run]:
    """Finds the surname preceded by the given names, allowing initials and short forms."""
    given, found = _given(name, range(run[0], run[1] - 1)), []
    surnames: Sequence[Run] = text.runs(name.keys[run[1] - 1 : run[1]]) if given else []
    if len(surnames) > MANY and len(longest := max(given, key=len)) > 1:
        spelled = text.cached((in_full, longest), lambda: _starting(longest, text))
        surnames = near(surnames, spelled, len(given) + _MIDDLE_NAMES)
    for at, _ in surnames:
        left, start = list(given), at
        while left and at - start < len(given) + _MIDDLE_NAMES and _goes_back(text, start):
            start -= 1
            for word in reversed(_given(text, range(start, start + 1))):
                if left and _stands_for(left[-1], word):
                    left.pop()
        if not left and _keeps_initial(name, run[0], text, start):
            found.append((start, at + 1))
    return found


def surname_first(name: WordIndex, run: Run, text: WordIndex) -> list[Run]:
    """Finds a name in the other order, with the surname first as in an index or in much of Asia."""
    keys = name.keys[run[0] : run[1]]
    if len(keys) < 2:
        return []
    found = text.runs([*keys[1:], keys[0]]) + text.runs([keys[-1], *keys[:-1]])
    for start, end in near(text.runs(keys[:-1]), text.runs(keys[-1:]), 1):
        if start and text.keys[start - 1] == keys[-1] and text.gap(start).strip() == ",":
            found.append((start - 1, end))
    return _alone(found, text)


def by_other_name(name: WordIndex, run: Run, text: WordIndex) -> list[Run]:
    """Finds a person by a nickname or a full given name: "Bill Lee" for "William Lee"."""
    given, *rest = name.keys[run[0] : run[1]]
    others = sorted(other for other in _other_names(given) if other in text)
    found = (found for other in others for found in text.runs([other, *rest]))
    return [(start, end) for start, end in found if text.is_capitalised(start)]


def _other_names(given: str) -> set[str]:
    """Lists a given name's nicknames and full forms, except pairs such as Paul and Paula."""
    others = _nicknames().nicknames_of(given) | _nicknames().canonicals_of(given)
    return {o for o in others if o[:-1] != given != o + given[-1] and not is_stop_word(o)}


def in_parts(name: WordIndex, run: Run, text: WordIndex) -> list[Run]:
    """Finds the given name and the surname apart, if neither is ever in someone else's name."""
    for cut in range(run[0] + 1, min(run[1], run[0] + _MIDDLE_NAMES + 1)):
        given, surname = name.keys[run[0] : cut], name.keys[cut : run[1]]
        if any(len(part[0]) == 1 or is_stop_word(part[0]) for part in (given, surname)):
            continue
        if found := close_together(_apart(given, text, False), _apart(surname, text, True)):
            return found
    return []


def _starting(given: str, text: WordIndex) -> list[Run]:
    return [(at, at + 1) for at in text.places_starting(given)]


def _apart(keys: list[str], text: WordIndex, is_surname: bool) -> list[Run]:
    """Lists where part of a name occurs alone, or nothing if it is ever in another name."""

    def find() -> list[Run]:
        runs = [run for run in text.runs(keys) if text.is_capitalised(run[1] - 1)]
        joined = (
            text.has_name_before(a)
            if is_surname
            else text.has_name_after(b) or _is_a_surname(a, text)
            for a, b in runs
        )
        return [] if any(joined) else _alone(runs, text)

    return text.cached((_apart, *keys, is_surname), find)


def _is_a_surname(at: int, text: WordIndex) -> bool:
    return text.has_name_before(at) and not is_ordinary(text.keys[at - 1])


def _alone(runs: list[Run], text: WordIndex) -> list[Run]:
    return [(a, b) for a, b in runs if not text.has_name_before(a) and not text.has_name_after(b)]


def _given(words: WordIndex, places: range) -> list[str]:
    """Returns the keys of given names, splitting "J.K." and "JK" into two initials."""
    keys: list[str] = []
    for at in places:
        written = words.written[at]
        is_initials = "." in written or (len(written) == 2 and written.isupper())
        keys += [key_of(c)[0] for c in written if c.isalpha()] if is_initials else [words.keys[at]]
    return keys


def _stands_for(short: str, full: str) -> bool:
    """Says whether `short` is `full`, its initial, or a prefix at least 3 letters shorter."""
    is_short = len(short) == 1 or 3 <= len(short) <= len(full) - 3
    return short == full or (is_short and full.startswith(short))


def _keeps_initial(name: WordIndex, first: int, text: WordIndex, start: int) -> bool:
    """Says whether a match starts at a real given name: "M. Smith" does not match "Mr Smith"."""
    return text.keys[start] not in TITLES or text.keys[start] == name.keys[first]


def _goes_back(text: WordIndex, at: int) -> bool:
    return text.continues(at) and (
        text.is_capitalised(at - 1) or text.keys[at - 1] in PARTICLES or not text.has_capitals
    )
