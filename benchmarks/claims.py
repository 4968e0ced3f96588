"""Prints the tables of docs/results.md, from the arms' counts in benchmarks/results/ alone."""

from collections.abc import Iterable, Iterator
from functools import cache

from benchmarks.harness import ROOT
from factsum_jax.scoring.tables import Figure, Result, cell
from factsum_jax.sweeps.compare import compare
from factsum_jax.sweeps.folder import SweepFolder

_FOLDER = SweepFolder(ROOT / "benchmarks" / "results" / "xsum_small")
_METRICS = {"precision-source": "precision_source", "recall-target": "recall_target", "F1": "f1"}
_ROUGE: dict[str, Figure] = {f"ROUGE-{n}": ("rouge", f"rouge{n}") for n in "12L"}
_WHOLE: dict[str, Figure] = {
    "precision-source, `paper`": ("paper", "precision_source"),
    **{name: ("strict", key) for name, key in _METRICS.items()},
    "entities per summary": ("entities_per_summary",),
    **_ROUGE,
}
_AS_THE_PAPER: dict[str, Figure] = {name: ("paper", key) for name, key in _METRICS.items()}
_AS_THE_PAPER["ROUGE-1"] = _ROUGE["ROUGE-1"]


@cache
def _groups(baseline: str) -> dict[str, Result]:
    result = compare(_FOLDER, _FOLDER.description(), baseline)
    return {group["name"]: group for group in result["groups"] if group["test"]}


def _builds_on(arm: str) -> str:
    """The arm that differs from this one in a single thing."""
    if arm.endswith("+guard"):
        return arm.removesuffix("+guard")
    return "baseline" if arm == "filtered" else "filtered"


def _markdown(header: Iterable[str], rows: Iterable[list[str]]) -> str:
    names = list(header)
    return "\n".join(f"| {' | '.join(row)} |" for row in [names, ["---"] * len(names), *rows])


def _figures() -> Iterator[list[str]]:
    for name, group in _groups("baseline").items():
        values = [cell(group["test"], figure, False).value for figure in _WHOLE.values()]
        chosen_by = cell(group["validation"], ("paper", "f1"), False).value
        yield [name, f"{group['pairs']:,}", *(v.rstrip("%") for v in [chosen_by, *values])]


def _differences(part: str, shown: Iterable[Figure]) -> Iterator[list[str]]:
    for name in list(_groups("baseline"))[1:]:
        found = _groups(other := _builds_on(name))[name][part]["difference"]
        cells = [cell(found, figure, True) for figure in shown]
        texts = [f"**{c.value}** {c.note}" if c.is_clear else f"{c.value} {c.note}" for c in cells]
        yield [name, other, *texts]


def tables() -> list[str]:
    whole = {name: figure for name, figure in _WHOLE.items() if name not in list(_ROUGE)[1:]}
    del whole["entities per summary"]
    return [
        _markdown(["arm", "pairs", "validation F1", *_WHOLE], _figures()),
        _markdown(["arm", "minus", *whole], _differences("test", whole.values())),
        _markdown(
            ["arm", "minus", *_AS_THE_PAPER], _differences("filtered_test", _AS_THE_PAPER.values())
        ),
    ]


if __name__ == "__main__":
    print("\n\n".join(tables()))
