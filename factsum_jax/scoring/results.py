"""Turns totals into a result: each system's statistics and groups, and how they compare."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from factsum_jax.corpus.systems.groups import Grouping
from factsum_jax.entities.doubts import warnings_about
from factsum_jax.scoring.answer import Entrant
from factsum_jax.scoring.bootstrap import interval, resampled_sums
from factsum_jax.scoring.metrics import Values, from_sums
from factsum_jax.scoring.tables import Result, Statistic, percent
from factsum_jax.scoring.totals import FileTotals, Place
from factsum_jax.settings.registry import MATCHERS

SCORE = "gate", "strict"  # The statistic that `Entrant.score` equals.
# An entrant "says almost nothing" if it is under both the floor and the share of the highest count.
_FEW_ENTITIES, _SHARE_OF_ENTITIES = 1.5, 0.4
_FEW_WORDS, _SHARE_OF_WORDS = 5, 0.5


class _Resampled(NamedTuple):
    values: Values
    draws: Values  # One value for each bootstrap resample.
    result: Result


def results(
    totals: FileTotals, types: Sequence[str], grouping: Grouping | None, resamples: int, seed: int
) -> Result:
    """Returns the `systems`, their `ranking`, and the `differences` of each pair."""
    # A matcher may list more types than the recogniser, and every system gets a line for each.
    shown = {matcher: [*types, *totals.labels(matcher)] for matcher in MATCHERS}
    samples, found = [each.sample() for each in totals.places.values()], dict[Place, _Resampled]()
    resampled = resampled_sums(samples, resamples, seed)
    for (place, total), sample, sums in zip(totals.places.items(), samples, resampled, strict=True):
        values, draws = (from_sums(total.statistics, each) for each in (sample.terms.sum(0), sums))
        result = nested(estimates(values, draws) | total.tallies(shown))
        found[place] = _Resampled(values, draws, result)

    systems = {name: system for (name, group), system in found.items() if group is None}
    for name, system in systems.items():
        if grouping:
            groups = {g: found[name, g] for g in grouping.groups if (name, g) in found}
            system.result["groups"] = {label: group.result for label, group in groups.items()}
            system.result["group_ranking"] = _ranking(groups)
            system.result["trend"] = _trend(groups, grouping)
        system.result["warnings"] = _warnings(name, system.result)
    differences = [
        {"system": name, "baseline": baseline} | difference(b.values, b.draws, a.values, a.draws)
        for (baseline, a), (name, b) in combinations(systems.items(), 2)
    ]
    each = {name: system.result for name, system in systems.items()}
    return {"systems": each, "ranking": _ranking(systems), "differences": differences}


def _ranking(found: Mapping[str, _Resampled]) -> Result:
    entrants = {name: Entrant.of(each.result) for name, each in found.items()}
    return ranking(entrants, {name: each.draws[SCORE] for name, each in found.items()})


def ranking(
    entrants: Mapping[str, Entrant], draws: Mapping[str, np.ndarray], rival: str | None = None
) -> Result:
    """Orders systems, groups or arms by score. `draws` holds the resampled scores of each.

    The best one's lead is measured over `rival` if that is behind, or else over the runner-up.
    """
    reasons = {name: _why_not_ranked(entrant, entrants) for name, entrant in entrants.items()}
    order = [name for name in entrants if not reasons[name]]
    order.sort(key=lambda name: (-entrants[name].score, -entrants[name].entities))
    lead = None
    if behind := [name for name in order if entrants[name].score < entrants[order[0]].score]:
        best, other = order[0], rival if rival in behind else behind[0]
        size = entrants[best].score - entrants[other].score
        lead = {"over": other, "size": size, "interval": interval(draws[best] - draws[other])}
    return {
        "order": order,
        "first": order[: len(order) - len(behind)],
        "lead": lead,
        "not_ranked": {name: reason for name, reason in reasons.items() if reason},
    }


def _why_not_ranked(entrant: Entrant, every: Mapping[str, Entrant]) -> str:
    if entrant.checked < 0.5:
        lost = percent(1 - entrant.checked)
        return f"{lost} of its summaries are empty, failed, cut off or not judged"
    if entrant.supported is None:
        return "it writes no name or figure"
    # Only supported entities set the bar, or a model that loops would disqualify all the others.
    most = max(each.entities * (each.supported or 0) for each in every.values())
    longest = max(each.words for each in every.values())
    if entrant.entities < min(_FEW_ENTITIES, _SHARE_OF_ENTITIES * most):
        return f"it says almost nothing, with {entrant.entities:.1f} names and figures a summary"
    if entrant.words < min(_FEW_WORDS, _SHARE_OF_WORDS * longest):
        return f"it says almost nothing, with {entrant.words:.1f} words a summary"
    return ""


def _trend(groups: Mapping[str, _Resampled], grouping: Grouping) -> Result | None:
    """Fits a line to the pass rate over time, by least squares over the summaries."""
    times = {name: grouping.times[name] for name in groups if name in grouping.times}
    dated = {time: groups[name] for name, time in times.items()}
    if len(dated) < 2:
        return None
    sizes = np.array([group.result["summaries"] for group in dated.values()])
    centred = np.array([*dated]) - np.average([*dated], weights=sizes)
    weights = sizes * centred / (sizes * centred**2).sum()
    slope = float(weights @ np.array([group.values["passed",] for group in dated.values()]))
    draws = weights @ np.array([group.draws["passed",] for group in dated.values()])
    return {"passed": slope, "interval": interval(draws), "per": grouping.unit, "times": times}


def _warnings(name: str, system: Result) -> list[str]:
    """Says why some of a system's summaries could not be checked, and what to do about it."""
    stopped, lines = system["stopped"], warnings_about(system["cannot_judge"], name)
    if system["empty_hypotheses"] == system["summaries"]:
        lines = [f"All the summaries of {name} are empty. Check --hypothesis-column."]
        lines *= bool(stopped["empty"])
    advice = {
        "failed": f"requests of {name} failed or were refused. Run them again.",
        "cut_off": f"summaries of {name} were cut off. Allow the model more tokens.",
    }
    return lines + [f"{stopped[key]:,} of the {advice[key]}" for key in advice if stopped[key]]


def estimates(values: Values, draws: Values) -> dict[Statistic, Any]:
    """Returns each statistic's value, and under "intervals" its bootstrap CI."""
    return plain(values) | {("intervals", *key): interval(draws[key]) for key in values}


def difference(values: Values, draws: Values, base: Values, base_draws: Values) -> Result:
    """Returns each statistic's difference from a baseline's, with a paired bootstrap CI."""
    gaps = {key: values[key] - base[key] for key in values}
    return nested(estimates(gaps, {key: draws[key] - base_draws[key] for key in draws}))


def plain(values: Values) -> dict[Statistic, float | None]:
    return {key: None if np.isnan(value) else float(value) for key, value in values.items()}


def nested(flat: Mapping[Statistic, Any]) -> Result:
    tree: Result = {}
    for (*branches, leaf), value in flat.items():
        node = tree
        for branch in branches:
            node = node.setdefault(branch, {})
        node[leaf] = value
    return tree
