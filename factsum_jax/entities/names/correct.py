"""Corrects a recogniser's names: mends its spans, adds what it missed, and drops mere words."""

from collections.abc import Iterable, Sequence

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.names.lower_case import names_in_lower_case
from factsum_jax.entities.names.missed import missed_names
from factsum_jax.entities.names.pieces import Cutter
from factsum_jax.entities.names.repair import repaired
from factsum_jax.entities.names.weak import without_weak_names
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.strict.words import read


def corrected_names(text: str, recognised: Sequence[Entity], taken: Iterable[Span]) -> list[Entity]:
    """Lists an English summary's names in order. None is in a span that is `taken`."""
    cutter = Cutter(read(text))
    cutter.take(taken)
    if text.islower():
        return list(names_in_lower_case(recognised, cutter))
    names = [name for entity in recognised for name in repaired(entity, cutter)]
    cutter.take(name[2:] for name in names)
    names += missed_names(cutter)
    return without_weak_names(sorted(names, key=lambda name: name.start), text)
