"""Defines a matcher, which decides whether a text supports an entity, and what it returns."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.spans import Span
from factsum_jax.entities.bio import mentions
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.settings.registry import MATCHERS

_CORE = re.compile(r"[^\W_](?:.*[^\W_])?")  # A word without the punctuation around it.
EVIDENCE = 10  # The most spans of evidence that are kept for display.


class Match(NamedTuple):
    fragments: tuple[str, ...] = ()  # The parts of the entity that the text has.
    spans: tuple[Span, ...] = ()  # Where the text has them. This may stop at the first few places.
    missing: str = ""  # The part of an unsupported entity that the text lacks.
    # True if the spans are whole-word mentions. If False, a span may lie inside a longer word.
    whole: bool = False

    @property
    def supported(self) -> bool:
        return bool(self.fragments)


Matcher = Callable[[str, str, str | None], Match]  # Takes the entity, a text and the entity's type.


class Verdict(NamedTuple):
    entity: Entity
    match: Match

    @property
    def names(self) -> list[str]:
        """Lists the matched fragments, leaving out any that are only stop words or punctuation."""
        fragments = dict.fromkeys(self.match.fragments)
        return [f for f in fragments if self.match.whole or any(map(_has_content, f.split()))]

    def moved(self, by: int) -> "Verdict":
        entity = self.entity
        return Verdict(entity._replace(start=entity.start + by, end=entity.end + by), self.match)

    def mentions(self, text: str) -> Iterator[Span]:
        return iter(self.match.spans) if self.match.whole else mentions(self.names, text)


def match_entities(entities: Sequence[Entity], text: str, matcher: Matcher) -> list[Verdict]:
    names = dict.fromkeys(entity[:2] for entity in entities)
    matches = {(name, label): matcher(name, text, label) for name, label in names}
    return [Verdict(entity, matches[entity[:2]]) for entity in entities]


def count_supported(verdicts: Iterable[Verdict]) -> int:
    return sum(verdict.match.supported for verdict in verdicts)


def _has_content(word: str) -> bool:
    core = _CORE.search(word)
    return core is not None and not is_stop_word(word) and not is_stop_word(core[0])


def load_matcher(name: str) -> Matcher:
    if name not in MATCHERS:
        raise InputError(f"There is no matcher {name!r}. Choose one of: {', '.join(MATCHERS)}.")
    return MATCHERS[name]
