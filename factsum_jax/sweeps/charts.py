"""Lays out a sweep's charts. Places are percentages of a chart's width and height."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from factsum_jax.scoring.meanings import meaning
from factsum_jax.scoring.report.axis import Axis
from factsum_jax.scoring.report.plots import Dot, Line, Plot, plot
from factsum_jax.scoring.tables import Result, Statistic, cell, look_up
from factsum_jax.sweeps.tables import TEST_SETS, columns

_SMOOTHED = 25  # Points of a training curve.


class Point(NamedTuple):
    x: float
    y: float
    label: str = ""
    x_ends: Sequence[float] | None = None  # An interval.
    y_ends: Sequence[float] | None = None
    is_chosen: bool = False


class Series(NamedTuple):
    points: list[Point]  # Those with a label get a dot.
    group: int | None = None  # This is its place in the legend.
    style: str = ""  # CSS classes.


class Chart(NamedTuple):
    title: str
    explanation: str
    x_name: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    series: list[Series]


def differences(result: Result, matcher: str) -> Plot:
    """Plots each group's difference from the baseline, on the whole and filtered test sets."""

    def line(at: int, group: Result, figure: Statistic) -> Line:
        dots = []
        for part in TEST_SETS:
            found = group[part] and group[part]["difference"]
            if found and (value := look_up(found, figure)) is not None:
                dots.append(Dot.of(value, look_up(found["intervals"], figure), part != "test"))
        shown = cell(group["test"]["difference"], figure, True)
        return Line(at, dots, shown.value, "one seed" * group["one_seed"])

    compared = [
        (at, g) for at, g in enumerate(result["groups"]) if (g["test"] or {}).get("difference")
    ]
    lines = {
        title: [line(at, group, figure) for at, group in compared]
        for title, figure in columns(matcher).items()
    }
    return plot(f"By the {matcher} matcher", lines, are_differences=True)


def losses(result: Result) -> Iterator[Chart]:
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
            yield _chart(*caption, "step", series)


def trade_off(result: Result, matcher: str) -> Iterator[Chart]:
    series = []
    for at, group in enumerate(result["groups"]):
        x, y = (
            _percent(group["test"], f) for f in (("rouge", "rouge1"), (matcher, "precision_source"))
        )
        if x and y:
            label = f"{group['name']}: ROUGE-1 {x[0]:.1f}, precision-source {y[0]:.1f}"
            series.append(Series([Point(x[0], y[0], label, x[1], y[1])], at))
    if series:
        explanation = f"by the {matcher} matcher, on the whole test set; top right is best"
        yield _chart("Precision-source against ROUGE-1, %", explanation, "ROUGE-1", series)


def against_alpha(result: Result, alphas: Result) -> Iterator[Chart]:
    groups = {group["name"]: group for group in result["groups"]}
    for title, figure in columns(result["matcher"]).items():
        series = []
        for part, style in ("test", ""), ("validation", "hollow dashed"):
            points = []
            for alpha, name in zip(alphas["alphas"], alphas["groups"], strict=True):
                if found := _percent(groups[name][part], figure):
                    label, ends = (
                        f"{name}, {part}: {found[0]:.1f}",
                        found[1] if part == "test" else None,
                    )
                    is_chosen = (name, part) == (alphas["chosen"], "validation")
                    points.append(Point(alpha, found[0], label, None, ends, is_chosen))
            series.append(Series(points, None, style))
        if any(each.points for each in series):
            yield _chart(f"{title}, %", meaning(title), "alpha", series)


def _percent(found: Result | None, figure: Statistic) -> tuple[float, list[float] | None] | None:
    if found is None or (value := look_up(found, figure)) is None:
        return None
    ends = look_up(found["intervals"], figure)
    return 100 * value, ends and [100 * end for end in ends]


def _chart(title: str, explanation: str, x_name: str, series: list[Series]) -> Chart:
    points = [point for each in series for point in each.points]
    x = Axis([value for p in points for value in (p.x, *(p.x_ends or ()))])
    y = Axis([value for p in points for value in (p.y, *(p.y_ends or ()))])

    def placed(p: Point) -> Point:
        x_ends = [x.place(end) for end in p.x_ends or [p.x] * 2]
        y_ends = [100 - y.place(end) for end in p.y_ends or [p.y] * 2]
        return p._replace(x=x.place(p.x), y=100 - y.place(p.y), x_ends=x_ends, y_ends=y_ends)

    y_ticks = [(100 - at, label) for at, label in y.labels()]
    series = [each._replace(points=list(map(placed, each.points))) for each in series]
    return Chart(title, explanation, x_name, x.labels(), y_ticks, series)
