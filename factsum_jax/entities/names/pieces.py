"""Cuts a run of a summary's words into the names that it holds."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.dictionary import is_ordinary
from factsum_jax.entities.names.evidence import Evidence
from factsum_jax.entities.names.layout import Capital, Layout
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.strict import places
from factsum_jax.entities.strict.lexicon import AFTER_A_PERSON, PARTICLES, ROLES, TITLES, word_set
from factsum_jax.entities.strict.words import Run, WordIndex

_LINKS = word_set("of the and for on upon in") | PARTICLES  # These may be inside a body's name.


class Cutter:
    """Holds one English summary's words, and which of them already belong to something."""

    def __init__(self, words: WordIndex) -> None:
        self.words, self._layout = words, Layout(words)
        self._evidence = Evidence(self._layout)
        spans = [words.span((at, at + 1)) for at in range(len(words))]
        self._starts, self._ends = [start for start, _ in spans], [end for _, end in spans]
        self.taken: set[int] = set()

    def take(self, spans: Iterable[Span]) -> None:
        self.taken.update(at for span in spans for at in range(*self.run(span)))

    def run(self, span: Span) -> Run:
        return bisect_right(self._ends, span[0]), bisect_left(self._starts, span[1])

    def entity(self, run: Run, label: str) -> Entity:
        start, end = self.words.span(run)
        end += "." in self.words.written[run[1] - 1] and self.words.text.startswith(".", end)
        return Entity(self.words.text[start:end], label, start, end)

    def has_capital(self, at: int) -> bool:
        return self._layout.capitals[at] is not Capital.NONE

    def is_a_role(self, at: int) -> bool:
        key = self.words.keys[at]
        return key in TITLES or key in ROLES or key in AFTER_A_PERSON

    def is_numbered(self, at: int) -> bool:
        """Says whether a word is a number that may end a name, as in "Channel 4"."""
        is_free = at not in self.taken and self.words.gap(at) in (" ", "-")
        return is_free and self.words.written[at].isdigit()

    def pieces(self, run: Run, label: str | None) -> list[Run]:
        """`label` is the type that the recogniser gave these words, if it gave one."""
        (first, stop), found = run, list[Run]()
        for at in range(first, stop):
            if self._is_name(at, stop, label):
                if found and self._joins(found[-1], at, label):
                    found[-1] = found[-1][0], at + 1
                else:
                    has_particle = at > first and self.words.written[at - 1] in PARTICLES
                    found.append((at - has_particle, at + 1))
            elif found and found[-1][1] == at and label != "GPE" and self.is_numbered(at):
                found[-1] = found[-1][0], at + 1
        return found

    def _is_name(self, at: int, stop: int, label: str | None) -> bool:
        if at in self.taken or not self.has_capital(at):
            return False
        goes_on = at + 1 < stop and self.words.continues(at + 1) and at + 1 not in self.taken
        is_alone = not goes_on or not self.has_capital(at + 1)
        if is_alone and goes_on and label not in ("PERSON", None):  # As in "Bank of Kelby".
            is_alone = self.words.keys[at + 1] not in ("of", "for")
        return self._evidence.is_name(at, label, is_alone)

    def _joins(self, name: Run, at: int, label: str | None) -> bool:
        """Says whether the word `at` goes on with the name before it, over any words between."""
        words, (start, end) = self.words, name
        between, may_be_a_person = words.keys[end:at], label in ("PERSON", None)
        for place in range(end, at + 1):
            gap = words.gap(place)
            if place in self._layout.breaks or not (words.continues(place) or gap == "."):
                return False
            if label is None and gap.strip(" .-"):  # Only the recogniser vouches for quotes inside.
                return False
            if "/" in gap or "–" in gap or (may_be_a_person and "s" in gap):  # That is "'s".
                return False
        if self._layout.capitals[at] is Capital.HEADING and label not in ("PERSON", "GPE"):
            return not between and places.is_known(tuple(words.keys[start : at + 1]))
        if not between:  # "Kenya-Peru" is two names.
            return words.gap(at) != "-" or not (label is None or self._are_places(at))
        if may_be_a_person:
            return all(key in PARTICLES for key in between)
        if words.written[end:at] == ["&"]:
            return True
        # "Mary for Paul" is two names, and "Bank of Kelby" is one.
        has_noun = is_ordinary(words.keys[end - 1]) or is_ordinary(words.keys[at])
        is_linked = len(between) <= 2 and _LINKS.issuperset(between)
        return is_linked and (has_noun or between[0] not in ("and", "for", "in", "on"))

    def _are_places(self, at: int) -> bool:
        keys = self.words.keys[at - 1 : at + 1]
        return all(places.is_known((key,)) for key in keys) and not places.is_known(tuple(keys))
