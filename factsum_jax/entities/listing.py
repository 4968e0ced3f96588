"""Makes the list that `strict` works on, from the recognisers' entities and the rules' figures."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.figures.matcher import Stated, stated_figures
from factsum_jax.entities.names.correct import Correction
from factsum_jax.entities.names.lines import by_line
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.recognisers.recogniser import Findings, Recogniser, merged
from factsum_jax.entities.strict.words import read
from factsum_jax.entities.types import FIGURES, MISSED, NAMES, OTHERS, stock_label

_NEVER_NAMES = ("MONEY", "PERCENT", "QUANTITY", "TIME")


class Listing(NamedTuple):
    """Holds one summary's entities, in order."""

    recognised: list[Entity]  # These are of the chosen types, just as the recognisers gave them.
    corrected: list[Stated]  # These are of the chosen types too. A name has no `needs`.
    figures: list[Stated]  # These are all the figures, whichever types are chosen.


def list_entities(
    text: str, found: Findings, recogniser: Recogniser, ignored: Sequence[Span]
) -> Listing:
    """Lists a summary's entities. A team's own finders are trusted, and stock ones corrected."""
    figures = stated_figures(text, recogniser.lang)
    wanted = recogniser.stock_types
    stock = [part for entity in found.stock for part in by_line(entity, text)]
    own = [part for entity in found.own for part in by_line(entity, text)]
    # A pipeline of the user's may have types of its own too.
    own += [e for e in stock if e.label in wanted and stock_label(e.label) not in _CORRECTED]
    names = [entity for entity in stock if stock_label(entity.label) in NAMES]
    names += [entity for entity in stock if entity.label in OTHERS and entity.label in wanted]
    if recogniser.finds_names and recogniser.lang == "en" and not text.islower():
        in_names = _offsets(names)
        sure = [f.entity[2:] for f in figures if not _may_be_in_a_name(f.entity, in_names, text)]
        names = Correction(read(text), sure).names(sorted(names, key=_start), others=own)
    else:
        names = list(_outside(names, [f.entity for f in figures if f.entity.label in _NEVER_NAMES]))
    in_names = _offsets(names)
    figures = [f for f in figures if in_names.isdisjoint(range(*f.entity[2:]))]

    needs = {figure.entity: figure.needs for figure in figures}
    chosen = [name for name in names if name.label in wanted or _is_chosen_miss(name, recogniser)]
    chosen += [entity for entity in needs if entity.label in recogniser.figure_types]
    corrected = merged([own, chosen]) if own else sorted(chosen, key=_start)
    skipped = {offset for span in ignored for offset in range(*span)}
    return Listing(
        found.chosen,
        [Stated(e, needs.get(e, ())) for e in corrected if not _is_ignored(e, skipped)],
        [figure for figure in figures if not _is_ignored(figure.entity, skipped)],
    )


_CORRECTED = frozenset({*NAMES, *FIGURES, *OTHERS})


def _start(entity: Entity) -> int:
    return entity.start


def _offsets(entities: Iterable[Entity]) -> set[int]:
    return {offset for entity in entities for offset in range(entity.start, entity.end)}


def _outside(names: Iterable[Entity], figures: Iterable[Entity]) -> Iterator[Entity]:
    taken = _offsets(figures)
    return (name for name in names if not taken.issuperset(range(name.start, name.end)))


def _may_be_in_a_name(figure: Entity, in_names: set[int], text: str) -> bool:
    """Says whether a figure may be a word of a name, as in "Channel 4" and "Theresa May"."""
    if figure.label in _NEVER_NAMES or not figure.text.isalnum():
        return False
    if figure.text.isdigit():
        return {figure.start - 2, figure.start} <= in_names
    if not figure.text.istitle() or (figure.label == "DATE" and not figure.text.isalpha()):
        return figure.label == "ORDINAL" and {figure.start, figure.end + 1} <= in_names
    is_joined = (figure.start - 1 in in_names and text[figure.start - 2].isalpha()) or (
        figure.end in in_names and text[figure.end] == " "
    )
    return figure.label != "DATE" or (figure.start in in_names and is_joined)


def _is_chosen_miss(name: Entity, recogniser: Recogniser) -> bool:
    return name.label == MISSED and recogniser.wants_all_names


def _is_ignored(entity: Entity, skipped: set[int]) -> bool:
    """Says whether the terms to ignore cover all of an entity but an article or a possessive."""
    if not skipped:
        return False
    rest = "".join(" " if at in skipped else c for at, c in enumerate(entity.text, entity.start))
    words = "".join(c if c.isalnum() else " " for c in rest.lower()).split()
    return rest != entity.text and set(words) <= {"the", "s"}
