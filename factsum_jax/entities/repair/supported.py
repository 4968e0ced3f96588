"""Removes from a summary all that its source does not support, for the guard and `repair`."""

from functools import partial

from factsum_jax.entities.checker import STRICT, EntityChecker
from factsum_jax.entities.filtering import filter_until_passing, read_references
from factsum_jax.entities.repair.references import repair_references


def supported_text(summary: str, source: str, checker: EntityChecker, figures: bool = True) -> str:
    """Edits out each unsupported entity, or else drops its sentence, until the text passes.

    Returns "" if nothing is left, or the rest cannot be judged. With `figures`, every figure is
    checked as well as the chosen types.
    """
    read = partial(read_references, checker=checker, matcher=STRICT, rule="split", figures=figures)
    references = read([summary], [source])
    (repair,) = repair_references(references, [source], checker.recogniser)
    if repair.changes:
        references = read([repair.text], [source])
    return filter_until_passing(references, [source], read)[0].text
