"""Joins a summary's name words into names. The recogniser says where each ends, and its type."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.dictionary import is_ordinary
from factsum_jax.entities.names.layout import Capital, Layout
from factsum_jax.entities.names.reasons import Reasons
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.strict import places
from factsum_jax.entities.strict.lexicon import (
    CLUBS,
    KINDS,
    LEGAL_FORMS,
    PARTICLES,
    QUALIFIERS,
    TITLES,
    WHO_SOMEONE_IS,
    word_set,
)
from factsum_jax.entities.strict.people import is_given_name
from factsum_jax.entities.strict.words import Run, read
from factsum_jax.entities.types import MISSED

_LINKS = word_set("of the and for on upon in") | PARTICLES  # These may be inside a body's name.
_SURE_TITLES = TITLES - word_set("general major prime")  # The others are adjectives too.
_BEFORE_A_GROUP = word_set("the all many some most several other both")


def names_of(
    text: str, source: str, recognised: Sequence[Entity], taken: Iterable[Span]
) -> list[Entity]:
    """Lists an English summary's names in order. None is in a span that is `taken`."""
    return _Names(text, source, recognised, taken).listed()


class _Names:
    def __init__(
        self, text: str, source: str, recognised: Sequence[Entity], taken: Iterable[Span]
    ) -> None:
        self._words = read(text)
        self._layout = Layout(self._words)
        self._reasons = Reasons(self._layout, source)
        self._starts, self._ends = self._words.starts_and_ends()
        self._owners = {at: one for one in recognised for at in range(*self._run(one[2:]))}
        # A figure leaves a word that it only begins, such as "5G".
        self._taken = {
            at
            for start, end in taken
            for at in range(*self._run((start, end)))
            if (rest := text[end : self._ends[at]]) == rest.lower()
        }

    def listed(self) -> list[Entity]:
        runs = map(self._without_roles, self._as_in_the_source(self._runs()))
        return [self._entity(run) for run in runs if not self._reasons.names_nobody(run)]

    def _runs(self) -> list[Run]:
        words, runs = self._words, list[Run]()
        for at, word in enumerate(words.written):
            if at in self._taken:
                continue
            follows = bool(runs) and runs[-1][1] == at and words.continues(at)
            if word.isdigit():  # No figure has it, as in "Channel 4" and "COVID-19".
                if at and (at in self._owners or words.gap(at) == "-"):
                    is_next = bool(runs) and runs[-1][1] == at
                    runs.append((runs.pop()[0] if is_next else at - (words.gap(at) == "-"), at + 1))
            elif self._reasons.is_in_a_name(at, follows):
                if runs and self._joins(runs[-1], at):
                    runs[-1] = runs[-1][0], at + 1
                else:
                    has_particle = at - 1 in self._owners and words.written[at - 1] in PARTICLES
                    runs.append((at - has_particle, at + 1))
        return [
            (first, stop)
            for first, stop in runs
            if not words.written[first].isdigit() or stop > first + 1
        ]

    def _as_in_the_source(self, runs: list[Run]) -> list[Run]:
        """Takes in a capitalised word beside a name, where the source has them together too."""
        words, owners, found = self._words, self._owners, list[Run]()
        for first, stop in runs:
            before = first - 1
            if words.continues(first) and words.gap(first) == " " and words.is_capitalised(before):
                is_listed = bool(found) and found[-1][1] == first
                start = found[-1][0] if is_listed else before
                if is_listed:
                    may_join = before not in owners or first not in owners
                else:
                    may_join = words.keys[before] in QUALIFIERS or owners.get(
                        before, 0
                    ) == owners.get(first)
                is_free = (
                    before not in self._taken
                    and not self._is_a_role(before)
                    and words.keys[before] != "the"
                )
                if (
                    may_join
                    and is_free
                    and stop - start <= 8
                    and self._reasons.is_in_the_source((start, stop))
                ):
                    found[len(found) - is_listed :] = [(start, stop)]
                    continue
            found.append((first, stop))
        return found

    def _without_roles(self, run: Run) -> Run:
        """Leaves "Arizona" of "Arizona Governor". A person or a body keeps a title."""
        first, stop = run
        owner = self._owners.get(first)
        while owner is None and first + 1 < stop and self._is_a_role(first):
            first += 1
        may_end_in_one = owner is not None and owner.label not in ("GPE", "NORP")
        while not may_end_in_one and first + 1 < stop and self._is_a_role(stop - 1):
            stop -= 1
        return first, stop

    def _is_a_role(self, at: int) -> bool:
        return self._words.keys[at] in WHO_SOMEONE_IS

    def _run(self, span: Span) -> Run:
        return bisect_right(self._ends, span[0]), bisect_left(self._starts, span[1])

    def _joins(self, name: Run, at: int) -> bool:
        """Says whether the word `at` goes on with the name before it, over any words between."""
        words, (start, end) = self._words, name
        if at - end > 2:
            return False
        owner, between = self._owners.get(at), words.keys[end:at]
        label = owner and owner.label
        for place in range(end, at + 1):
            gap = words.gap(place)
            if place in self._layout.breaks or not (words.continues(place) or gap == "."):
                return False
            if owner is None and gap.strip(" .-"):  # Only the recogniser vouches for quotes inside.
                return False
            if "/" in gap or "–" in gap or (label == "PERSON" and "s" in gap):  # That is "'s".
                return False
        is_a_person = is_given_name(words.keys[end - 1]) and words.gap(at) == " "
        if owner != self._owners.get(end - 1):  # The recogniser may have taken half of a person.
            is_half = is_a_person and end - start == 1 and label in ("PERSON", None)
            return not between and (is_half or (owner is None and words.keys[at] in CLUBS))
        if self._layout.capitals[at] is Capital.HEADING and label not in ("PERSON", "GPE"):
            pair = words.keys[end - 1], words.keys[at]
            is_a_person |= not any(is_ordinary(key) or places.is_known((key,)) for key in pair)
            is_one = places.is_known(tuple(words.keys[start : at + 1])) or pair[1] in LEGAL_FORMS
            return not between and (is_a_person or is_one)
        if not between:  # "Kenya-Peru" is two names.
            return words.gap(at) != "-" or not (owner is None or self._are_places(at))
        if label in ("PERSON", None):
            return PARTICLES.issuperset(between)
        # "Mary for Paul" is two names, and "Bank of Kelby" is one.
        has_noun = is_ordinary(words.keys[end - 1]) or is_ordinary(words.keys[at])
        is_close = words.written[end] == "&" or between[0] not in ("and", "for", "in", "on")
        return _LINKS.issuperset(between) and (has_noun or is_close)

    def _are_places(self, at: int) -> bool:
        keys = self._words.keys[at - 1 : at + 1]
        return all(places.is_known((key,)) for key in keys) and not places.is_known(tuple(keys))

    def _entity(self, run: Run) -> Entity:
        words, (first, stop) = self._words, run
        if owner := self._owners.get(stop - 1) or self._owners.get(first):
            label, (its_first, its_stop) = self._label(run, owner.label), self._run(owner[2:])
            is_all = (
                its_stop == stop
                and its_first <= first
                and words.keys[its_first:first] in ([], ["the"])
            )
            if is_all and _is_tidy(owner):
                return owner._replace(label=label)
        else:
            label = MISSED
        start, end = words.span((first, stop))
        end += "." in words.written[stop - 1] and words.text.startswith(".", end)
        end += 2 * (not owner and words.text.startswith(("'s", "’s"), end))  # As in "Parkinson's".
        return Entity(words.text[start:end], label, start, end)

    def _label(self, run: Run, given: str) -> str:
        """Changes a type that the words show to be wrong, since each has its own rules."""
        words, first = self._words, run[0]
        own = words.keys[first : run[1]]
        if own[0] in _SURE_TITLES:
            return given if all(map(is_ordinary, own)) or own[-1] in KINDS else "PERSON"
        has_article = first and words.gap(first) == " " and words.keys[first - 1] in _BEFORE_A_GROUP
        if given == "PERSON" and has_article:
            return "NORP" if own[-1].endswith("s") else "ORG"
        return given


def _is_tidy(entity: Entity) -> bool:
    """Says whether a span begins and ends as a name does, with no stray marks."""
    text = entity.text.removesuffix(".")
    return text[:1].isalnum() and (text[-1].isalnum() or text[-1] in "'’")
