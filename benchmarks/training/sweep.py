"""What a sweep costs beyond its arms' own work, and whether its memory grows from arm to arm."""

import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

import factsum_jax
from benchmarks.harness import parser, report
from factsum_jax.corpus.reader import read_rows
from factsum_jax.storage.files import row_writer
from factsum_jax.sweeps.work import Worker

_ROWS = {"train": 1000, "validation": 100, "test": 200}
_WORK = ("training", "generating", "scoring")


def measure(data: Path, folder: Path, steps: int) -> dict[str, Any]:
    files: dict[str, Any] = {split: folder / f"{split}.jsonl" for split in _ROWS}
    for split, count in _ROWS.items():
        with row_writer(files[split]) as write:
            for row in islice(read_rows(data / "xsum" / f"{split}.jsonl.gz"), count):
                write(row.fields)
    attempt, resident = Worker._attempt, []

    def noting(*arguments: Any) -> None:
        attempt(*arguments)
        resident.append(round(psutil.Process().memory_info().rss / 1e9, 3))

    start = time.perf_counter()
    with patch.object(Worker, "_attempt", noting):
        options: dict[str, Any] = {"vary": {"seed": [0, 1]}, "overrides": {"steps": steps}}
        result = factsum_jax.sweep("tiny", workdir=folder / "sweep", **files, **options)
    seconds = result["seconds"] | {"total": time.perf_counter() - start}
    return {
        "share_outside_the_work": 1 - sum(seconds[stage] for stage in _WORK) / seconds["total"],
        "seconds": seconds,
        "resident_gb_after_each_arm": resident,
        "failed": result["failed"],
    }


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--steps", type=int, default=20, help="of each of the eight arms")
    arguments = flags.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        report(measure(arguments.data, Path(folder), arguments.steps), arguments.json)


if __name__ == "__main__":
    main()
