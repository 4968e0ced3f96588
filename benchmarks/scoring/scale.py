"""How a command scales: time and peak memory on ten times the rows, over those on one."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import psutil

from benchmarks.harness import parser, report
from factsum_jax.corpus.reader import read_rows

# The sample, the smaller number of rows, and the arguments.
_COMMANDS = {
    "prepare": ("train", 2185, "--train rows.jsonl --out out --recipe xsum"),
    "score": ("outputs_bart", 4000, "rows.jsonl --report report.html"),
}


def measure(data: Path, command: str, factor: int) -> dict[str, float]:
    sample, size, arguments = _COMMANDS[command]
    rows = [row.fields for row in read_rows(data / "xsum" / f"{sample}.jsonl.gz")]
    with tempfile.TemporaryDirectory() as folder:
        with (Path(folder) / "rows.jsonl").open("w") as file:
            for number, row in enumerate(islice(cycle(rows), size * factor)):
                # A new word in each text, so that no cache or vocabulary is spared any growth.
                print(json.dumps({key: f"{row[key]} w{number}" for key in row}), file=file)
        start, peak = time.perf_counter(), 0
        job = psutil.Popen(
            [sys.executable, "-m", "factsum_jax", command, *arguments.split()],
            stdout=subprocess.DEVNULL,
            cwd=folder,
        )
        while job.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(p.memory_info().rss for p in [job, *job.children(True)]))
            time.sleep(0.1)
        if job.returncode:
            sys.exit(f"{command} failed.")
        seconds = time.perf_counter() - start
    return {"rows": size * factor, "seconds": seconds, "peak_gb_all_processes": peak / 1e9}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("command", choices=list(_COMMANDS))
    arguments = flags.parse_args()
    small, large = (measure(arguments.data, arguments.command, factor) for factor in (1, 10))
    ratios = {
        "time_ratio": large["seconds"] / small["seconds"],
        "memory_ratio": large["peak_gb_all_processes"] / small["peak_gb_all_processes"],
    }
    report({**ratios, "small": small, "large": large}, arguments.json)


if __name__ == "__main__":
    main()
