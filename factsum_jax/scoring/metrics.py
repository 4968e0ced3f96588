"""Computes the entity metrics of Nan et al. 2021, for a hypothesis h, reference t and source s.

precision-source   entities of h that s supports / entities of h
precision-target   entities of h that t supports / entities of h
recall-target      entities of t that h supports / entities of t

Every statistic is a sum of numerators over a sum of denominators. A row's "terms" are those pairs,
so a bootstrap resample only has to add them up again.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from factsum_jax.entities.support import Verdict, count_supported
from factsum_jax.scoring.rouge import Rouge
from factsum_jax.scoring.row_scorer import MatcherVerdicts, ScoredSummary
from factsum_jax.scoring.tables import Statistic

Terms = dict[Statistic, tuple[float, float]]  # One row's numerator and denominator for each.
Values = dict[Statistic, np.ndarray]


class Counts(NamedTuple):
    """Counts one summary's mentions of entities, repeats included."""

    hypothesis_entities: int
    reference_entities: int
    hypothesis_in_source: int
    hypothesis_in_reference: int
    reference_in_hypothesis: int


class VerdictCounts(NamedTuple):
    """Counts what one summary's verdict rests on."""

    summaries: int  # Always 1, except 0 in an old sweep that stored none of these counts.
    passed: int
    checked: int  # Whether it is none of empty, failed, cut off and not scored.
    words: int
    figures: int
    figures_supported: int
    names_and_figures: int
    names_and_figures_supported: int
    fully_supported: int  # Whether none of its names and figures is unsupported.


def count(verdicts: MatcherVerdicts) -> Counts:
    lists = verdicts.in_source, verdicts.in_reference, verdicts.in_hypothesis
    return Counts(len(lists[0]), len(lists[2]), *map(count_supported, lists))


def count_verdict(scored: ScoredSummary) -> VerdictCounts:
    verdict, every = scored.verdict, scored.verdict.names_and_figures
    counted = _counted(scored, verdict.chosen)
    return VerdictCounts(
        summaries=1,
        passed=int(not verdict.stops),
        checked=int(not verdict.unchecked),
        words=scored.words,
        figures=len(verdict.figures),
        figures_supported=count_supported(verdict.figures),
        names_and_figures=len(counted),
        names_and_figures_supported=count_supported(counted),
        fully_supported=int(count_supported(every) == len(every)),
    )


def _counted(scored: ScoredSummary, names: Sequence[Verdict]) -> list[Verdict]:
    """Lists what counts towards the supported share: nothing, if the text cannot be scored."""
    return [] if scored.verdict.doubt else scored.verdict.counted(names)


def terms(
    counts: Mapping[str, Counts], rouge: Sequence[float] | None, has_reference: bool
) -> Terms:
    """Returns one row's terms for the paper's metrics, from its counts by matcher."""
    found: Terms = {}
    for matcher, n in counts.items():
        ratios = {
            "precision_source": (n.hypothesis_in_source, n.hypothesis_entities),
            "precision_target": (n.hypothesis_in_reference, n.hypothesis_entities * has_reference),
            "recall_target": (n.reference_in_hypothesis, n.reference_entities),
        }
        for name, (part, whole) in ratios.items():
            found[matcher, name] = part, whole
            found[matcher, "mean", name] = (part / whole, 1) if whole else (0, 0)
        found[matcher, "fully_supported"] = n.hypothesis_in_source == n.hypothesis_entities, 1
    found["entities_per_summary",] = counts["paper"].hypothesis_entities, 1
    for at, name in enumerate(Rouge._fields):
        found["rouge", name] = (rouge[at], 1) if rouge else (0, 0)
    return found


def verdict_terms(n: VerdictCounts) -> Terms:
    """Returns one row's terms for the pass rate, for its figures, and for names and figures."""
    has_no_wrong_figure = n.summaries * (n.figures_supported == n.figures)
    both = n.names_and_figures_supported, n.names_and_figures
    return {
        ("passed",): (n.passed, n.summaries),
        ("checked",): (n.checked, n.summaries),
        ("words_per_summary",): (n.words, n.summaries),
        ("figures", "precision_source"): (n.figures_supported, n.figures),
        ("figures", "fully_supported"): (has_no_wrong_figure, n.summaries),
        ("figures", "per_summary"): (n.figures, n.summaries),
        ("names_and_figures", "precision_source"): both,
        ("names_and_figures", "fully_supported"): (n.fully_supported, n.summaries),
        ("names_and_figures", "per_summary"): (n.names_and_figures, n.summaries),
        ("gate", "strict"): both,
    }


def gate_terms(scored: ScoredSummary) -> Terms:
    """Returns the terms of the `--fail-under` gate for each matcher other than `strict`."""
    return {
        ("gate", matcher): (count_supported(both), len(both))
        for matcher, verdicts in scored.by_matcher.items()
        if matcher != "strict"
        for both in [_counted(scored, verdicts.in_source)]
    }


def from_sums(named: Sequence[Statistic], sums: np.ndarray) -> Values:
    """Computes the statistics from summed terms, which lie in pairs along the last axis.

    0 / 0 gives NaN. It also adds each F1, and scales each gate by the share of checked summaries.
    """
    with np.errstate(invalid="ignore"):
        found = {name: sums[..., 2 * at] / sums[..., 2 * at + 1] for at, name in enumerate(named)}
        for *place, name in list(found):
            if name == "recall_target":
                precision, recall = found[*place, "precision_target"], found[*place, name]
                both = precision + recall
                found[*place, "f1"] = np.where(both == 0, 0, 2 * precision * recall / both)
            elif place == ["gate"]:
                checked = found["checked",]
                found["gate", name] = np.where(checked == 0, 0, found["gate", name] * checked)
    return found


def ratio(part: float, whole: float) -> float | None:
    """Divides, or returns None if there is nothing to count, when neither 0 nor 1 would be true."""
    return part / whole if whole else None
