"""Finds a summary's figures, and says whether a text supports each."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from operator import itemgetter
from typing import NamedTuple

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.figures.context import facts_from_context
from factsum_jax.entities.figures.figure import Claim, Need, Value
from factsum_jax.entities.figures.language import language
from factsum_jax.entities.figures.numerals import Text
from factsum_jax.entities.figures.reader import read_figures
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.text_cache import per_text

_MOST_PLACES = 100  # For one claim. A table of numbers could have any number that round to it.


class Stated(NamedTuple):
    """Holds an entity of a summary. A figure comes with what a source must give to support it."""

    entity: Entity
    needs: Sequence[Need]


def stated_figures(summary: str, lang: str, with_idioms: bool = False) -> list[Stated]:
    """Lists a summary's figures. `with_idioms` counts words such as "one" and "both" too."""
    text, found = Text(summary, language(lang)), []
    for figure in read_figures(text):
        if figure.is_stated or with_idioms:
            start, end = text.span(figure.first, figure.stop)
            entity = Entity(summary[start:end], figure.label, start, end)
            found.append(Stated(entity, figure.meaning.needs()))
    return found


def evidence(needs: Sequence[Need], source: str, lang: str) -> list[Span]:
    """Lists the places that support a figure, in order. It is empty if any part has none."""
    return _reader(lang)(source).supporting(needs)


class Facts:
    """Indexes all that a text's figures say, by kind and value."""

    def __init__(self, source: str, lang: str) -> None:
        text = Text(source, language(lang))
        figures = read_figures(text)
        self._by_kind: dict[str, list[tuple[Value, Span]]] = defaultdict(list)
        for figure in figures:
            span = text.span(figure.first, figure.stop)
            for kind, value in figure.meaning.facts():
                self._by_kind[kind].append((value, span))
        for (kind, value), first, stop in facts_from_context(text, figures):
            self._by_kind[kind].append((value, text.span(first, stop)))
        for facts in self._by_kind.values():
            facts.sort()

    def supporting(self, needs: Sequence[Need]) -> list[Span]:
        by_part = [{span for claim in need for span in self._places(claim)} for need in needs]
        # A place that gives the whole figure is better evidence than places that each give a part.
        return sorted(set.intersection(*by_part) or set.union(*by_part)) if all(by_part) else []

    def _places(self, claim: Claim) -> list[Span]:
        facts = self._by_kind.get(claim.kind, [])
        first = bisect_left(facts, claim.low, key=itemgetter(0))
        stop = bisect_right(facts, claim.high, first, key=itemgetter(0))
        return [span for _, span in facts[first : min(stop, first + _MOST_PLACES)]]


@cache
def _reader(lang: str) -> Callable[[str], Facts]:
    return per_text(lambda source: Facts(source, lang))
