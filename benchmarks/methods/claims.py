"""Prints the tables of docs/results.md, from the arms' counts in benchmarks/results/ alone."""

from functools import cache

from benchmarks.harness import ROOT
from factsum_jax.scoring.tables import METRICS, ROUGE, Result, Statistic, cell
from factsum_jax.sweeps.compare import compare
from factsum_jax.sweeps.folder import SweepFolder

_FOLDER = SweepFolder(ROOT / "benchmarks" / "results" / "xsum_small")
_BY_PAPER: dict[str, Statistic] = {"precision-source, `paper`": ("paper", "precision_source")}


def _metrics(matcher: str) -> dict[str, Statistic]:
    return {METRICS[key]: (matcher, key) for key in ("precision_source", "recall_target", "f1")}


def _rouge(*keys: str) -> dict[str, Statistic]:
    return {ROUGE[key]: ("rouge", key) for key in keys}


@cache
def _groups(baseline: str) -> dict[str, Result]:
    result = compare(_FOLDER, _FOLDER.description(), baseline)
    return {group["name"]: group for group in result["groups"]}


def _builds_on(arm: str) -> str:
    """The arm that differs from this one in a single thing."""
    if arm.endswith("+guard"):
        return arm.removesuffix("+guard")
    return "baseline" if arm == "filtered" else "filtered"


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _figures(shown: dict[str, Statistic]) -> str:
    rows = []
    for name, group in _groups("baseline").items():
        values = [cell(group["test"], figure, False).value for figure in shown.values()]
        chosen_by = cell(group["validation"], ("paper", "f1"), False).value
        rows.append([name, f"{group['pairs']:,}", *(v.rstrip("%") for v in [chosen_by, *values])])
    return _markdown(["arm", "pairs", "validation F1", *shown], rows)


def _differences(part: str, shown: dict[str, Statistic]) -> str:
    rows = []
    for name in list(_groups("baseline"))[1:]:
        found = _groups(other := _builds_on(name))[name][part]["difference"]
        cells = [cell(found, figure, True) for figure in shown.values()]
        texts = [f"**{c.value}** {c.note}" if c.is_clear else f"{c.value} {c.note}" for c in cells]
        rows.append([name, other, *texts])
    return _markdown(["arm", "minus", *shown], rows)


def tables() -> list[str]:
    entities = _BY_PAPER | _metrics("strict")
    count: dict[str, Statistic] = {"entities per summary": ("entities_per_summary",)}
    return [
        _figures(entities | count | _rouge("rouge1", "rouge2", "rougeL")),
        _differences("test", entities | _rouge("rouge1")),
        _differences("filtered_test", _metrics("paper") | _rouge("rouge1")),
    ]


if __name__ == "__main__":
    print("\n\n".join(tables()))
