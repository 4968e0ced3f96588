"""Shortens an unsupported name to the part that its source has: "Juan Mata" to "Mata"."""

import re
from collections.abc import Iterator

from factsum_jax.entities.dictionary import is_ordinary, is_proper
from factsum_jax.entities.repair.edit import Edit
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict import people, places
from factsum_jax.entities.strict.lexicon import (
    CLUBS,
    CONNECTORS,
    KINDS,
    LEGAL_FORMS,
    OFFICES,
    PARTICLES,
    QUALIFIERS,
    TITLES,
)
from factsum_jax.entities.strict.words import MANY, Run, WordIndex, read, read_name
from factsum_jax.entities.support import Verdict
from factsum_jax.entities.types import MISSED, NAMES, stock_label

_LONGEST_NAME = 8  # Words.
_KNIGHTED = re.compile(r"\b(?:Sir|Dame) $")  # These titles never go with a surname alone.
_THE_TITLE = re.compile(r"\b[Tt]he ((?:[A-Z][\w'’]* ){0,3}(?:\w+ )?(\w+) )$")


def shortened(sentence: str, verdict: Verdict, source: str, by_a_model: bool) -> Edit | None:
    """Returns the edit that keeps the most of the name, if the source uses any part as a name.

    If the source has only Mary Smith, a writer's "John Smith" is someone else, and is left. A
    model's is her, with a first name that it made up.
    """
    entity = verdict.entity
    label, name, words = stock_label(entity.label), read_name(entity.text), read(source)
    if label not in (*NAMES, MISSED) or not 1 < len(name) <= _LONGEST_NAME:
        return None
    first = int(name.keys[0] == "the")
    is_person = label == "PERSON" or people.is_given_name(name.keys[first])
    for part in _parts(name, first, is_person):
        if not _names_it(words, name, part, is_person):
            continue
        if _is_shared(sentence.replace(entity.text, ";"), name, part):
            return None
        if is_person and not by_a_model and _is_anothers(words, name, part):
            return None
        start, end = (entity.start + offset for offset in name.span((first, len(name))))
        kept = entity.text[slice(*name.span(part))]
        if part[0] > first and (title := _KNIGHTED.search(sentence, 0, start)):
            start = title.start()
        elif (title := _THE_TITLE.search(sentence, 0, start)) and title[2].lower() in OFFICES:
            start, kept = title.start(), title[1] + kept  # Not "the Home Secretary Jones".
        return Edit(start, end, kept, "shortened", verdict)
    return None


def _parts(name: WordIndex, first: int, is_person: bool) -> Iterator[Run]:
    """Yields the parts that could stand for the whole name, the best first."""
    keys, last = name.keys, len(name)
    for cut in range(last - 1, first, -1):  # As in "Oxford United" and "Acme Ltd".
        if {*keys[cut:]} <= CLUBS | LEGAL_FORMS | {"county"}:
            yield first, cut
    for cut in range(first + 1, last):
        # "Sudan" is not "South Sudan" or "the Bank of Sudan", and half a double name is nobody.
        is_apart = " " in name.gap(cut) and keys[cut - 1] not in QUALIFIERS | CONNECTORS
        if is_apart and (is_person or not places.is_known(tuple(keys[cut:]))):
            yield cut, last
    if is_person:
        yield from ((first, cut) for cut in range(last - 1, first, -1) if name.gap(cut) == " ")


def _is_shared(rest: str, name: WordIndex, part: Run) -> bool:
    """Says whether another name in the sentence has this part too, as Manchester's clubs do."""
    words = read_name(rest)
    runs = words.runs(name.keys[slice(*part)])
    return any(words.has_name_before(start) or words.has_name_after(end) for start, end in runs)


def _is_anothers(source: WordIndex, name: WordIndex, part: Run) -> bool:
    """Says whether the source puts a first name before this part that the name does not have."""
    runs = source.runs(name.keys[slice(*part)])[:MANY]
    before = {source.keys[start - 1] for start, _ in runs if source.has_name_before(start)}
    return any(people.is_given_name(key) or not is_ordinary(key) for key in before - {*name.keys})


def _names_it(source: WordIndex, name: WordIndex, part: Run, is_person: bool) -> bool:
    """Says whether the source uses this part as a name in its own right."""
    keys, is_surname = name.keys[slice(*part)], is_person and part[1] == len(name)
    opens_badly = is_stop_word(keys[0]) and keys[0] not in PARTICLES
    if opens_badly or len(keys[-1]) < 2 or not keys[0].isalpha() or keys[-1] in TITLES:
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
