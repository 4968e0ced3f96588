"""Prints docs/results.md's table of the paper's ablation, from the counts in benchmarks/results."""

from functools import cache

from benchmarks.harness import ROOT
from factsum_jax.scoring.tables import Result, Statistic, cell
from factsum_jax.sweeps.compare import compare
from factsum_jax.sweeps.folder import SweepFolder

_FOLDER = SweepFolder(ROOT / "benchmarks" / "results" / "xsum_small")
_COLUMNS: dict[str, Statistic] = {
    "precision-source, `paper`": ("paper", "precision_source"),
    "precision-source, `strict`": ("strict", "precision_source"),
    "recall-target": ("strict", "recall_target"),
    "F1": ("strict", "f1"),
    "ROUGE-1": ("rouge", "rouge1"),
}


@cache
def _test_results(baseline: str) -> dict[str, Result]:
    """Maps each arm to its metrics on the test rows, with their differences from `baseline`."""
    result = compare(_FOLDER, _FOLDER.description(), baseline)
    return {group["name"]: group["test"] for group in result["groups"]}


def _builds_on(arm: str) -> str:
    """Returns the arm that differs from this one in a single setting."""
    if arm.endswith("+guard"):
        return arm.removesuffix("+guard")
    return "baseline" if arm == "filtered" else "filtered"


def _cells(result: Result, is_difference: bool) -> list[str]:
    cells = (cell(result, statistic, is_difference) for statistic in _COLUMNS.values())
    return [f"**{c.value}** {c.note}" if c.is_clear else f"{c.value} {c.note}" for c in cells]


def tables() -> list[str]:
    """Returns one Markdown table: the baseline's values, then each arm's paired difference."""
    results = _test_results("baseline")
    rows = [["arm", "minus", *_COLUMNS], ["baseline", "", *_cells(results["baseline"], False)]]
    for arm in list(results)[1:]:
        other = _builds_on(arm)
        rows.append([arm, other, *_cells(_test_results(other)[arm]["difference"], True)])
    header, *lines = (f"| {' | '.join(row)} |" for row in rows)
    return ["\n".join([header, "|---" * len(rows[0]) + "|", *lines])]


if __name__ == "__main__":
    print(*tables())
