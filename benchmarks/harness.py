"""What benchmarks share: their flags, a process for each contender, and the report."""

import gc
import json
import os
import platform
import resource
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from typing import Any

from factsum_jax.console.errors import InputError

ROOT = Path(__file__).parent.parent


_DATA_PAGE = "docs/benchmark-data.md"


def parser(purpose: str | None) -> ArgumentParser:
    sys.excepthook = _explain
    made = ArgumentParser(description=purpose)
    data = os.environ.get("FACTSUM_SHARED_DATA", ROOT.parent / "shared" / "data")
    meaning = f"the folder of public sets, laid out as {_DATA_PAGE} says"
    made.add_argument("--data", type=Path, default=data, help=meaning)
    made.add_argument("--json", action="store_true", help="print one JSON object")
    return made


def _explain(kind: type[BaseException], error: BaseException, trace: Any) -> None:
    """Reports a missing or faulty set in a line, and anything else with its traceback."""
    if isinstance(error, InputError):
        print(f"{error} {_DATA_PAGE} says what --data must hold.", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, trace)


def in_process(module: str, python: str = sys.executable, **arguments: Any) -> dict[str, Any]:
    """Runs a module that calls `serve`, alone, so that its threads and memory are its own."""
    command, given = [python, "-m", f"benchmarks.{module}"], json.dumps(arguments)
    done = subprocess.run(command, input=given, capture_output=True, text=True, cwd=ROOT)
    if done.returncode:
        return {"failed": done.stderr.strip()[-500:] or f"exit status {done.returncode}"}
    return json.loads(done.stdout.splitlines()[-1])


def serve(measure: Callable[..., dict[str, Any]]) -> None:
    result = measure(**json.load(sys.stdin))
    show(result | {"peak_host_gb": peak_gb(resource.RUSAGE_SELF)})
    gc.freeze()  # As the `factsum` command does. It spares every contender's exit some work.


def show(measurements: dict[str, Any]) -> None:
    """Hands measurements to the process that started this one, at once."""
    print(json.dumps(measurements), flush=True)


def peak_gb(who: int) -> float:
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def report(result: dict[str, Any], as_json: bool) -> None:
    result |= {"machine": f"{platform.machine()}, {os.cpu_count()} cores"}
    print(json.dumps(result, indent=None if as_json else 2))
