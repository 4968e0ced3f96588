"""Writes a trace, and reads from one where the device's time went."""

import re
import shutil
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import jax

from benchmarks.harness import serve
from factsum_jax.training.monitoring.profiler import trace_options

_SHOWN = 20


def traced(folder: str | None) -> AbstractContextManager[Any]:
    return jax.profiler.trace(folder, profiler_options=trace_options()) if folder else nullcontext()


def device_gb(statistic: str) -> float | None:
    """Returns one of the allocator's statistics for the first device. A CPU has none."""
    found = (jax.local_devices()[0].memory_stats() or {}).get(statistic)
    return found and found / 1e9


def measure(folder: str, kept: str) -> dict[str, Any]:
    """Keeps the folder's newest trace, and adds up the time of the kernels that share a name."""
    trace = max(Path(folder).rglob("*.xplane.pb"), key=lambda path: path.stat().st_mtime)
    Path(kept).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(trace, kept)
    planes = {plane.name: plane for plane in jax.profiler.ProfileData.from_file(kept).planes}
    plane = next(planes[n] for n in ("/device:GPU:0", "/device:TPU:0", "/host:CPU") if n in planes)
    # A device's other lines sum these up. A CPU's lines are its threads.
    streams = [line for line in plane.lines if line.name.startswith(("Stream", "XLA Ops"))]
    events = [event for line in streams or plane.lines for event in line.events]
    milliseconds: Counter[str] = Counter()
    for event in events:
        milliseconds[re.sub(r"[._]\d+$", "", event.name)[:70]] += event.duration_ns / 1e6
    span = max(event.end_ns for event in events) - min(event.start_ns for event in events)
    totals = {"ms_traced": span / 1e6, "ms_in_kernels": milliseconds.total()}
    return {"file": kept, **totals, "ms_by_kernel": dict(milliseconds.most_common(_SHOWN))}


if __name__ == "__main__":
    serve(measure)
