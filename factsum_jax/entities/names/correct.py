"""Corrects a recogniser's names: mends its spans, drops ordinary words, and adds what it missed."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.dictionary import is_ordinary, is_proper
from factsum_jax.entities.names.evidence import Evidence
from factsum_jax.entities.names.layout import Capital, Layout
from factsum_jax.entities.names.weak import without_weak_names
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict import places
from factsum_jax.entities.strict.lexicon import (
    AFTER_A_PERSON,
    DETERMINERS,
    PARTICLES,
    ROLES,
    TITLES,
)
from factsum_jax.entities.strict.words import Run, WordIndex
from factsum_jax.entities.types import MISSED

_LINKS = frozenset({"of", "the", "and", "for", "on", "upon", "in", "de"})  # Inside a body's name.
_ALSO_ADJECTIVES = ("general", "major", "prime", "royal")
_SEASONS = ("Spring", "Summer", "Autumn", "Fall", "Winter")
_BEFORE_A_GROUP = frozenset({"the", "all", "many", "some", "most", "several", "other", "both"})


class Correction:
    """Corrects the names of one English summary.

    `figures` are the spans of its dates and amounts, which are no part of any name.
    """

    def __init__(self, words: WordIndex, figures: Sequence[Span]) -> None:
        self._words, self._layout = words, Layout(words)
        self._evidence = Evidence(self._layout)
        spans = [words.span((at, at + 1)) for at in range(len(words))]
        self._starts, self._ends = [start for start, _ in spans], [end for _, end in spans]
        self._taken = {at for span in figures for at in range(*self._run(span))}

    def names(self, recognised: Sequence[Entity], others: Sequence[Entity]) -> list[Entity]:
        """Returns the corrected list. It leaves alone the words of the `others`."""
        self._taken.update(at for entity in others for at in range(*self._run(entity[2:])))
        found = [name for entity in recognised for name in self._repaired(entity)]
        self._taken.update(at for name in found for at in range(*self._run(name[2:])))
        names = sorted([*found, *self._missed()], key=lambda name: name.start)
        return without_weak_names(names, self._words.text)

    def _run(self, span: Span) -> Run:
        return bisect_right(self._ends, span[0]), bisect_left(self._starts, span[1])

    def _repaired(self, entity: Entity) -> Iterator[Entity]:
        first, stop = self._run(entity[2:])
        keys, label = self._words.keys, entity.label
        if entity.text.islower():  # Such as "bitcoin", in a text that has capitals elsewhere.
            is_free = self._taken.isdisjoint(range(first, stop)) and "\n" not in entity.text
            if is_free and any(map(is_proper, keys[first:stop])):
                yield from [entity] * (not any(map(is_ordinary, keys[first:stop])))
            return
        for run in self._pieces(first, stop, label):
            if self._is_only_an_office(run):
                continue
            if run[1] == stop and keys[first : run[0]] in ([], ["the"]) and self._is_tidy(entity):
                yield entity._replace(label=self._label(run, label))
            else:
                yield self._entity(run, self._label(run, label))

    def _label(self, run: Run, given: str) -> str:
        """Mends a type where the words show it to be wrong, since each type has its own rules."""
        keys, (first, stop) = self._words.keys, run
        has_article = self._words.gap(first) == " " and keys[first - 1] in _BEFORE_A_GROUP
        if keys[first] in TITLES and keys[first] not in _ALSO_ADJECTIVES:
            return given if is_ordinary(keys[stop - 1]) else "PERSON"
        if given == "PERSON" and first and has_article:
            return "NORP" if keys[stop - 1].endswith("s") else "ORG"
        return given

    def _is_tidy(self, entity: Entity) -> bool:
        """Says whether a span begins and ends as a name does, with no stray marks."""
        text = entity.text.removesuffix(".")
        return text[:1].isalnum() and (text[-1].isalnum() or text[-1] in "'’") and "\n" not in text

    def _pieces(self, first: int, stop: int, label: str | None) -> Iterator[Run]:
        """Cuts a run of words into the names that it holds."""
        start = end = None  # Of the name so far.
        for at in range(first, stop):
            if self._is_name(at, stop, label):
                if start is None or end is None or not self._joins(start, end, at, label):
                    yield from [(start, end)] if start is not None and end is not None else []
                    start = at - (at > first and self._words.written[at - 1] in PARTICLES)
                end = at + 1
            elif end == at and self._is_numbered(at):
                end = at + 1
        yield from [(start, end)] if start is not None and end is not None else []

    def _is_name(self, at: int, stop: int, label: str | None) -> bool:
        if at in self._taken or self._layout.capitals[at] is Capital.NONE:
            return False
        goes_on = at + 1 < stop and self._words.continues(at + 1) and at + 1 not in self._taken
        is_alone = not goes_on or self._layout.capitals[at + 1] is Capital.NONE
        if is_alone and goes_on and label not in ("PERSON", None):  # As in "Bank of Kelby".
            is_alone = self._words.keys[at + 1] not in ("of", "for")
        return self._evidence.is_name(at, label, is_alone)

    def _is_numbered(self, at: int) -> bool:
        """Says whether a word is a number that ends a name, as in "Channel 4"."""
        is_free = at not in self._taken and self._words.gap(at) in (" ", "-")
        return is_free and self._words.written[at].isdigit()

    def _joins(self, start: int, end: int, at: int, label: str | None) -> bool:
        """Says whether the word `at` goes on with the name before it, over any words between."""
        words, between = self._words, self._words.keys[end:at]
        for place in range(end, at + 1):
            gap = words.gap(place)
            if place in self._layout.breaks or not (words.continues(place) or gap == "."):
                return False
            if "/" in gap or "–" in gap or (label in ("PERSON", None) and "s" in gap):
                return False
        if self._layout.capitals[at] is Capital.HEADING and label not in ("PERSON", "GPE"):
            return not between and places.is_known(tuple(words.keys[start : at + 1]))
        if not between:
            is_pair = words.gap(at) == "-" and (label is None or self._are_places(at))
            return not is_pair
        if label in ("PERSON", None):
            return all(key in PARTICLES for key in between)
        if words.written[end:at] == ["&"]:
            return True
        # "Mary for Paul" is two names, and "Bank of Kelby" is one.
        has_noun = is_ordinary(words.keys[end - 1]) or is_ordinary(words.keys[at])
        return (
            len(between) <= 2
            and all(k in _LINKS | PARTICLES for k in between)
            and (has_noun or between[0] not in ("and", "for", "in", "on"))
        )

    def _are_places(self, at: int) -> bool:
        keys = self._words.keys[at - 1 : at + 1]
        return all(places.is_known((key,)) for key in keys) and not places.is_known(tuple(keys))

    def _missed(self) -> Iterator[Entity]:
        """Yields the names that the recogniser gave no label, or none of a name's."""
        places_ = range(len(self._words))
        free = groupby(places_, self._may_be_missed)
        for stretch in (list(group) for is_free, group in free if is_free):
            for first, stop in self._pieces(stretch[0], stretch[-1] + 1, None):
                while first < stop and self._is_a_role(first):
                    first += 1
                if first < stop and self._is_distinctive((first, stop)):
                    name = self._entity((first, stop), MISSED)
                    owns = self._words.text.startswith(("'s", "’s"), name.end)
                    end = name.end + 2 * owns
                    yield name._replace(text=self._words.text[name.start : end], end=end)

    def _may_be_missed(self, at: int) -> bool:
        is_capitalised = self._layout.capitals[at] is not Capital.NONE
        is_code = self._words.gap(at) == "-" and self._is_numbered(at)  # As in "COVID-19".
        return at not in self._taken and (is_capitalised or is_code)

    def _is_a_role(self, at: int) -> bool:
        key = self._words.keys[at]
        return key in TITLES or key in ROLES or key in AFTER_A_PERSON

    def _is_only_an_office(self, run: Run) -> bool:
        """Says whether words name nobody in particular, as "Mayor's Office" and "Q&A" do not."""
        places_, written = range(*run), self._words.written
        rest = [at for at in places_ if not self._is_a_role(at) and len(written[at]) > 1]
        has_role = any(map(self._is_a_role, places_))
        return not rest or (has_role and all(written[at] == "Office" for at in rest))

    def _is_distinctive(self, run: Run) -> bool:
        """Says whether words that only their capitals mark are a name, and no mere office."""
        written = self._words.written[run[0] : run[1]]
        if self._is_a_role(run[1] - 1) or all(len(w) == 1 or is_stop_word(w) for w in written):
            return False
        if len(written) > 1 or not is_ordinary(word := written[0]):
            return True
        is_bare = run[0] == 0 or self._words.keys[run[0] - 1] not in DETERMINERS
        return word.istitle() and is_proper(word) and is_bare and word not in _SEASONS

    def _entity(self, run: Run, label: str) -> Entity:
        start, end = self._words.span(run)
        end += "." in self._words.written[run[1] - 1] and self._words.text.startswith(".", end)
        return Entity(self._words.text[start:end], label, start, end)
