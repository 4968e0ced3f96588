"""Computes the entity metrics of Nan et al. 2021, for a hypothesis h, reference t and source s.

precision-source   entities of h that s supports / entities of h
precision-target   entities of h that t supports / entities of h
recall-target      entities of t that h supports / entities of t

Every statistic, ours too, is a sum of parts over a sum of wholes, so any sample of rows gives it
the same way.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from factsum_jax.entities.support import Verdict, count_supported
from factsum_jax.entities.verdict import SummaryVerdict
from factsum_jax.scoring.rouge import Rouge
from factsum_jax.scoring.row_scorer import MatcherVerdicts, ScoredSummary

Statistic = tuple[str, ...]  # Its place in the result, such as ("paper", "mean", "f1").
Terms = dict[Statistic, tuple[float, float]]  # One row's part and whole, for each statistic.


class Counts(NamedTuple):
    """Counts one summary's mentions of entities, repeats included."""

    hypothesis_entities: int
    reference_entities: int
    hypothesis_in_source: int
    hypothesis_in_reference: int
    reference_in_hypothesis: int


class VerdictCounts(NamedTuple):
    """Counts what one summary's verdict rests on."""

    summaries: int  # This is 1, or 0 in a stored sweep that did not count the rest.
    passed: int
    checked: int  # Whether it is none of empty, failed, cut off and not judged.
    words: int
    figures: int
    figures_supported: int
    names_and_figures: int
    names_and_figures_supported: int
    fully_supported: int  # Whether none of its names and figures is unsupported.


def count(verdicts: MatcherVerdicts) -> Counts:
    judged = verdicts.in_source, verdicts.in_reference, verdicts.in_hypothesis
    return Counts(len(judged[0]), len(judged[2]), *map(count_supported, judged))


def count_verdict(judged: ScoredSummary) -> VerdictCounts:
    outcome, every = judged.outcome, judged.outcome.names_and_figures
    counted = _counted(outcome, outcome.chosen)
    return VerdictCounts(
        summaries=1,
        passed=int(not outcome.stops),
        checked=int(not outcome.unchecked),
        words=judged.words,
        figures=len(outcome.figures),
        figures_supported=count_supported(outcome.figures),
        names_and_figures=len(counted),
        names_and_figures_supported=count_supported(counted),
        fully_supported=int(count_supported(every) == len(every)),
    )


def _counted(outcome: SummaryVerdict, names: Sequence[Verdict]) -> list[Verdict]:
    """Lists the names and figures that count towards the supported share.

    What is found in a text that cannot be judged is mostly noise, so that gives none.
    """
    return [] if outcome.doubt else outcome.counted(names)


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
    """Returns one row's terms for its verdict, and for its figures beside its names."""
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


def gate_terms(judged: ScoredSummary) -> Terms:
    """Returns the gate's terms for each other matcher, whose names take the place of `strict`'s."""
    return {
        ("gate", matcher): (count_supported(both), len(both))
        for matcher, verdicts in judged.verdicts.items()
        if matcher != "strict"
        for both in [_counted(judged.outcome, verdicts.in_source)]
    }


def figures(named: Sequence[Statistic], sums: np.ndarray) -> dict[Statistic, np.ndarray]:
    """Divides summed terms, which lie in pairs along the last axis. NaN is nothing to count.

    It adds each F1, and multiplies each gate's supported share by the share of checked summaries.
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
