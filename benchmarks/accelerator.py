"""Tests the kernels on this machine's accelerator, then times training and generation there.

It needs JAX, Flax, optax, PyTorch, transformers, pytest and Hypothesis, and no network, spaCy or
data: weights are random, and lengths are drawn to be like XSum's.
"""

import os
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import ROOT, in_process, report
from benchmarks.train import compare

_TESTS = "tests/test_attention.py"
_TEST_SHARE, _TRAINING_SHARE = 0.2, 0.75  # Of the time allowed, by which each has to be over.


class Size(NamedTuple):
    model: str
    tokens: int  # In an update.
    steps: int
    longest: int
    articles: int
    output: int
    batch_size: int
    peers: list[str]
    tests: str  # Chooses among them.


_PAPER = Size(
    "facebook/bart-large", 32_768, 12, 1024, 128, 60, 64, ["sdpa", "sdpa, torch.compile"], ""
)
_SMALL = Size("tiny", 256, 2, 100, 4, 6, 4, ["sdpa"], "Pallas and bfloat16")


def drawn_lengths(longest: int) -> np.ndarray:
    """Log-normal, with the medians and spreads of XSum's sources and summaries."""
    lengths = np.random.RandomState(0).lognormal([5.96, 3.33], [0.73, 0.24], (4096, 2))
    return np.clip(lengths * [longest / 1024, 1], 8, longest).round().astype(int)


def run_tests(size: Size, deadline: float) -> dict[str, Any]:
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", _TESTS, "-k", size.tests]
    try:
        done = subprocess.run(command, cwd=ROOT, stdout=sys.stderr, timeout=deadline - time.time())
    except subprocess.TimeoutExpired:
        return {"failed": "out of time"}
    return {"failed": f"exit status {done.returncode}"} if done.returncode else {"passed": True}


def time_generation(size: Size, precision: str, deadline: float) -> dict[str, Any]:
    lengths = drawn_lengths(size.longest)[: size.articles, 0].tolist()
    shared = {key: getattr(size, key) for key in ("model", "output", "batch_size")}
    shared |= {"lengths": lengths, "precision": precision}
    runs = {
        side: in_process("generate_random", deadline, side=side, **shared)
        for side in ("transformers", "factsum")  # The one that compiles nothing goes first.
    }
    if any("failed" in run for run in runs.values()):
        return {"failed": "A side failed.", **runs}
    theirs, ours = (run["documents_per_second"] for run in runs.values())
    return {"ratio": ours / theirs, **runs}


def main() -> None:
    flags = ArgumentParser(description=__doc__)
    flags.add_argument("--small", action="store_true", help="a tiny model, to try this on a CPU")
    flags.add_argument("--minutes", type=float, default=7.8, help="what is not over by then fails")
    flags.add_argument("--peak", type=float, default=989, help="TFLOP/s in bf16; an H100's")
    flags.add_argument("--microbatch-tokens", type=int, help="ours, if not the default")
    flags.add_argument("--json", action="store_true", help="print one JSON object")
    given, start = flags.parse_args(), time.time()
    size = _SMALL if given.small else _PAPER
    ends = [start + 60 * given.minutes * share for share in (_TEST_SHARE, _TRAINING_SHARE, 1)]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", scratch)
        os.environ["HF_HUB_OFFLINE"] = "1"
        tests = run_tests(size, ends[0])
        shared = {key: getattr(size, key) for key in ("model", "steps")}
        batch = {"tokens": size.tokens, "microbatch_tokens": given.microbatch_tokens}
        lengths = drawn_lengths(size.longest).tolist()
        training = compare(size.peers, 1, batch, deadline=ends[1], lengths=lengths, **shared)
        ours = training["factsum"]
        generation = time_generation(size, ours.get("precision", "bfloat16"), ends[2])
    if ours.get("platform", "cpu") != "cpu":
        training["share_of_peak"] = ours["flops_per_second"] / (given.peak * 1e12)
    if any("failed" in peer for peer in training.get("peers", {}).values()):
        training |= {"failed": "A peer failed, and it may be the faster one.", "ratio": None}
    parts = {"tests": tests, "training": training, "generation": generation}
    report(parts | {"ratio": training.get("ratio"), "seconds": time.time() - start}, given.json)
    sys.exit(any("failed" in part for part in parts.values()))


if __name__ == "__main__":
    main()
