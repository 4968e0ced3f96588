"""Cuts a summary into the sentences that the filter keeps or drops."""

import re
from collections.abc import Sequence

from factsum_jax.corpus.recipe import SentenceRule
from factsum_jax.corpus.spans import Span, spans_between
from factsum_jax.entities.recognisers.finder import Entity

_LINE_END = re.compile(r"[\r\n]\s*")
_FREE_STOP = re.compile(r" \.(?: (?:''|[”’)]))*\s+")  # With any tokenised closing marks.
_STOP = re.compile(r"""[.!?…](?:['"”’)\]]| ''| [”’)])*\s+(?=([\W_]{0,4}))""")


def sentence_spans(
    summary: str, rule: SentenceRule, entities: Sequence[Entity], splitter_starts: Sequence[int]
) -> list[Span]:
    """Returns spans that cover the summary, each with the white space that follows it.

    "split" cuts at a line end, a free-standing " .", or the splitter's boundary outside an entity.
    """
    starts = set()
    if rule != "whole":
        starts |= {end.end() for end in _LINE_END.finditer(summary)}
    if rule == "split":
        starts |= {end.end() for end in _FREE_STOP.finditer(summary)}
        starts |= _after_stops(summary, set(splitter_starts)) - {
            offset for entity in entities for offset in range(entity.start + 1, entity.end)
        }
    return spans_between(summary, starts)


def _after_stops(summary: str, splitter_starts: set[int]) -> set[int]:
    """Keeps the splitter's boundaries that follow a full stop, and moves them past its space.

    Splitters also cut in the middle of a headline, and take opening quotes for closing ones.
    """
    return {
        stop.end()
        for stop in _STOP.finditer(summary)
        if not splitter_starts.isdisjoint(range(stop.start() + 1, stop.end(1) + 1))
    }
