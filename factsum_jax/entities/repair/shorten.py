"""Shortens an unsupported name to the part that its source has: "Juan Mata" to "Mata"."""

import re
from collections.abc import Iterator

from factsum_jax.entities.dictionary import is_ordinary, is_proper
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.repair.edit import Edit
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict import people, places
from factsum_jax.entities.strict.lexicon import (
    AFTER_A_PERSON,
    CLUBS,
    CONNECTORS,
    KINDS,
    LEGAL_FORMS,
    OFFICES,
    PARTICLES,
    QUALIFIERS,
    TITLES,
    word_set,
)
from factsum_jax.entities.strict.words import MANY, Run, WordIndex, read, read_name
from factsum_jax.entities.support import Verdict
from factsum_jax.entities.types import MISSED, NAMES, stock_label

_LONGEST_NAME = 8  # Words.
_KNIGHTED = re.compile(r"\b(?:Sir|Dame) $")  # These titles never go with a surname alone.
_WORD_BEFORE = re.compile(r"\w ([A-Z]\w*) \Z")
_THE_TITLE = re.compile(r"\b[Tt]he ((?:[A-Z][\w'’]* ){0,3}(?:\w+ )?(\w+) (?:of [A-Z]\w+ )?)$")
# In "was named as John Smith", a shorter name would not say the same.
NAMING = re.compile(
    r"\b(?:nam(?:e|ed|ing)|called|identified|known)\b(?: \w+){0,3} [A-Z][\w '’-]*\Z"
)
_MALE, _FEMALE = word_set("mr sir lord"), word_set("mrs ms miss dame lady baroness")
_HE, _SHE = re.compile(r"\b(?:he|his|him)\b", re.I), re.compile(r"\b(?:she|her)\b", re.I)
# Guess gender from a first name's ending. The guess can block an edit, but never causes one.
_MAY_BE_A_WOMANS = re.compile(r".*(?:[aeiyhnls]|et|er|id)")
_LIKELY_A_WOMANS = re.compile(r".*(?:a|ie|[lnt][lnt]e|[ai]ne|een|lyn|beth|[^r]ry|[lcd]y|ice|ise)")
_RELATIVE = re.compile(
    r"(?i)\b(?:wife|husband|widow|son|daughter|brother|sister|father|mother|twin)s?\b"
)
_ROYAL = word_set("king queen prince princess pope duke duchess saint")
_LOCATIVE = word_set("in near across")


def shortened(sentence: str, verdict: Verdict, source: str) -> Edit | None:
    """Shortens a name to its longest part that the source uses for the same person or club.

    If the source has only Mary Smith, "John Smith" is someone else, and is left.
    """
    entity = verdict.entity
    label, name, words = stock_label(entity.label), read_name(entity.text), read(source)
    if label not in (*NAMES, MISSED) or not 1 < len(name) <= _LONGEST_NAME:
        return None
    first = int(name.keys[0] == "the")
    is_person = label == "PERSON" or (label != "GPE" and _looks_like_a_person(name))
    if is_person and re.fullmatch(r"[A-Z]{2,}s?", name.written[-1]) and not entity.text.isupper():
        is_person = False  # The last word is not a surname, as in "a Kent GP" or "Labour MPs".
    if NAMING.search(sentence, 0, entity.end) or not _is_one_whole_name(sentence, entity, name):
        return None
    for part in _parts(name, first, is_person):
        if not _is_used_alone(words, name, part, is_person):
            continue
        if _is_shared(sentence.replace(entity.text, ";"), name, part):
            return None
        if _may_be_another(sentence, words, name, part):
            return None
        start, end = (entity.start + offset for offset in name.span((first, len(name))))
        kept = entity.text[slice(*name.span(part))]
        if part[0] > first and (title := _KNIGHTED.search(sentence, 0, start)):
            start = title.start()
        elif (title := _THE_TITLE.search(sentence, 0, start)) and title[2].lower() in OFFICES:
            start, kept = title.start(), title[1] + kept  # Not "the Home Secretary Jones".
        return Edit(start, end, kept, "shortened", verdict)
    return None


def _is_one_whole_name(sentence: str, entity: Entity, name: WordIndex) -> bool:
    """Says whether a recogniser's span is neither a part of a name nor runs over several."""
    before = _WORD_BEFORE.search(sentence, 0, entity.start)  # "Do" may start the name.
    if (before and is_stop_word(before[1])) or re.match(r" \d", sentence[entity.end :]):
        return False
    has_a_link = any(
        is_stop_word(word) and word.islower() for word in name.written[1:] if word not in PARTICLES
    )
    return not has_a_link and not re.search(r"\n|\w\.\w\.?\Z", entity.text)


def _looks_like_a_person(name: WordIndex) -> bool:
    """Says whether a name that was given another type has a first name, or is two unknown words."""
    is_foreign = len(name) == 2 and not any(
        is_ordinary(key) or places.is_known((key,)) for key in name.keys
    )
    return is_foreign or people.is_given_name(name.keys[0])


def _parts(name: WordIndex, first: int, is_person: bool) -> Iterator[Run]:
    """Yields the parts that could stand for the whole name, the best first."""
    keys, last = name.keys, len(name)
    for cut in range(last - 1, first, -1):  # As in "Oxford United" and "Acme Ltd".
        if {*keys[cut:]} <= CLUBS | LEGAL_FORMS | {"county"}:
            yield first, cut
    if first + 1 < last and re.fullmatch(r"\d{4}", keys[first]):  # As in "the 2014 World Cup".
        yield first + 1, last
    if not is_person or first or KINDS.intersection(keys[1:]) - {"hall", "park", "church"}:
        return  # "Barrier Reef" is not "Reef", nor "John Radcliffe Hospital" "John".
    for cut in range(1, last):  # Cut only at spaces, so that a hyphenated name stays whole.
        if " " in name.gap(cut) and keys[cut - 1] not in QUALIFIERS | CONNECTORS:
            yield cut, last
    yield from ((0, cut) for cut in range(last - 1, 0, -1) if name.gap(cut) == " ")


def _is_shared(rest: str, name: WordIndex, part: Run) -> bool:
    """Says whether another name in the sentence has this part too, as Manchester's clubs do."""
    words = read_name(rest)
    runs = words.runs(name.keys[slice(*part)])
    return any(words.has_name_before(start) or words.has_name_after(end) for start, end in runs)


def _may_be_another(sentence: str, source: WordIndex, name: WordIndex, part: Run) -> bool:
    """Says whether the source may mean a namesake, a relative or a place by this part of a name."""
    runs = source.runs(name.keys[slice(*part)])[:MANY]
    others = {source.keys[start - 1] for start, _ in runs if source.has_name_before(start)}
    if any(people.is_given_name(key) or not is_ordinary(key) for key in others - {*name.keys}):
        return True
    before = [source.keys[start - 1] if source.continues(start) else "" for start, _ in runs]
    if _LOCATIVE.issuperset(before):
        return True
    if part[1] < len(name):
        return any(source.has_name_after(end) for _, end in runs)
    is_male, is_female = (not titles.isdisjoint(before) for titles in (_MALE, _FEMALE))
    if not (is_male or is_female):
        # The first mention starts a longer name, such as a firm's.
        return source.has_name_after(runs[0][1])
    if (is_male and is_female) or _RELATIVE.search(sentence):
        return True
    same, other = (_HE, _SHE) if is_male else (_SHE, _HE)
    given = name.keys[people.without_titles(name, (0, len(name)))[0]]
    if is_male and _LIKELY_A_WOMANS.fullmatch(given) and not same.search(sentence):
        return True
    if is_female and not _MAY_BE_A_WOMANS.fullmatch(given):
        return True
    # One passing mention of a Mr Smith does not show that he is the one meant.
    return bool(other.search(sentence) or len(runs) < 2) and not same.search(sentence)


def _is_used_alone(source: WordIndex, name: WordIndex, part: Run, is_person: bool) -> bool:
    keys, is_surname = name.keys[slice(*part)], is_person and part[1] == len(name)
    opens_badly = is_stop_word(keys[0]) and keys[0] not in PARTICLES
    if (
        opens_badly
        or len(keys[-1]) < 2
        or not keys[0].isalpha()
        or keys[-1] in TITLES | _ROYAL | AFTER_A_PERSON
    ):
        return False
    if len(keys) == 1 and keys[0] in (KINDS - CLUBS) | LEGAL_FORMS | QUALIFIERS and not is_surname:
        return False
    for start, end in source.runs(keys)[:MANY]:
        if not source.is_capitalised(end - 1) or source.has_name_after(end):
            continue
        # An ordinary word may owe its capital to the start of a sentence.
        may_be_a_word = all(map(is_ordinary, keys)) and not (is_surname and is_proper(keys[-1]))
        if may_be_a_word and not source.continues(start):
            continue
        if is_surname or not source.has_name_before(start):
            return True
    return False
