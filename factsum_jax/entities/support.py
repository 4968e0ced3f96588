"""An entity of a summary, with what a text holds of it."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.bio import mentions
from factsum_jax.entities.finder import Entity
from factsum_jax.entities.match import Match, Matcher
from factsum_jax.entities.stop_words import is_stop_word

_CORE = re.compile(r"[^\W_](?:.*[^\W_])?")  # A word without the punctuation around it.


class Verdict(NamedTuple):
    entity: Entity
    match: Match

    @property
    def names(self) -> list[str]:
        """The fragments worth tagging or listing: not those of only stop words and punctuation."""
        fragments = dict.fromkeys(self.match.fragments)
        return [f for f in fragments if self.match.whole or any(map(_has_content, f.split()))]

    def mentions(self, text: str) -> Iterator[Span]:
        """Yields the places, in order, where the text that was judged names the entity."""
        return iter(self.match.spans) if self.match.whole else mentions(self.names, text)


def judge(entities: Iterable[Entity], text: str, matcher: Matcher) -> list[Verdict]:
    match = cache(lambda name, label: matcher(name, text, label))  # Names repeat.
    return [Verdict(entity, match(entity.text, entity.label)) for entity in entities]


def count_supported(verdicts: Iterable[Verdict]) -> int:
    return sum(verdict.match.supported for verdict in verdicts)


def _has_content(word: str) -> bool:
    core = _CORE.search(word)
    return core is not None and not is_stop_word(word) and not is_stop_word(core[0])
