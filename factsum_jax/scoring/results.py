"""Turns totals into a result: each system's statistics and groups, and how they compare."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from factsum_jax.corpus.systems.groups import Grouping
from factsum_jax.scoring.bootstrap import interval, resampled_sums
from factsum_jax.scoring.metrics import Statistic
from factsum_jax.scoring.ranking import Entrant, ranking
from factsum_jax.scoring.totals import Place, Totals
from factsum_jax.settings.registry import MATCHERS

Result = dict[str, Any]
Values = dict[Statistic, np.ndarray]

SCORE = "gate", "strict"  # Ranks go by this.


class _Resampled(NamedTuple):
    values: Values
    draws: Values
    result: Result


def results(
    totals: Mapping[Place, Totals],
    types: Sequence[str],
    grouping: Grouping | None,
    resamples: int,
    seed: int,
) -> Result:
    """Returns the `systems`, their `ranking`, and the `differences` of each pair."""
    # A matcher's own list may have more types, and every system gets a line for each.
    shown = {
        matcher: [*types, *sorted({t for each in totals.values() for t in each.labels(matcher)})]
        for matcher in MATCHERS
    }
    samples, found = [each.sample() for each in totals.values()], dict[Place, _Resampled]()
    for (place, own), sample, sums in zip(
        totals.items(), samples, resampled_sums(samples, resamples, seed), strict=True
    ):
        values, draws = own.figures(sample.terms.sum(0)), own.figures(sums)
        result = nested(estimates(values, draws) | own.tallies(shown))
        found[place] = _Resampled(values, draws, result)

    systems = {name: own for (name, group), own in found.items() if group is None}
    for name, system in systems.items():
        if grouping:
            groups = {g: found[name, g] for g in grouping.groups if (name, g) in found}
            system.result["groups"] = {group: own.result for group, own in groups.items()}
            system.result["group_ranking"] = _ranking(groups)
            system.result["trend"] = _trend(groups, grouping)
    differences = [
        {"system": name, "baseline": baseline}
        | nested(estimates(minus(own.values, other.values), minus(own.draws, other.draws)))
        for (baseline, other), (name, own) in combinations(systems.items(), 2)
    ]
    each = {name: own.result for name, own in systems.items()}
    return {"systems": each, "ranking": _ranking(systems), "differences": differences}


def _ranking(each: Mapping[str, _Resampled]) -> Result:
    def gap(first: str, second: str) -> list[float] | None:
        return interval(each[first].draws[SCORE] - each[second].draws[SCORE])

    return dict(ranking({name: Entrant.of(own.result) for name, own in each.items()}, gap))


def _trend(groups: Mapping[str, _Resampled], grouping: Grouping) -> Result | None:
    """Fits a line to the share that passes over time, by least squares over the summaries."""
    dated = {grouping.times[name]: own for name, own in groups.items() if name in grouping.times}
    if len(dated) < 2:
        return None
    sizes = np.array([own.result["summaries"] for own in dated.values()])
    times = np.array([*dated]) - np.average([*dated], weights=sizes)
    weights = sizes * times / (sizes * times**2).sum()
    shares = np.array([own.values["passed",] for own in dated.values()])
    draws = np.array([own.draws["passed",] for own in dated.values()])
    return {
        "passed": float(weights @ shares),
        "interval": interval(weights @ draws),
        "per": grouping.unit,
        "times": {name: grouping.times[name] for name in groups if name in grouping.times},
    }


def minus(a: Values, b: Values) -> Values:
    return {figure: a[figure] - b[figure] for figure in a}


def estimates(values: Values, draws: Values) -> dict[Statistic, Any]:
    points = {figure: None if np.isnan(v) else float(v) for figure, v in values.items()}
    return points | {("intervals", *figure): interval(draws[figure]) for figure in values}


def nested(flat: Mapping[Statistic, Any]) -> Result:
    tree: Result = {}
    for (*branches, leaf), value in flat.items():
        node = tree
        for branch in branches:
            node = node.setdefault(branch, {})
        node[leaf] = value
    return tree
