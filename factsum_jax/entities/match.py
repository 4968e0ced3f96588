"""What a matcher says about one entity and one text."""

from collections.abc import Callable
from typing import NamedTuple

from factsum_jax.corpus.spans import Span

EVIDENCE = 10  # The most spans that are kept only to be shown.


class Match(NamedTuple):
    fragments: tuple[str, ...] = ()  # The parts of the entity that the text holds.
    spans: tuple[Span, ...] = ()  # Where it holds them. Unless `whole`, only the first places.
    missing: str = ""  # Of an unsupported entity, the part that the text lacks.
    whole: bool = False  # Whether the spans are mentions of the entity, and not just substrings.

    @property
    def supported(self) -> bool:
        return bool(self.fragments)


# From an entity, a text and the entity's type.
Matcher = Callable[[str, str, str | None], Match]
