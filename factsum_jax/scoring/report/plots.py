"""Lays out the pages' dot plots and line charts. Positions are percentages of the drawing."""

import colorsys
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from factsum_jax.scoring import tables
from factsum_jax.scoring.tables import Interval, Result, Statistic, estimate, look_up, percent

_TICKS = 5  # An axis has about this many.
# These stay apart for colour-blind readers (Okabe and Ito).
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000", "#999")
_MARGIN = 12  # The inset of named ticks from the sides, in percent, so that their names fit.
_NARROWEST = 20  # The least range of an axis, in points, or a small gap would look large.
_SHOWN: dict[str, dict[str, Statistic]] = {
    "Summaries that pass, and what the source supports": tables.HEADLINE,
    "Names against the references": tables.AGAINST_REFERENCES,
}
_BREAKDOWNS: dict[str, Statistic] = {
    "Names supported, by type": ("strict", "by_type"),
    "Names supported, by words in the source": ("strict", "by_source_length"),
    "Numbers and dates supported, by type": ("figures", "by_type"),
}


def colour(system: int) -> str:
    """Returns a system's colour. After the eighth, hues go round by the golden ratio."""
    if system < len(_COLOURS):
        return _COLOURS[system]
    hue = (0.76 + 0.618034 * (system - len(_COLOURS))) % 1
    channels = colorsys.hls_to_rgb(hue, 0.3 + 0.06 * (system % 3), 0.7)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


class Axis:
    """Maps values to positions on an axis that runs from one round number to another."""

    def __init__(self, values: Sequence[float]) -> None:
        low, high = min(values), max(values)
        rough = (high - low) / _TICKS or 1
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= rough)
        first = math.floor(low / step + 1e-9)
        last = max(math.ceil(high / step - 1e-9), first + 1)
        self.ticks = [step * at for at in range(first, last + 1)]
        self._low, self._high = self.ticks[0], self.ticks[-1]

    def place(self, value: float) -> float:
        return round(100 * (value - self._low) / (self._high - self._low), 2)

    def labels(self, unit: str = "") -> list[tuple[float, str]]:
        return [(self.place(tick), f"{tick:z,.6g}{unit}") for tick in self.ticks]


class Point(NamedTuple):
    x: float
    y: float
    label: str = ""
    x_ends: Interval = None
    y_ends: Interval = None
    is_chosen: bool = False


class Series(NamedTuple):
    points: list[Point]  # Those with a label get a dot.
    group: int | None = None  # Its index in the legend.
    style: str = ""  # CSS classes.


class Chart(NamedTuple):
    title: str
    explanation: str
    x_name: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    series: list[Series]


def chart(
    title: str,
    explanation: str,
    x_name: str,
    series: list[Series],
    x_ticks: Mapping[float, str] | None = None,
) -> Chart:
    """Lays out a line chart. Any `x_ticks` label values of x, and must include both extremes."""
    points = [point for each in series for point in each.points]
    x = Axis([value for p in points for value in (p.x, *(p.x_ends or ()))])
    y = Axis([value for p in points for value in (p.y, *(p.y_ends or ()))])

    def across(value: float) -> float:
        if not x_ticks:
            return x.place(value)
        share = (value - min(x_ticks)) / (max(x_ticks) - min(x_ticks))
        return round(_MARGIN + share * (100 - 2 * _MARGIN), 2)

    def placed(p: Point) -> Point:
        x_ends = [across(end) for end in p.x_ends or [p.x] * 2]
        y_ends = [100 - y.place(end) for end in p.y_ends or [p.y] * 2]
        return p._replace(x=across(p.x), y=100 - y.place(p.y), x_ends=x_ends, y_ends=y_ends)

    y_ticks = [(100 - at, label) for at, label in y.labels()]
    series = [each._replace(points=list(map(placed, each.points))) for each in series]
    named = [(across(value), name) for value, name in (x_ticks or {}).items()]
    return Chart(title, explanation, x_name, named or x.labels(), y_ticks, series)


class Dot(NamedTuple):
    """Holds a value and its interval: in percentage points, until `plot` makes them positions."""

    at: float
    ends: Sequence[float]
    is_hollow: bool = False

    @classmethod
    def of(cls, share: float | None, interval: Interval, is_hollow: bool = False) -> "Dot | None":
        if share is None:
            return None
        return cls(100 * share, [100 * end for end in interval or (share, share)], is_hollow)


class Line(NamedTuple):
    system: int  # Its index in the legend.
    dots: list[Dot]
    value: str
    note: str = ""


class Plot(NamedTuple):
    title: str
    ticks: list[tuple[float, str]]
    groups: dict[str, list[Line]]
    zero: float | None  # The position of 0, in a plot of differences.


def plots(systems: Mapping[str, Result]) -> list[Plot]:
    """Plots the main metrics and the breakdowns, with a line for each system under each name."""
    results, made = list(systems.values()), []
    for title, shown in _SHOWN.items():
        groups = {
            name: [_line(at, *estimate(result, statistic)) for at, result in enumerate(results)]
            for name, statistic in shown.items()
        }
        made.append(plot(title, groups))
    for title, path in _BREAKDOWNS.items():
        groups = {
            group: [_counted(at, look_up(result, path)[group]) for at, result in enumerate(results)]
            for group in look_up(results[0], path)
        }
        made.append(plot(title, groups))
    return [each for each in made if each.groups]


def by_group(systems: Mapping[str, Result], column: str) -> Plot:
    """Plots the pass rate of each group."""
    groups = defaultdict[str, list[Line]](list)
    for at, system in enumerate(systems.values()):
        for name, group in system["groups"].items():
            groups[name].append(_line(at, *estimate(group, ("passed",))))
    return plot(f"Summaries that pass, by {column}", groups)


def over_time(systems: Mapping[str, Result], column: str) -> Chart | None:
    """Charts the pass rate against time, if the groups are dates."""
    series, labels = [], {}
    for at, system in enumerate(systems.values()):
        points = []
        for name, time in (system.get("trend") or {"times": {}})["times"].items():
            (share, ends), labels[time] = estimate(system["groups"][name], ("passed",)), name
            if dot := Dot.of(share, ends):
                points.append(Point(time, dot.at, f"{name}: {percent(share)}", None, dot.ends))
        series += [Series(points, at)] * bool(points)
    if not series:
        return None
    times = sorted(labels)
    ticks = {time: labels[time] for time in (times[0], times[len(times) // 2], times[-1])}
    return chart("Summaries that pass, %", "", column, series, ticks)


def plot(title: str, groups: Mapping[str, list[Line]], are_differences: bool = False) -> Plot:
    """Lays out a dot plot on one shared axis. A group with no dots is left out."""
    groups = {name: lines for name, lines in groups.items() if any(line.dots for line in lines)}
    dots = [dot for lines in groups.values() for line in lines for dot in line.dots]
    values = [value for dot in dots for value in (dot.at, *dot.ends)]
    low = min([*values, 100 - _NARROWEST])
    axis = Axis([*values, 0] if are_differences else [*values, low, low + _NARROWEST])

    def placed(line: Line) -> Line:
        dots = [Dot(axis.place(d.at), [*map(axis.place, d.ends)], d.is_hollow) for d in line.dots]
        return line._replace(dots=dots)

    return Plot(
        title,
        axis.labels("" if are_differences else "%"),
        {name: list(map(placed, lines)) for name, lines in groups.items()},
        axis.place(0) if are_differences else None,
    )


def _line(system: int, share: float | None, interval: Interval, note: str = "") -> Line:
    dot = Dot.of(share, interval)
    return Line(system, [dot] if dot else [], percent(share), note)


def _counted(system: int, group: Result) -> Line:
    supported = group["entities"] - group["unsupported"]
    return _line(system, group["precision_source"], None, f"{supported:,} of {group['entities']:,}")
