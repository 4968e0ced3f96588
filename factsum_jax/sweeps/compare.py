"""Computes a sweep's result from its description and its arms' counts alone.

Arms that differ only in seed form a group, whose metrics are means over its seeds. Bootstrap CIs
resample both documents and seeds (Sellam et al. 2022, "The MultiBERTs"). They are paired: all
groups share the resampled documents, and groups with the same seeds share the resampled seeds.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from factsum_jax.console.errors import InputError
from factsum_jax.scoring.bootstrap import resampled_sums
from factsum_jax.scoring.metrics import Values, from_sums
from factsum_jax.scoring.results import SCORE, difference, estimates, nested, plain, ranking
from factsum_jax.scoring.tables import HEADLINE, LEVEL, Result
from factsum_jax.sweeps.arm_results import SETS, STATISTICS, ArmResult, read_counts
from factsum_jax.sweeps.folder import SweepFolder
from factsum_jax.sweeps.tables import counts_figures, entrants

_RESAMPLES = 1000
_NAMES = HEADLINE["names"]  # Arms are ranked by this if an older release counted no figures.
_GIVEN = ("pairs", "steps", "tokens_per_step", "epochs")


class _Estimate(NamedTuple):
    mean: Values
    spread: Values
    draws: Values


def compare(folder: SweepFolder, description: Result, baseline: str | None = None) -> Result:
    members: dict[str, list[Result]] = defaultdict(list)
    for arm in description["arms"]:
        members[arm["group"]].append(arm)
    wanted = check_baseline(baseline or description["baseline"], list(members))
    # While that arm has no result, another stands in, so that the rest can still be compared.
    done = [name for name, each in members.items() if any(_is_finished(folder, a) for a in each)]
    baseline = wanted if wanted in done or not done else done[0]

    arms, groups, rows = {}, {}, dict.fromkeys(SETS, 0)
    tested: dict[str, Values] = {}  # Each group's resampled test scores, for the ranking.
    from_baseline: dict[str, _Estimate] = {}
    for name in sorted(members, key=lambda name: name != baseline):  # One at a time, for memory.
        finished = {}
        for arm in members[name]:
            arms[arm["name"]], counts = _arm(folder, arm)
            if counts:
                finished[arm["seed"]] = counts
                rows = {part: len(sample.terms) for part, sample in counts.samples.items()}
        by_set = {part: _estimate(finished, part) for part in SETS if finished and rows[part]}
        from_baseline = by_set if name == baseline else from_baseline
        if "test" in by_set:
            tested[name] = {key: by_set["test"].draws[key] for key in (SCORE, _NAMES)}
        against = {} if name == baseline else from_baseline
        groups[name] = _group([arms[arm["name"]] for arm in members[name]], by_set, against)
    for group in groups.values():
        group["one_seed"] = min(len(group["seeds"]), len(groups[baseline]["seeds"]) or 2) == 1

    listed = [groups[name] for name in members]
    score = SCORE if counts_figures(listed) else _NAMES
    scores = {name: draws[score] for name, draws in tested.items()}
    return {
        "arms": [arms[arm["name"]] for arm in description["arms"]],
        "groups": listed,
        "ranking": ranking(entrants(listed), scores, rival=baseline),
        "baseline": baseline,
        "baseline_wanted": wanted,
        "alphas": _alphas(listed, members, description["matcher"]),
        "failed": sum(arm["status"] == "failed" for arm in arms.values()),
        "rows": rows,
        "budget": description["budget"] if _is_kept(description["budget"], arms) else None,
        **{key: description[key] for key in ("matcher", "recogniser")},
        "bootstrap": {"resamples": _RESAMPLES, "seed": 0, "level": LEVEL},
    }


def check_baseline(name: str | None, groups: Sequence[str]) -> str:
    if name is not None and name not in groups:
        listed = "; ".join(dict.fromkeys(groups))
        raise InputError(f"There is no arm {name!r} to compare with. Choose among: {listed}.")
    return name or groups[0]


def _is_kept(budget: Result | None, arms: Mapping[str, Result]) -> bool:
    """Says whether the finished arms really had the same budget.

    Steps may differ in tokens, and a run stops short of its epochs if its LR schedule ends.
    """
    finished = [arm for arm in arms.values() if arm["status"] == "finished"]
    if budget and "epochs" in budget:
        return all(arm["epochs"] > budget["epochs"] - 1e-6 for arm in finished)
    return len({arm["tokens_per_step"] for arm in finished}) <= 1


def _is_finished(folder: SweepFolder, arm: Result) -> bool:
    return arm["error"] is None and folder.counts(arm["name"], arm["key"]).exists()


def _arm(folder: SweepFolder, arm: Result) -> tuple[Result, ArmResult | None]:
    entry = {key: arm[key] for key in ("name", "group", "settings", "seed", "key")}
    place, error = (arm["name"], arm["key"]), arm["error"]
    if _is_finished(folder, arm):
        counts = read_counts(folder.counts(*place))
        points = {
            part: nested(plain(from_sums(STATISTICS, terms.sum(0)))) if len(terms) else None
            for part, (terms, _) in counts.samples.items()
        }
        return entry | {"status": "finished", "error": None} | counts.training | points, counts
    if error is None and (note := folder.error(*place)).exists():
        error = note.read_text("utf-8")
    return entry | {"status": "unfinished" if error is None else "failed", "error": error}, None


def _estimate(by_seed: Mapping[int, ArmResult], part: str) -> _Estimate:
    seeds = sorted(by_seed)
    samples = [by_seed[seed].samples[part] for seed in seeds]
    points = from_sums(STATISTICS, np.stack([sample.terms.sum(0) for sample in samples]))
    draws = from_sums(STATISTICS, np.stack(resampled_sums(samples, _RESAMPLES, 0)))
    drawn = np.random.default_rng([1, *seeds]).integers(len(seeds), size=(len(seeds), _RESAMPLES))
    return _Estimate(
        {key: values.mean() for key, values in points.items()},
        {key: np.array(v.std(ddof=1) if len(v) > 1 else np.nan) for key, v in points.items()},
        {key: np.take_along_axis(v, drawn, 0).mean(0) for key, v in draws.items()},
    )


def _group(
    arms: Sequence[Result], by_set: Mapping[str, _Estimate], baseline: Mapping[str, _Estimate]
) -> Result:
    finished = [arm for arm in arms if arm["status"] == "finished"]
    group: Result = {
        "name": arms[0]["group"],
        "arms": [arm["name"] for arm in arms],
        "seeds": [arm["seed"] for arm in finished],
        **{key: finished[0][key] if finished else None for key in _GIVEN},
        **dict.fromkeys(SETS),
    }
    for part, (mean, spread, draws) in by_set.items():
        other = baseline.get(part)
        gap = other and difference(mean, draws, other.mean, other.draws)
        group[part] = nested(estimates(mean, draws))
        group[part] |= {"spread": nested(plain(spread)), "difference": gap}
    return group


def _alphas(
    groups: Sequence[Result], members: Mapping[str, Sequence[Result]], matcher: str
) -> list[Result]:
    """Finds each series of groups that differ only in alpha, and its best by validation F1."""
    series: dict[str, dict[float, Result]] = defaultdict(dict)
    for group in groups:
        arm = members[group["name"]][0]
        series[arm["series"]][arm["alpha"]] = group
    found = []
    for by_alpha in series.values():
        alphas = sorted(alpha for alpha, group in by_alpha.items() if group["validation"])
        if len(alphas) < 2:
            continue
        is_finished = all(len(group["seeds"]) == len(group["arms"]) for group in by_alpha.values())
        scores = {alpha: by_alpha[alpha]["validation"][matcher]["f1"] for alpha in alphas}
        scored = {alpha: f1 for alpha, f1 in scores.items() if f1 is not None and is_finished}
        best = max(scored, key=scored.__getitem__, default=None)  # Of equals, the lowest.
        found.append(
            {
                "alphas": alphas,
                "groups": [by_alpha[alpha]["name"] for alpha in alphas],
                "validation_f1": list(scores.values()),
                "finished": is_finished,
                "alpha": best,
                "chosen": None if best is None else by_alpha[best]["name"],
            }
        )
    return found
