"""Lays out the pages' dot plots: a group for each figure, and in it a line for each system."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from factsum_jax.scoring.report.axis import Axis
from factsum_jax.scoring.tables import METRICS, Result, Statistic, look_up, percent

_NARROWEST = 20  # Points. On a shorter axis, a small gap would look large.
_SHOWN: dict[str, Statistic] = {name: ("strict", key) for key, name in METRICS.items()}
_SHOWN["summaries with no unsupported entity"] = "strict", "fully_supported"
_BREAKDOWNS: dict[str, Statistic] = {
    "Names supported, by type": ("strict", "by_type"),
    "Names supported, by words in the source": ("strict", "by_source_length"),
    "Numbers and dates supported, by type": ("figures", "by_type"),
}


class Dot(NamedTuple):
    """Holds a value and its interval: first in points, and then as places along the axis."""

    at: float
    low: float
    high: float
    is_hollow: bool = False

    @classmethod
    def of(cls, share: float, interval: Sequence[float] | None, is_hollow: bool = False) -> "Dot":
        low, high = interval or (share, share)
        return cls(100 * share, 100 * low, 100 * high, is_hollow)


class Line(NamedTuple):
    system: int  # This is its place in the legend.
    dots: list[Dot]
    value: str
    note: str = ""


class Plot(NamedTuple):
    title: str
    ticks: list[tuple[float, str]]
    groups: dict[str, list[Line]]
    zero: float | None  # This is the place of no difference.


def plots(systems: Mapping[str, Result]) -> list[Plot]:
    results = list(systems.values())
    metrics = {
        name: [
            _line(at, look_up(result, path), look_up(result["intervals"], path))
            for at, result in enumerate(results)
        ]
        for name, path in _SHOWN.items()
    }
    made = [plot("Names, by the strict matcher", metrics)]
    for title, path in _BREAKDOWNS.items():
        groups = {
            group: [_counted(at, look_up(result, path)[group]) for at, result in enumerate(results)]
            for group in look_up(results[0], path)
        }
        made.append(plot(title, groups))
    return [each for each in made if each.groups]


def plot(title: str, groups: Mapping[str, list[Line]], are_differences: bool = False) -> Plot:
    """Places the dots on one axis. A group that has none is left out."""
    groups = {name: lines for name, lines in groups.items() if any(line.dots for line in lines)}
    values = [
        x for lines in groups.values() for line in lines for dot in line.dots for x in dot[:3]
    ]
    low = min([*values, 100 - _NARROWEST])
    axis = Axis([*values, 0] if are_differences else [*values, low, low + _NARROWEST])

    def placed(line: Line) -> Line:
        place = axis.place
        dots = [Dot(place(d.at), place(d.low), place(d.high), d.is_hollow) for d in line.dots]
        return line._replace(dots=dots)

    return Plot(
        title,
        axis.labels("" if are_differences else "%"),
        {name: list(map(placed, lines)) for name, lines in groups.items()},
        axis.place(0) if are_differences else None,
    )


def _line(system: int, share: float | None, interval: Sequence[float] | None) -> Line:
    return Line(system, [] if share is None else [Dot.of(share, interval)], percent(share))


def _counted(system: int, group: Result) -> Line:
    supported = group["entities"] - group["unsupported"]
    line = _line(system, group["precision_source"], None)
    return line._replace(note=f"{supported:,} of {group['entities']:,}")
