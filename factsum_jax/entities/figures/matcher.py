"""Finds a summary's figures, and says whether a text supports each."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from operator import itemgetter
from typing import NamedTuple

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.figures.context import facts_of
from factsum_jax.entities.figures.figure import (
    ABOVE,
    BARE,
    BELOW,
    COUNT,
    MAYBE_A_YEAR,
    UNIT_UNSAID,
    Claim,
    Figure,
    Need,
    Value,
)
from factsum_jax.entities.figures.language import language
from factsum_jax.entities.figures.reader import read_figures
from factsum_jax.entities.figures.readers.numerals import Text
from factsum_jax.entities.figures.surroundings import Surroundings
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.text_cache import per_text

# The most source facts that are tried for one claim. A large table may have thousands of values in
# the claim's interval.
_MOST_PLACES = 100


class Stated(NamedTuple):
    """Holds a summary's entity and, for a figure, what a source must give to support it."""

    entity: Entity
    needs: Sequence[Need]


def stated_figures(summary: str, lang: str, with_idioms: bool = False) -> list[Stated]:
    """Lists a summary's figures. `with_idioms` counts words such as "one" and "both" too."""
    text, found = Text(summary, language(lang)), []
    around = Surroundings(text, figures := read_figures(text))
    for figure in figures:
        if figure.is_stated or with_idioms:
            start, end = text.span(figure.first, figure.stop)
            entity = Entity(summary[start:end], figure.label, start, end)
            found.append(Stated(entity, _needs(figure, around)))
    return found


def _needs(figure: Figure, around: Surroundings) -> list[Need]:
    opposites = around.opposites(figure)
    counts_things = figure.label == "CARDINAL" and around.counts_things(figure.stop)

    def in_context(claim: Claim) -> Claim:
        needs_topic = claim.kind == UNIT_UNSAID or (
            claim.kind == COUNT and counts_things and claim.high < 1000
        )
        stems = around.topic(figure.first, figure.stop) if needs_topic else None
        return Claim(*claim[:3], stems, opposites)

    return [list(map(in_context, need)) for need in figure.meaning.needs()]


def evidence(needs: Sequence[Need], source: str, lang: str) -> list[Span]:
    """Lists the places that support a figure, in order. It is empty if any part has none."""
    return _reader(lang)(source).supporting(needs)


class Facts:
    """Indexes all that a text's figures say, by kind and value."""

    def __init__(self, source: str, lang: str) -> None:
        self._text = text = Text(source, language(lang))
        self._around = Surroundings(text, figures := read_figures(text))
        self._by_kind: dict[str, list[tuple[Value, int, int]]] = defaultdict(list)
        for (kind, value), first, stop in facts_of(text, figures):
            self._by_kind[kind].append((value, first, stop))
            if kind in (BARE, MAYBE_A_YEAR, ABOVE, BELOW):
                self._by_kind[UNIT_UNSAID].append((value, first, stop))
        for facts in self._by_kind.values():
            facts.sort()

    def supporting(self, needs: Sequence[Need]) -> list[Span]:
        by_part = [{span for claim in need for span in self._places(claim)} for need in needs]
        # A place that gives the whole figure is better evidence than places that each give a part.
        return sorted(set.intersection(*by_part) or set.union(*by_part)) if all(by_part) else []

    def _places(self, claim: Claim) -> Iterator[Span]:
        facts = self._by_kind.get(claim.kind, [])
        low = bisect_left(facts, claim.low, key=itemgetter(0))
        high = bisect_right(facts, claim.high, low, key=itemgetter(0))
        for value, first, stop in facts[low : min(high, low + _MOST_PLACES)]:
            if not self._opposes(claim, value, first, stop) and self._fits(claim, first, stop):
                yield self._text.span(first, stop)

    def _opposes(self, claim: Claim, value: Value, first: int, stop: int) -> bool:
        opposed = claim.opposites and claim.opposites & self._around.directions(first, stop)
        # Ignore a clash of "over" with "under" if the source's value is strictly inside the claim's
        # interval: "nearly 250" supports "over 200", but "nearly 200" does not.
        return bool(opposed - {"over", "under"} if claim.low < value < claim.high else opposed)

    def _fits(self, claim: Claim, first: int, stop: int) -> bool:
        """Says whether a fact fits the claim's topic: 342 families are not 342 jobs."""
        if claim.topic is None or (claim.kind == COUNT and not self._around.counts_things(stop)):
            return True
        return not claim.topic.isdisjoint(self._around.topic(first, stop))


@cache
def _reader(lang: str) -> Callable[[str], Facts]:
    return per_text(lambda source: Facts(source, lang))
