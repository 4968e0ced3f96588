"""Reads a run's `metrics.jsonl`, without the slow import of TensorBoard's writer."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Line = dict[str, Any]  # A step's metrics by name.
LOG = "metrics.jsonl"


def read_log(folder: Path, up_to: int) -> list[Line]:
    """Returns the lines up to a step, without any that a kill or a full disk has cut."""
    return lines_up_to(up_to, stored_lines(folder))


def by_step(line: Line) -> dict[int, dict[str, float]]:
    """Groups a line's metrics by step. The `initial_` ones go to step 0, without that prefix."""
    found: dict[int, dict[str, float]] = {}
    for name, value in line.items():
        if name != "step" and isinstance(value, int | float):
            step = 0 if name.startswith("initial_") else line["step"]
            found.setdefault(step, {})[name.removeprefix("initial_")] = value
    return dict(sorted(found.items()))


def lines_up_to(step: int, lines: Iterable[Line | None]) -> list[Line]:
    return [line for line in lines if line and line["step"] <= step]


def stored_lines(folder: Path) -> Iterator[Line | None]:
    """Yields None for a line that is damaged."""
    path = folder / LOG
    # What follows the last line end is half a line, from a run that was killed.
    for stored in filter(bytes.strip, path.read_bytes().split(b"\n")[:-1] if path.exists() else []):
        try:
            line = json.loads(stored)
        except ValueError:
            line = None
        yield line if isinstance(line, dict) and isinstance(line.get("step"), int) else None
