"""What the parts that train share: their settings, and the figures that a run's log gives."""

import json
import re
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.accelerator.bench import Bench, PartFailed

Log = list[dict[str, Any]]


def settings_for(bench: Bench, family: str) -> dict[str, Any]:
    """Returns those of a short run. None of them changes the step, so parts share its compiling."""
    size = bench.size
    return {
        "model": str(bench.model(family)),
        "batch.tokens": size.tokens,
        "steps": size.log_every * size.stretches,
        "log_every": size.log_every,
        "evaluation.every": 10**6,
        "evaluation.examples": size.tokens // 512,
        "profile": bench.profiles is not None,
    } | bench.settings


def log_of(run: Path) -> Log:
    """Reads the whole lines of a log that may still be growing."""
    path = run / "metrics.jsonl"
    return list(map(json.loads, path.read_text().split("\n")[:-1])) if path.exists() else []


def rates(bench: Bench, log: Log, group: str = "") -> dict[str, Any]:
    """Shows and returns a run's rates. Medians leave out compiling, tracing and saving."""
    said = re.findall(r"Attention is (.*)\.", bench.logged())[-1]
    found: dict[str, Any] = {"attention": said}
    for key in "tokens_per_second", "flops_per_second":
        found[key] = median(line[key] for line in log[1:])
    found["share_of_peak"] = bench.peak and found["flops_per_second"] / bench.peak
    found["loss"] = {"first": log[0]["loss"], "last": log[-1]["loss"]}
    bench.show(found, group)
    if any(line["loss"] is None for line in log):
        raise PartFailed("A loss is not finite.")
    return found
