"""Scales the axes of the pages' plots, and gives each system its colour."""

import colorsys
import math
from collections.abc import Sequence

_TICKS = 5  # About.
# These stay apart for colour-blind readers (Okabe and Ito).
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000", "#999")


def colour(system: int) -> str:
    """Returns a system's colour. After the eighth, hues go round by the golden ratio."""
    if system < len(_COLOURS):
        return _COLOURS[system]
    hue = (0.76 + 0.618034 * (system - len(_COLOURS))) % 1
    channels = colorsys.hls_to_rgb(hue, 0.3 + 0.06 * (system % 3), 0.7)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


class Axis:
    """Scales values along an axis that runs from one round number to another."""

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
