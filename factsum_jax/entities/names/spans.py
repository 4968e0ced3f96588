"""Joins a summary's name words into names, using the recogniser's boundaries and types."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.dictionary import is_ordinary
from factsum_jax.entities.names.layout import Capital, Layout
from factsum_jax.entities.names.reasons import Reasons
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.strict import lexicon, places
from factsum_jax.entities.strict.lexicon import LEGAL_FORMS, PARTICLES, TITLES, word_set
from factsum_jax.entities.strict.people import is_given_name
from factsum_jax.entities.strict.words import Run, read
from factsum_jax.entities.types import MISSED
from factsum_jax.entities.usage import needs_no_capital

_LINKS = word_set("of the and for on upon in") | PARTICLES  # As in "Bank of Kelby".
_SURE_TITLES = TITLES - word_set("general major prime")  # These may also be adjectives.
_BEFORE_A_GROUP = word_set("the all many some most several other both")


def names_of(
    text: str, source: str, recognised: Sequence[Entity], taken: Iterable[Span]
) -> list[Entity]:
    """Lists an English summary's names in order. None overlaps a `taken` span."""
    return _Names(text, source, recognised, taken).listed()


class _Names:
    def __init__(
        self, text: str, source: str, recognised: Sequence[Entity], taken: Iterable[Span]
    ) -> None:
        self._words = read(text)
        self._layout = Layout(self._words)
        self._reasons = Reasons(self._layout, source)
        self._starts, self._ends = self._words.starts_and_ends()
        # The recogniser's entity, if any, that covers each word.
        self._owners = {at: one for one in recognised for at in range(*self._run(one[2:]))}
        # A word that overlaps a figure or a custom entity cannot be a name, unless it has a capital
        # after that span's end: in "3D", the figure is only the "3".
        self._taken = {
            at
            for start, end in taken
            for at in range(*self._run((start, end)))
            if (rest := text[end : self._ends[at]]) == rest.lower()
        }

    def listed(self) -> list[Entity]:
        runs = map(self._without_roles, self._runs())
        return [self._entity(run) for run in runs if not self._reasons.is_generic(run)]

    def _runs(self) -> list[Run]:
        words, runs = self._words, list[Run]()
        for at, capital in enumerate(self._layout.capitals):
            word = words.written[at]
            if (capital is Capital.NONE and not needs_no_capital(word)) or at in self._taken:
                continue
            is_next = bool(runs) and runs[-1][1] == at
            # Digits that are not a figure join the word before, as in "COVID-19".
            if word.isdigit():
                if at and (at in self._owners or words.gap(at) == "-"):
                    runs.append((runs.pop()[0] if is_next else at - (words.gap(at) == "-"), at + 1))
            elif not self._reasons.rules_out(at, is_next and words.continues(at)):
                has_particle = at - 1 in self._owners and words.written[at - 1] in PARTICLES
                is_joined = bool(runs) and self._joins(runs[-1], at)
                runs.append((runs.pop()[0] if is_joined else at - has_particle, at + 1))
        return runs

    def _without_roles(self, run: Run) -> Run:
        """Trims job titles: "Arizona Governor" becomes "Arizona".

        If the run starts in a recognised entity, a leading title is kept. A trailing title is then
        kept too, unless that entity is a GPE or a NORP.
        """
        first, stop = run
        owner = self._owners.get(first)
        while owner is None and first + 1 < stop and self._is_a_role(first):
            first += 1
        may_end_in_one = owner is not None and owner.label not in ("GPE", "NORP")
        while not may_end_in_one and first + 1 < stop and self._is_a_role(stop - 1):
            stop -= 1
        return first, stop

    def _end(self, entity: Entity | None) -> int:
        return self._run(entity[2:])[1] if entity else 0

    def _is_a_role(self, at: int) -> bool:
        return self._words.keys[at] in lexicon.WHO_SOMEONE_IS

    def _run(self, span: Span) -> Run:
        return bisect_right(self._ends, span[0]), bisect_left(self._starts, span[1])

    def _joins(self, name: Run, at: int) -> bool:
        """Says whether the word `at` extends the previous name, across any words between."""
        words, (start, end) = self._words, name
        if at - end > 2:
            return False
        owner, between = self._owners.get(at), words.keys[end:at]
        label = owner and owner.label
        for place in range(end, at + 1):
            gap = words.gap(place)
            if place in self._layout.breaks or not (words.continues(place) or gap == "."):
                return False
            # Join across quotes or other marks only inside a recognised entity.
            if owner is None and gap.strip(" .-"):
                return False
            # Do not join across "/", a dash or a person's possessive "'s", which lies in the gap.
            if "/" in gap or "–" in gap or (label == "PERSON" and "s" in gap):
                return False
        is_a_person = is_given_name(words.keys[end - 1]) and words.gap(at) == " "
        # The recogniser put an entity boundary between the name and this word. Join them anyway if
        # they are a given name and a surname, or if the word ends a club's name ("Leeds United").
        # Also join them if they total at most four words, and the source has the joined name.
        if owner != (last := self._owners.get(end - 1)):
            is_half = is_a_person and end - start == 1 and label in ("PERSON", None)
            if between or is_half or (owner is None and words.keys[at] in lexicon.CLUBS):
                return not between
            is_short = None in (owner, last) and at - start < 4 and not self._is_a_role(end - 1)
            return is_short and self._reasons.is_in_the_source(
                (start, max(at + 1, self._end(owner)))
            )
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
        owner = self._owners.get(stop - 1) or self._owners.get(first)
        label = self._label(run, owner.label) if owner else MISSED
        # If the recogniser's span has the same words, use that span, which may add "the" or "'s".
        if owner and _is_tidy(owner):
            has_article = first > 0 and words.keys[first - 1] == "the"
            if self._run(owner[2:]) in (run, (first - has_article, stop)):
                return owner._replace(label=label)
        start, end = words.span((first, stop))
        end += "." in words.written[stop - 1] and words.text.startswith(".", end)
        end += 2 * (not owner and words.text.startswith(("'s", "’s"), end))  # As in "Parkinson's".
        return Entity(words.text[start:end], label, start, end)

    def _label(self, run: Run, given: str) -> str:
        """Corrects a type, since matching depends on it: "Dr Lee" is a PERSON."""
        words, first = self._words, run[0]
        keys = words.keys[first : run[1]]
        if keys[0] in _SURE_TITLES:
            return given if all(map(is_ordinary, keys)) or keys[-1] in lexicon.KINDS else "PERSON"
        has_article = first and words.gap(first) == " " and words.keys[first - 1] in _BEFORE_A_GROUP
        if given == "PERSON" and has_article:
            return "NORP" if keys[-1].endswith("s") else "ORG"
        return given


def _is_tidy(entity: Entity) -> bool:
    """Says whether an entity has no stray punctuation at either end."""
    text = entity.text.removesuffix(".")
    return text[:1].isalnum() and (text[-1].isalnum() or text[-1] in "'’")
