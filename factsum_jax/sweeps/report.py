"""Writes a sweep's results.html, which has no script and escapes users' text, and results.csv."""

from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from factsum_jax.scoring.details import details_writer
from factsum_jax.scoring.report.excerpts import merged
from factsum_jax.scoring.report.page import meaning, render, resource
from factsum_jax.scoring.report.plots import Chart, Dot, Line, Plot, Point, Series, chart, plot
from factsum_jax.scoring.tables import (
    HEADLINE,
    ROUGE,
    Result,
    Statistic,
    Table,
    by_matcher,
    cell,
    estimate,
    look_up,
)
from factsum_jax.settings.registry import MATCHERS
from factsum_jax.sweeps import tables
from factsum_jax.sweeps.arm_results import SETS, read_examples
from factsum_jax.sweeps.folder import SweepFolder

_SMOOTHED = 25  # A training curve is averaged down to this many points.
_CSV_STATISTICS: list[Statistic] = [
    *(each for m in MATCHERS for each in (*by_matcher(m).values(), (m, "fully_supported"))),
    ("entities_per_summary",),
    *ROUGE.values(),
    *(statistic for name, statistic in HEADLINE.items() if name != "names"),
    ("figures", "per_summary"),
]
_FIRST = ("arm", "set", "status", "seeds", "one_seed", "chosen_alpha", "pairs", "steps", "epochs")
_SUFFIXES = ("", "_spread", "_low", "_high", "_difference", "_difference_low", "_difference_high")


class _Article(NamedTuple):
    source: str
    written: dict[str, dict[str, Any]]  # By group.


def page(result: Result, folder: SweepFolder) -> str:
    shown = {"Passed, supported and against the references": tables.headline(result)}
    shown |= {f"By the {m} matcher": tables.columns(m) for m in MATCHERS if m != "strict"}
    differences = (_differences(result, *each) for each in shown.items())
    return render(
        "sweeps/page.html",
        result=result,
        style=resource("scoring/report/templates/page.css") + resource("sweeps/page.css"),
        answer=tables.answer(result),
        budget=tables.budget(result),
        budgets=tables.budgets(result),
        notes=tables.notes(result),
        warnings=tables.warnings(result),
        differences=[plot for plot in differences if plot.groups],
        overview=[*_trade_off(result), *_losses(result)],
        alphas=[(each, list(_against_alpha(result, each))) for each in result["alphas"]],
        sets=[
            (title, result["rows"][part], _tables(result, part))
            for part, title in tables.TEST_SETS.items()
            if result["rows"][part]
        ],
        articles=_articles(result, folder),
    )


def _tables(result: Result, part: str) -> dict[str, tuple[Table, Table]]:
    """Returns tables of means and of differences, for the verdicts, each matcher and ROUGE."""
    columns = {"verdicts": HEADLINE} if tables.counts_figures(result["groups"]) else {}
    columns |= {f"{name} matcher": by_matcher(name) for name in MATCHERS} | {"ROUGE": ROUGE}
    return {
        name: (tables.means(result, part, shown), tables.differences(result, part, shown))
        for name, shown in columns.items()
    }


def _articles(result: Result, folder: SweepFolder) -> list[_Article]:
    """Returns example articles, each with the summary of every group's first finished seed.

    A sweep that has only its counts has none.
    """
    written: dict[str, list[dict[str, Any]]] = {}
    for arm in result["arms"]:
        path = folder.examples(arm["name"], arm["key"])
        if arm["status"] == "finished" and arm["group"] not in written and path.exists():
            written[arm["group"]] = read_examples(path)
    return [
        _Article(merged(one["source"] for one in each), dict(zip(written, each, strict=True)))
        for each in zip(*written.values(), strict=True)
    ]


def _differences(result: Result, title: str, shown: Mapping[str, Statistic]) -> Plot:
    """Plots each group's difference from the baseline, on the whole and filtered test sets."""
    lines: dict[str, list[Line]] = {name: [] for name in shown}
    for at, group in enumerate(result["groups"]):
        whole, filtered = (group[part] and group[part]["difference"] for part in tables.TEST_SETS)
        for name, statistic in shown.items() if whole else ():
            dots = Dot.of(*estimate(whole, statistic)), Dot.of(*estimate(filtered, statistic), True)
            value, note = cell(whole, statistic, True).value, "one seed" * group["one_seed"]
            lines[name].append(Line(at, [dot for dot in dots if dot], value, note))
    return plot(title, lines, are_differences=True)


def _losses(result: Result) -> Iterator[Chart]:
    places = {group["name"]: at for at, group in enumerate(result["groups"])}
    runs = {arm["run"]: arm for arm in reversed(result["arms"]) if arm["status"] == "finished"}
    captions = {
        "training_loss": (
            "Training loss, smoothed",
            "on each arm's own targets, so do not compare",
        ),
        "validation_loss": ("Validation loss", "on the same summaries for all; lower is better"),
    }
    for key, caption in captions.items():
        series = []
        for arm in reversed(runs.values()):
            if curve := arm[key]:
                parts = np.array_split(np.array(curve), min(len(curve), _SMOOTHED))
                label = arm["name"] if key == "validation_loss" else ""
                points = [Point(x, y, label) for x, y in (part.mean(0) for part in parts)]
                series.append(Series(points, places[arm["group"]]))
        if series:
            yield chart(*caption, "step", series)


def _trade_off(result: Result) -> Iterator[Chart]:
    series, what = [], "names and figures" if tables.counts_figures(result["groups"]) else "names"
    for at, group in enumerate(result["groups"]):
        x, y = (Dot.of(*estimate(group["test"], s)) for s in (ROUGE["ROUGE-1"], HEADLINE[what]))
        if x and y:
            label = f"{group['name']}: ROUGE-1 {x.at:.1f}, supported {y.at:.1f}"
            series.append(Series([Point(x.at, y.at, label, x.ends, y.ends)], at))
    if series:
        explanation = f"of {what}, on the whole test set; top right is best"
        yield chart("Support against ROUGE-1, %", explanation, "ROUGE-1", series)


def _against_alpha(result: Result, alphas: Result) -> Iterator[Chart]:
    groups = {group["name"]: group for group in result["groups"]}
    for title, statistic in tables.columns(result["matcher"]).items():
        series = []
        for part, style in ("test", ""), ("validation", "hollow dashed"):
            points = []
            for alpha, name in zip(alphas["alphas"], alphas["groups"], strict=True):
                if y := Dot.of(*estimate(groups[name][part], statistic)):
                    label, ends = f"{name}, {part}: {y.at:.1f}", y.ends if part == "test" else None
                    is_chosen = (name, part) == (alphas["chosen"], "validation")
                    points.append(Point(alpha, y.at, label, None, ends, is_chosen))
            series.append(Series(points, None, style))
        if any(each.points for each in series):
            yield chart(f"{title}, %", meaning(title), "alpha", series)


def write_csv(path: Path, result: Result) -> None:
    """Writes a row of metrics for each group of seeds, on each of `SETS`."""
    chosen = [series["chosen"] for series in result["alphas"]]
    names = ["_".join(statistic).removeprefix("rouge_") for statistic in _CSV_STATISTICS]
    header = [*_FIRST, *(name + suffix for name in names for suffix in _SUFFIXES)]
    with details_writer(path, " ".join(header)) as write:
        for part, group in product(SETS, result["groups"]):
            row = [group["name"], part, tables.status_of(group, result), len(group["seeds"])]
            row += [group["one_seed"], group["name"] in chosen]
            row += [group["pairs"], group["steps"], group["epochs"]]
            row += [x for statistic in _CSV_STATISTICS for x in _numbers(group[part], statistic)]
            write(dict(zip(header, row, strict=True)))


def _numbers(found: Result | None, statistic: Statistic) -> list[Any]:
    """Returns a statistic's cells, in the order of `_SUFFIXES`."""
    value, ends = estimate(found, statistic)
    gap, gap_ends = estimate(found and found["difference"], statistic)
    spread = found and look_up(found["spread"], statistic)
    return [value, spread, *(ends or (None, None)), gap, *(gap_ends or (None, None))]
