"""Corrects the names of an English summary that has no capitals, where most spans are mistakes."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from factsum_jax.entities.dictionary import is_ordinary, is_proper
from factsum_jax.entities.names.pieces import Cutter
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.strict import places
from factsum_jax.entities.strict.lexicon import LEGAL_FORMS

_LONGEST_SHORTHAND = 4  # Letters, as in "gaap".


def names_in_lower_case(recognised: Iterable[Entity], cutter: Cutter) -> Iterator[Entity]:
    """Cuts spans at figures and dashes, and keeps each part that has a name in it."""
    words = cutter.words
    for entity in recognised:
        first, stop = cutter.run(entity[2:])
        end = next((at for at in range(first + 1, stop) if " - " in words.gap(at)), stop)
        for is_taken, group in groupby(range(first, end), cutter.taken.__contains__):
            own = list(group)
            if not is_taken and _has_a_name(words.keys[own[0] : own[-1] + 1]):
                yield cutter.entity((own[0], own[-1] + 1), entity.label)


def _has_a_name(keys: list[str]) -> bool:
    unusual = (key for key in keys if key.isalpha() and not is_ordinary(key))
    return (
        any(is_proper(key) or len(key) > _LONGEST_SHORTHAND for key in unusual)
        or places.is_country(tuple(keys[keys[0] == "the" :]))
        or (len(keys) > 1 and (keys[-1] in LEGAL_FORMS or all(map(is_proper, keys))))
    )
