"""Lays out the report's plots: a row for each figure, and a dot for each system."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from factsum_jax.scoring.tables import BREAKDOWNS, METRICS, Result, look_up, percent


class Dot(NamedTuple):
    """Places one system's figure and interval, as percentages of the axis's length."""

    system: int
    label: str
    at: float
    low: float
    high: float


class Plot(NamedTuple):
    title: str
    ticks: list[tuple[float, str]]
    rows: dict[str, list[Dot]]


_Values = list[tuple[float | None, list[float] | None]]  # Each system's, with its interval.


def plots(systems: Mapping[str, Result]) -> list[Plot]:
    results, names = list(systems.values()), list(systems)
    shown = {name: ("strict", key) for key, name in METRICS.items()} | {
        "all entities supported": ("strict", "fully_supported"),
        "figures' precision-source": ("figures", "precision_source"),
        "all figures supported": ("figures", "fully_supported"),
    }
    metrics = {
        name: [(look_up(r, path), look_up(r["intervals"], path)) for r in results]
        for name, path in shown.items()
    }
    made = [_plot("Strict metrics, with intervals", metrics, names)]
    for title, path in BREAKDOWNS.items():
        groups: dict[str, _Values] = {
            group: [(look_up(r, path)[group]["precision_source"], None) for r in results]
            for group in look_up(results[0], path)
        }
        made.append(_plot(title.removeprefix("strict ").capitalize(), groups, names))
    return [plot for plot in made if plot.rows]


def _plot(title: str, rows: Mapping[str, _Values], names: list[str]) -> Plot:
    tenths = [
        10 * x
        for row in rows.values()
        for v, ends in row
        if v is not None
        for x in (v, *(ends or ()))
    ]
    first = min(math.floor(min(tenths, default=0)), 8)
    last = max(math.ceil(max(tenths, default=10)), first + 2)

    def place(ratio: float) -> float:
        return round(100 * (10 * ratio - first) / (last - first), 2)

    dots = {
        name: [
            Dot(
                at,
                f"{names[at]}: {percent(value)}",
                *map(place, (value, *(ends or (value, value)))),
            )
            for at, (value, ends) in enumerate(row)
            if value is not None
        ]
        for name, row in rows.items()
    }
    ticks = range(first, last + 1, 1 if last - first < 7 else 2)
    return Plot(
        title,
        [(place(t / 10), f"{t}0%" if t else "0") for t in ticks],
        {n: d for n, d in dots.items() if d},
    )
