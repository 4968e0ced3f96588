"""Times contenders in turns, which resolves a few percent on a machine whose speed wanders.

Each contender is a warmed-up process of `workloads.py`, which does one short piece of work when it
is asked to. In each round all of them do the same piece, in a new order.
"""

import json
import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import ROOT

_WORKLOADS = Path(__file__).with_name("workloads.py")
# `-c` puts the working folder on the path, so that a contender imports its checkout's package.
_WORKER = (
    f"import runpy; runpy.run_path({str(Path(__file__).with_name('workloads.py'))!r})['serve']()"
)


class Contender(NamedTuple):
    options: dict[str, Any]  # These go to `workloads.serve`.
    checkout: Path = ROOT


def in_turns(contenders: Mapping[str, Contender], rounds: int) -> dict[str, dict[str, Any]]:
    """Gives each contender's seconds, and its time over the first one's with a standard error."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    with ExitStack() as running:
        workers = {name: running.enter_context(_start(each)) for name, each in contenders.items()}
        outputs = {name: _ask(workers[name], each.options) for name, each in contenders.items()}
        for number in range(rounds):
            for name in np.random.default_rng(number).permutation(list(workers)):
                seconds[name].append(_ask(workers[name], number))
    first = next(iter(contenders))
    return {
        name: {"seconds": float(np.median(times)), "same_output": outputs[name] == outputs[first]}
        | _median_ratio(np.array(times) / seconds[first])
        for name, times in seconds.items()
    }


def _median_ratio(ratios: np.ndarray) -> dict[str, float]:
    resampled = np.random.default_rng(0).choice(ratios, (1000, len(ratios)))
    return {"ratio": float(np.median(ratios)), "error": float(np.median(resampled, 1).std())}


def _start(contender: Contender) -> subprocess.Popen[str]:
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(
        [sys.executable, "-c", _WORKER], cwd=contender.checkout, text=True, **pipes
    )


def _ask(worker: Any, message: Any) -> Any:
    print(json.dumps(message), file=worker.stdin, flush=True)
    if not (answer := worker.stdout.readline()):
        sys.exit("A contender failed. Its error is above.")
    return json.loads(answer)
