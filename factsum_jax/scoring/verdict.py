"""Gives the one verdict on a summary. `check`, `score` and a sweep all take it from here."""

from collections.abc import Sequence
from typing import NamedTuple

from factsum_jax.entities.checker import EntityChecker, with_figures
from factsum_jax.entities.doubts import Doubt, why_unchecked
from factsum_jax.entities.listing import Listing
from factsum_jax.entities.reading.written import Written
from factsum_jax.entities.support import Verdict
from factsum_jax.entities.types import FIGURES


class SummaryVerdict(NamedTuple):
    """Holds the verdicts that decide whether a summary passes."""

    chosen: list[Verdict]  # On the entities of the chosen types, by `strict`.
    figures: list[Verdict]  # On all the figures.
    counts_figures: bool  # They do, unless the user has chosen the types.
    doubt: Doubt | None
    unchecked: str = ""  # This is one of `stops.UNCHECKED`, if any applies.

    @property
    def verdicts(self) -> list[Verdict]:
        return self.beside_figures(self.chosen)

    def beside_figures(self, verdicts: Sequence[Verdict]) -> list[Verdict]:
        return with_figures(verdicts, self.figures if self.counts_figures else [])

    @property
    def stops(self) -> list[str]:
        """Lists what keeps the summary from passing. It passes if there is nothing."""
        if self.unchecked:
            return [self.unchecked]
        are_figures = {e.label in FIGURES for e, match in self.verdicts if not match.supported}
        return ["names"] * (False in are_figures) + ["figures"] * (True in are_figures)


def outcome_of(
    written: Written, listing: Listing, document: str, checker: EntityChecker, counts_figures: bool
) -> SummaryVerdict:
    chosen = checker.verdicts(listing, document)
    figures = checker.figure_verdicts(listing, document)
    names_something = bool(chosen or figures)
    unchecked, doubt = why_unchecked(written, document, checker, names_something, counts_figures)
    return SummaryVerdict(chosen, figures, counts_figures, doubt, unchecked)
