"""Combines the verdicts on a summary's names and figures into one verdict on the summary."""

from collections.abc import Sequence
from typing import NamedTuple

from factsum_jax.entities.checker import EntityChecker
from factsum_jax.entities.doubts import UNRELATED, Doubt, doubt_about, is_unrelated
from factsum_jax.entities.listing import Listing
from factsum_jax.entities.reading.forms import SummaryForms
from factsum_jax.entities.recognisers.finder import offsets
from factsum_jax.entities.support import Verdict
from factsum_jax.entities.types import FIGURES


class SummaryVerdict(NamedTuple):
    """Holds the verdicts on a summary's entities, with offsets in `SummaryForms.checked`."""

    chosen: list[Verdict]  # One for each entity of the chosen `types`, which by default are names.
    figures: list[Verdict]  # One for each figure, whichever types are chosen.
    counts_figures: bool  # If False, only the figures that are in `chosen` can fail the summary.
    doubt: Doubt | None  # Why the summary cannot be judged, such as that it is in another language.
    unchecked: str = ""  # "empty", "failed", "cut_off" or "not_judged", if it was not checked.

    @property
    def entities(self) -> list[Verdict]:
        """Lists the verdicts that decide whether the summary passes, in text order."""
        return self.counted(self.chosen)

    @property
    def names_and_figures(self) -> list[Verdict]:
        """Lists `chosen` and every figure, regardless of `counts_figures`."""
        return self._replace(counts_figures=True).entities

    def counted(self, names: Sequence[Verdict]) -> list[Verdict]:
        """Returns `names` plus, if `counts_figures`, the figures that overlap none of them."""
        if not (self.counts_figures and self.figures):
            return list(names)
        taken = offsets(entity for entity, _ in names)
        added = [v for v in self.figures if taken.isdisjoint(range(v.entity.start, v.entity.end))]
        return sorted([*names, *added], key=lambda verdict: verdict.entity.start)

    @property
    def stops(self) -> list[str]:
        """Lists the reasons why the summary does not pass. It passes if there are none."""
        if self.unchecked:
            return [self.unchecked]
        are_figures = {e.label in FIGURES for e, match in self.entities if not match.supported}
        return ["names"] * (False in are_figures) + ["figures"] * (True in are_figures)


def check_summaries(
    checker: EntityChecker,
    summaries: Sequence[SummaryForms],
    documents: Sequence[str],
    counts_figures: bool,
) -> list[SummaryVerdict]:
    texts, readings = [s.checked for s in summaries], [s.reading for s in summaries]
    rows = zip(summaries, checker.listings(texts, documents, readings), documents, strict=True)
    return [summary_verdict(checker, *row, counts_figures) for row in rows]


def summary_verdict(
    checker: EntityChecker,
    summary: SummaryForms,
    listing: Listing,
    document: str,
    counts_figures: bool,
    every_mention: bool = False,
) -> SummaryVerdict:
    """Checks a summary whose entities are already listed."""
    chosen = checker.verdicts(listing, document, every_mention=every_mention)
    figures = checker.figure_verdicts(listing, document)
    if summary.is_unfinished or not summary.body.strip():
        unchecked = "cut_off" if summary.is_unfinished else "empty"
        return SummaryVerdict(chosen, figures, counts_figures, None, unchecked)
    text = summary.reading.text
    doubt = doubt_about(text, document, checker.recogniser)
    if not (doubt or chosen or figures) and is_unrelated(summary.body, document):
        has_other_names = not counts_figures and checker.finds_any_name(text, document)
        doubt = None if has_other_names else Doubt(UNRELATED)
    return SummaryVerdict(chosen, figures, counts_figures, doubt, "not_judged" if doubt else "")
