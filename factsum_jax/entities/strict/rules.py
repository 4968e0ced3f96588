"""Defines the `strict` matcher, which decides whether a reader would find a name in a text."""

import re
from collections.abc import Iterator

from factsum_jax.entities.dictionary import is_ordinary, is_proper
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict import bodies, figures, people, places, russian
from factsum_jax.entities.strict.lexicon import CONNECTORS, DETERMINERS
from factsum_jax.entities.strict.phrases import phrase
from factsum_jax.entities.strict.words import Run, WordIndex, close_together, read, read_name
from factsum_jax.entities.support import Match
from factsum_jax.entities.types import FIGURES, MISSED, is_custom, stock_label

_LONGEST_NAME = 32  # Words.
# Stops "5 mg" from matching inside "2.5 mg".
_IN_A_NUMBER = re.compile(r"(?<=\d[.,])\d|(?<=\d)[.,]\d")


def strict(entity: str, text: str, label: str | None = None) -> Match:
    """Tries the rules for the entity's type in turn, and returns the first that finds mentions."""
    is_missed = label == MISSED  # The type is unknown, so try the rules for every type.
    label = None if is_missed else label and stock_label(label)
    if len(name := read_name(entity)) > _LONGEST_NAME:
        return _word_for_word(name, text)
    if label in FIGURES or (label is None and figures.is_one_figure(entity)):
        return figures.match(entity, text)
    words = russian.in_forms_of(name, read(text))
    if not len(name):  # A symbol that the recogniser took for a name.
        at = text.find(entity.strip()) if entity.strip() else -1
        span = at, at + len(entity.strip())
        return Match(missing=entity) if at < 0 else Match((entity,), (span,), whole=True)
    run = int(len(name) > 1 and name.written[0] in ("the", "The", "THE", "a", "an")), len(name)
    for found in _together(name, run, words, label):
        if runs := [r for r in found if _is_a_mention(words, r, name, run, label)]:
            break
    else:
        runs = _in_parts(name, run, words, label)
        runs = runs or (bodies.with_owner(name, run, words, label) if is_missed else [])
    if runs:
        return Match((entity,), tuple(sorted(set(map(words.span, runs)))), whole=True)
    return Match(missing=_missing(name, run, words, label))


def _word_for_word(name: WordIndex, text: str) -> Match:
    """Matches a name word for word. Used for spans too long for the rules."""
    words = read(text)
    haystack = words.cached(_word_for_word, lambda: "\0".join(["", *words.keys, ""]))
    if (offset := haystack.find("\0".join(["", *name.keys, ""]))) < 0:
        return Match(missing=name.text)
    first = haystack.count("\0", 0, offset)
    return Match((name.text,), (words.span((first, first + len(name))),), whole=True)


def _together(name: WordIndex, run: Run, text: WordIndex, label: str | None) -> Iterator[list[Run]]:
    """Yields each rule's matches, most reliable first. With no label, all the rules apply."""
    yield phrase(name, run, text, label)
    if _is_numbered(name, label):
        return
    if label in ("PERSON", None):
        bare = people.without_titles(name, run)
        yield phrase(name, bare, text, "PERSON") if bare != run else []
        yield people.in_full(name, bare, text)
        yield people.surname_first(name, bare, text)
        yield people.by_other_name(name, bare, text)
    if label != "PERSON":
        bare = bodies.without_legal_form(name, run)
        yield bodies.alone(phrase(name, bare, text, label), text) if bare != run else []
        # Also try without a final common noun: "Kelby Bay" for "Kelby Bay Mills Inc".
        if bare != run and bare[1] - bare[0] > 2 and is_ordinary(name.keys[bare[1] - 1]):
            yield bodies.alone(phrase(name, (bare[0], bare[1] - 1), text, label), text)
        yield bodies.reordered(name, bare, text, label)
        yield bodies.with_shared_end(name, bare, text)
    yield bodies.without_kind(name, run, text)
    yield list(places.as_the_states(tuple(name.keys[run[0] : run[1]]), text))


def _in_parts(name: WordIndex, run: Run, text: WordIndex, label: str | None) -> list[Run]:
    """Finds a name whose parts are separate in the text, as a last resort.

    A GPE, or an untyped name (which may be one), is split only at "and".
    """
    if label == "PERSON":
        return people.in_parts(name, people.without_titles(name, run), text)
    if "and" in name.written[run[0] + 1 : run[1] - 1]:  # The recogniser may have joined two names.
        at = name.written.index("and", run[0] + 1)
        sides = (phrase(name, side, text, label) for side in ((run[0], at), (at + 1, run[1])))
        return close_together(*([r for r in side if text.is_capitalised(r[0])] for side in sides))
    if label in ("GPE", None) or _is_numbered(name, label):
        return []
    bare = bodies.without_legal_form(name, run)
    return bodies.in_parts(name, bare, text, label) or bodies.with_owner(name, bare, text, label)


def _is_numbered(name: WordIndex, label: str | None) -> bool:
    """Says whether a custom entity has digits ("5 mg aspirin"), so must match as a phrase."""
    return is_custom(label) and any(map(str.isdigit, name.text))


def _is_a_mention(
    text: WordIndex, found: Run, name: WordIndex, run: Run, label: str | None
) -> bool:
    if label in ("GPE", "NORP", None) and places.is_in_another_place(text, found):
        return False
    wanted = name.written[run[0]]
    if is_custom(label):
        if any(_IN_A_NUMBER.match(text.text, at) for at in text.span(found)):
            return False
        if not wanted.isupper() and not is_stop_word(wanted):  # "aspirin" supports "Aspirin".
            return True
    return found[1] - found[0] > 1 or _case_agrees(text, found[0], wanted, label)


def _case_agrees(text: WordIndex, at: int, wanted: str, label: str | None) -> bool:
    """Says whether a one-word match is the name, and not an ordinary word that is spelled alike."""
    written, key = text.written[at], text.keys[at]
    if "." in written or written.isdigit() or wanted.islower():
        return True
    before = text.keys[at - 1] if text.continues(at) else ""
    if is_stop_word(key):  # "us" is not "US".
        if not text.has_capitals:
            return before == "the"
        return written.isupper() or written == wanted
    if text.is_capitalised(at) or not text.has_capitals:
        return True
    # From here on, the text has the word in lower case. If it is not an ordinary English word, take
    # it for the name, unless it is not ASCII or it ends a domain, as the "uk" of "bbc.co.uk" does.
    if not is_ordinary(key):
        return key.isascii() and not (text.gap(at) == "." and len(key) == 2)
    # If the dictionary does not also list the word as a name, accept the lower-case match. The
    # exception is an acronym of up to four letters: "aid" does not support "AID".
    if not is_proper(key):
        return not wanted.isupper() or len(wanted) > 4
    if places.is_known((key,)):  # "turkey" is not "Turkey", except in "to turkey".
        return before in ("in", "to", "from")
    return before not in ("a", "an") and not (label == "PERSON" and before in DETERMINERS)


def _missing(name: WordIndex, run: Run, text: WordIndex, label: str | None) -> str:
    """Returns the name's words that the text lacks, or the whole name if it lacks all or none."""
    if label == "PERSON":
        run = people.without_titles(name, run)
    absent = [
        name.written[at]
        for at in range(*run)
        if name.keys[at] not in CONNECTORS and not phrase(name, (at, at + 1), text, label)
    ]
    content = sum(key not in CONNECTORS for key in name.keys[run[0] : run[1]])
    return " ".join(absent) if 0 < len(absent) < content else name.text
