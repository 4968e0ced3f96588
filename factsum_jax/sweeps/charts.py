"""Lays out a sweep's charts. Places are percentages of a chart's width and height."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from factsum_jax.scoring.tables import Result, Statistic, look_up
from factsum_jax.sweeps.tables import columns

_TICKS = 5  # About.
_SMOOTHED = 25  # Points of a training curve.


class Point(NamedTuple):
    x: float
    y: float
    label: str = ""
    x_ends: Sequence[float] | None = None  # An interval.
    y_ends: Sequence[float] | None = None
    is_chosen: bool = False


class Series(NamedTuple):
    style: str  # CSS classes.
    points: list[Point]  # Those with a label get a dot.


class Chart(NamedTuple):
    title: str
    x_name: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    series: list[Series]


def differences(result: Result, matcher: str) -> Iterator[Chart]:
    """Charts each group's difference from the baseline, on the whole and filtered test sets."""
    rows = [g for g in result["groups"] if g["test"] and g["test"]["difference"]]
    for title, figure in columns(matcher).items():
        series = [Series("zero", [Point(0, -0.5), Point(0, len(rows) - 0.5)])]
        for at, group in enumerate(reversed(rows)):
            for part, shift, style in ("test", 0.15, ""), ("filtered_test", -0.15, "hollow"):
                if group[part] and (found := _percent(group[part]["difference"], figure)):
                    point = Point(
                        found[0], at + shift, f"{group['name']}: {found[0]:+.1f}", found[1]
                    )
                    series.append(Series(f"{_colour(result, group)} {style}", [point]))
        if len(series) > 1:
            yield _chart(title, "points", series, has_y_axis=False)


def losses(result: Result) -> Iterator[Chart]:
    colours = {group["name"]: _colour(result, group) for group in result["groups"]}
    runs = {arm["run"]: arm for arm in reversed(result["arms"]) if arm["status"] == "finished"}
    titles = {
        "training_loss": "Training loss on the target, smoothed",
        "validation_loss": "Validation loss on the summary",
    }
    for key, title in titles.items():
        series = []
        for arm in reversed(runs.values()):
            if curve := arm[key]:
                parts = np.array_split(np.array(curve), min(len(curve), _SMOOTHED))
                label = arm["name"] if key == "validation_loss" else ""
                points = [Point(x, y, label) for x, y in (part.mean(0) for part in parts)]
                series.append(Series(colours[arm["group"]], points))
        if series:
            yield _chart(title, "step", series)


def trade_off(result: Result, matcher: str) -> Iterator[Chart]:
    series = []
    for group in result["groups"]:
        x, y = (
            _percent(group["test"], f) for f in (("rouge", "rouge1"), (matcher, "precision_source"))
        )
        if x and y:
            label = f"{group['name']}: ROUGE-1 {x[0]:.1f}, precision-source {y[0]:.1f}"
            series.append(Series(_colour(result, group), [Point(x[0], y[0], label, x[1], y[1])]))
    if series:
        yield _chart("Precision-source against ROUGE-1, %", "ROUGE-1", series)


def against_alpha(result: Result, alphas: Result) -> Iterator[Chart]:
    groups = {group["name"]: group for group in result["groups"]}
    for title, figure in columns(result["matcher"]).items():
        series = []
        for part, style in ("test", "plain"), ("validation", "plain hollow dashed"):
            points = []
            for alpha, name in zip(alphas["alphas"], alphas["groups"], strict=True):
                if found := _percent(groups[name][part], figure):
                    label, ends = (
                        f"{name}, {part}: {found[0]:.1f}",
                        found[1] if part == "test" else None,
                    )
                    is_chosen = (name, part) == (alphas["chosen"], "validation")
                    points.append(Point(alpha, found[0], label, None, ends, is_chosen))
            series.append(Series(style, points))
        if any(each.points for each in series):
            yield _chart(f"{title}, %", "alpha", series)


def _colour(result: Result, group: Result) -> str:
    return f"system-{[g['name'] for g in result['groups']].index(group['name']) % 8}"


def _percent(found: Result | None, figure: Statistic) -> tuple[float, list[float] | None] | None:
    if found is None or (value := look_up(found, figure)) is None:
        return None
    ends = look_up(found["intervals"], figure)
    return 100 * value, ends and [100 * end for end in ends]


def _chart(title: str, x_name: str, series: list[Series], has_y_axis: bool = True) -> Chart:
    points = [point for each in series for point in each.points]
    x = _Axis([value for p in points for value in (p.x, *(p.x_ends or ()))])
    y = _Axis([value for p in points for value in (p.y, *(p.y_ends or ()))], has_y_axis)

    def placed(p: Point) -> Point:
        x_ends = [x.place(end) for end in p.x_ends or [p.x] * 2]
        y_ends = [100 - y.place(end) for end in p.y_ends or [p.y] * 2]
        return p._replace(x=x.place(p.x), y=100 - y.place(p.y), x_ends=x_ends, y_ends=y_ends)

    return Chart(
        title,
        x_name,
        [(x.place(tick), f"{tick:z,.6g}") for tick in x.ticks],
        [(100 - y.place(tick), f"{tick:z,.6g}") for tick in y.ticks],
        [Series(each.style, list(map(placed, each.points))) for each in series],
    )


class _Axis:
    """Scales values along an axis, which runs from one round number to another if it has ticks."""

    def __init__(self, values: Sequence[float], has_ticks: bool = True) -> None:
        self._low, self._high, self.ticks = min(values), max(values), list[float]()
        if has_ticks:
            rough = (self._high - self._low) / _TICKS or 1
            unit = 10 ** math.floor(math.log10(rough))
            step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= rough)
            first = math.floor(self._low / step + 1e-9)
            last = max(math.ceil(self._high / step - 1e-9), first + 1)
            self.ticks = [step * at for at in range(first, last + 1)]
            self._low, self._high = self.ticks[0], self.ticks[-1]

    def place(self, value: float) -> float:
        return round(100 * (value - self._low) / (self._high - self._low), 2)
