"""Computes the entity metrics of Nan et al. 2021, for a hypothesis h, reference t and source s.

precision-source   entities of h that s supports / entities of h
precision-target   entities of h that t supports / entities of h
recall-target      entities of t that h supports / entities of t

Every figure is a sum of parts over a sum of wholes, so any sample of rows gives it the same way.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from factsum_jax.entities.support import count_supported
from factsum_jax.scoring.judging import Judged, Verdicts
from factsum_jax.scoring.rouge import Rouge

Statistic = tuple[str, ...]  # Its place in the result, such as ("paper", "mean", "f1").
Terms = dict[Statistic, tuple[float, float]]  # One row's part and whole, for each figure.


class Counts(NamedTuple):
    """Counts one summary's mentions of entities, repeats included."""

    hypothesis_entities: int
    reference_entities: int
    hypothesis_in_source: int
    hypothesis_in_reference: int
    reference_in_hypothesis: int


def count(verdicts: Verdicts) -> Counts:
    judged = verdicts.in_source, verdicts.in_reference, verdicts.in_hypothesis
    return Counts(len(judged[0]), len(judged[2]), *map(count_supported, judged))


def terms(
    counts: Mapping[str, Counts], rouge: Sequence[float] | None, has_reference: bool
) -> Terms:
    """Returns one row's numerator and denominator for every figure, from its counts by matcher."""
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


def figure_terms(judged: Judged) -> Terms:
    """Returns one row's terms for the summary's figures, which count beside its names."""
    supported, stated = count_supported(judged.figures), len(judged.figures)
    is_clean = all(verdict.match.supported for verdict in judged.names_and_figures)
    return {
        ("figures", "precision_source"): (supported, stated),
        ("figures", "fully_supported"): (supported == stated, 1),
        ("figures", "per_summary"): (stated, 1),
        ("names_and_figures", "fully_supported"): (is_clean, 1),
    }


def figures(named: Sequence[Statistic], sums: np.ndarray) -> dict[Statistic, np.ndarray]:
    """Divides summed terms, which lie in pairs along the last axis, and adds each F1.

    NaN is nothing to count.
    """
    with np.errstate(invalid="ignore"):
        found = {name: sums[..., 2 * at] / sums[..., 2 * at + 1] for at, name in enumerate(named)}
        for *place, name in list(found):
            if name == "recall_target":
                precision, recall = found[*place, "precision_target"], found[*place, name]
                both = precision + recall
                found[*place, "f1"] = np.where(both == 0, 0, 2 * precision * recall / both)
    return found


def ratio(part: float, whole: float) -> float | None:
    """Divides, or returns None if there is nothing to count, when neither 0 nor 1 would be true."""
    return part / whole if whole else None
