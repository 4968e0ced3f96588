"""Cuts an entity at any line end in it, since no name spans two lines."""

import re
from collections.abc import Iterator

from factsum_jax.entities.recognisers.finder import Entity

_WORDS_OF_A_LINE = re.compile(r"[^\W_](?:[^\r\n\u2028\u2029]*[^\W_])?")


def by_line(entity: Entity, text: str) -> Iterator[Entity]:
    if not set("\n\r\u2028\u2029") & set(text[entity.start : entity.end]):
        yield entity
        return
    for part in _WORDS_OF_A_LINE.finditer(text, entity.start, entity.end):
        yield Entity(part[0], entity.label, *part.span())
