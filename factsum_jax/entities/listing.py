"""Builds a summary's entity list for `strict`, from recognised entities and parsed figures."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.figures.matcher import Stated, stated_figures
from factsum_jax.entities.names.spans import names_of
from factsum_jax.entities.reading.edits import PlainText
from factsum_jax.entities.recognisers.finder import Entity, offsets
from factsum_jax.entities.recognisers.recogniser import Findings, Recogniser, merged
from factsum_jax.entities.types import MISSED, NAMES, OTHERS, is_custom, stock_label

_NEVER_NAMES = ("MONEY", "PERCENT", "QUANTITY", "TIME")
_WORDS_OF_A_LINE = re.compile(r"[^\W_](?:[^\t\r\n\u2028\u2029]*[^\W_])?")


class Listing(NamedTuple):
    summary: str
    reading: PlainText  # The offsets of `corrected` and `figures` refer to this.
    recognised: list[Entity]  # Entities of the chosen types, as the recognisers returned them.
    corrected: list[Stated]  # Entities of the chosen types, from `list_entities`.
    figures: list[Stated]  # All the figures, whichever types are chosen.


def list_entities(
    text: str, source: str, found: Findings, recogniser: Recogniser, ignored: Sequence[Span]
) -> tuple[list[Stated], list[Stated]]:
    """Lists a summary's entities of the chosen types, and all its figures.

    Custom finders' entities are not corrected. In English, `names_of` finds names by their
    capitals, and spaCy mainly gives boundaries and types. In other languages, spaCy's names are
    used directly.
    """
    wanted, figures = recogniser.spacy_types, stated_figures(text, recogniser.lang)
    spacy, custom = (
        [part for e in es for part in _by_line(e, text)] for es in (found.spacy, found.custom)
    )
    # Treat a spaCy entity with a non-standard label, such as DRUG, as custom.
    custom += [e for e in spacy if e.label in wanted and is_custom(stock_label(e.label))]
    names = [e for e in spacy if stock_label(e.label) in NAMES or e.label in wanted & {*OTHERS}]
    if recogniser.corrects_names:
        in_names = offsets(names)
        sure = [entity for entity, _ in figures if not _may_be_in_a_name(entity, in_names, text)]
        names = names_of(text, source, names, (entity[2:] for entity in sure + custom))
    else:
        in_amounts = offsets(entity for entity, _ in figures if entity.label in _NEVER_NAMES)
        names = [name for name in names if not in_amounts.issuperset(range(name.start, name.end))]
    in_names = offsets(names)
    needs = {e: need for e, need in figures if in_names.isdisjoint(range(e.start, e.end))}

    wanted = wanted | {MISSED} if recogniser.wants_all_names else wanted
    listed = [name for name in names if name.label in wanted]
    listed += [entity for entity in needs if entity.label in recogniser.figure_types]
    skipped = {offset for span in ignored for offset in range(*span)}
    listed = merged([custom, listed])
    return (
        [Stated(e, needs.get(e, ())) for e in listed if not _is_ignored(e, skipped)],
        [Stated(e, need) for e, need in needs.items() if not _is_ignored(e, skipped)],
    )


def _by_line(entity: Entity, text: str) -> Iterator[Entity]:
    """Cuts an entity at any line end in it, since no name spans two lines or two cells."""
    if set("\t\n\r\u2028\u2029").isdisjoint(text[entity.start : entity.end]):
        yield entity
        return
    for part in _WORDS_OF_A_LINE.finditer(text, entity.start, entity.end):
        yield Entity(part[0], entity.label, *part.span())


def _may_be_in_a_name(figure: Entity, in_names: set[int], text: str) -> bool:
    """Says whether a one-word figure may be part of a name, so that `names_of` should decide."""
    word, label, start, end = figure
    if label in _NEVER_NAMES or not word.isalnum():
        return False
    if word.isdigit():  # As in "Channel 4".
        return {start - 2, start} <= in_names and text[start - 2].isalpha()
    if label != "DATE":  # As in "Final Four" and "14th Amendment".
        return word.istitle() or (label == "ORDINAL" and {start, end + 1} <= in_names)
    follows = start - 1 in in_names and text[start - 2].isalpha()
    is_joined = follows or (end in in_names and text[end] == " ")  # As in "Sunday Times".
    return word.isalpha() and start in in_names and is_joined


def _is_ignored(entity: Entity, skipped: set[int]) -> bool:
    """Says whether ignored terms cover the whole entity, apart from "the" and "'s"."""
    if not skipped:
        return False
    rest = "".join(" " if at in skipped else c for at, c in enumerate(entity.text, entity.start))
    words = "".join(c if c.isalnum() or c in "$£€%" else " " for c in rest.lower()).split()
    return rest != entity.text and set(words) <= {"the", "s"}
