"""Writes a sweep's figures as CSV: a row for each group of seeds, on each set of rows."""

import csv
from pathlib import Path
from typing import Any

from factsum_jax.scoring.details import as_text
from factsum_jax.scoring.tables import Result, look_up
from factsum_jax.storage.files import text_writer
from factsum_jax.sweeps.arm_results import SETS
from factsum_jax.sweeps.tables import SHOWN, status_of

_KINDS = ("", "_spread", "_low", "_high", "_difference", "_difference_low", "_difference_high")
_FIRST = ("arm", "set", "status", "seeds", "one_seed", "chosen_alpha", "pairs", "steps", "epochs")


def write_csv(path: Path, result: Result) -> None:
    chosen = [series["chosen"] for series in result["alphas"]]
    with text_writer(path, "utf-8-sig") as file:  # Excel takes a file without the mark for ANSI.
        writer = csv.writer(file)
        names = ["_".join(figure).removeprefix("rouge_") for figure in SHOWN]
        writer.writerow([*_FIRST, *(name + kind for name in names for kind in _KINDS)])
        for part in SETS:
            for group in result["groups"]:
                row = [group["name"], part, status_of(group, result), len(group["seeds"])]
                row += [group["one_seed"], group["name"] in chosen]
                row += [group[key] for key in _FIRST[len(row) :]]
                row += [x for figure in SHOWN for x in _numbers(group[part], figure)]
                writer.writerow(map(as_text, row))


def _numbers(found: Result | None, figure: tuple[str, ...]) -> list[Any]:
    def estimate(of: Result | None) -> list[Any]:
        if of is None:
            return [None] * 3
        return [look_up(of, figure), *(look_up(of["intervals"], figure) or [None] * 2)]

    value, *interval = estimate(found)
    spread = found and look_up(found["spread"], figure)
    return [value, spread, *interval, *estimate(found and found["difference"])]
