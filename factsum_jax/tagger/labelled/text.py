"""A `LabelledText` is a text with its entities, whatever file it came from."""

from collections.abc import Sequence
from typing import NamedTuple

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.recognisers.finder import Entity


class LabelledText(NamedTuple):
    text: str
    entities: Sequence[Entity]
    place: str  # The file and row, for messages.
    tokens: Sequence[Span] = ()  # If the file is tokenised.
