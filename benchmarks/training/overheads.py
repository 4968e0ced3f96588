"""What the loop and the BIO head add to the bare step, in a run of bart-base on XSum.

A shared machine varies by more than either of them costs, so all is timed within the one run. The
step is waited for, which keeps the loop's work from hiding behind it.
"""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import jax
import numpy as np
from flax import nnx

import factsum_jax
from benchmarks.harness import parser, report
from factsum_jax.kernels.compiler import compiler_options
from factsum_jax.kernels.cpu.backends import CpuBackend
from factsum_jax.models.families.bart import BartConfig
from factsum_jax.models.losses.bio_head import BioHead
from factsum_jax.models.losses.terms import cross_entropy
from factsum_jax.models.mode import Mode
from factsum_jax.runs.checkpoints import Saver
from factsum_jax.runs.folder import RunFolder
from factsum_jax.training.monitoring.validation import Validator
from factsum_jax.training.trainer import Trainer

_TIMED = {Trainer: ["step"], Validator: ["__call__"], Saver: ["save", "close"]}

Spans = list[tuple[float, float]]


def timed(function: Callable, spans: Spans) -> Callable:
    def call(*arguments: Any, **named: Any) -> Any:
        start = time.perf_counter()
        result = jax.block_until_ready(function(*arguments, **named))
        spans.append((start, time.perf_counter()))
        return result

    return call


def head_seconds(precision: str, tokens: int) -> float:
    """Forward and backward, with its loss."""
    model, random = BartConfig(), np.random.RandomState(0)
    graph, params = nnx.split(BioHead(model, nnx.Rngs(0)))
    tags, spans = jax.numpy.asarray(random.randint(0, 3, (1, tokens))), Spans()

    def loss(params: nnx.State, encoded: jax.Array) -> jax.Array:
        logits = nnx.merge(graph, params)(
            encoded, tags, Mode(CpuBackend(jax.numpy.dtype(precision)))
        )
        return cross_entropy(logits, tags, 3).sum()

    gradient = jax.jit(jax.value_and_grad(loss, (0, 1)), compiler_options=compiler_options())
    encoded = jax.numpy.asarray(random.randn(1, tokens, model.width))
    for _ in range(20):
        timed(gradient, spans)(params, encoded)
    return median(end - start for start, end in spans)


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--steps", type=int, default=10, help="with one checkpoint, after the last")
    given, spans = flags.parse_args(), defaultdict[str, Spans](list)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as patches:
        data, run = Path(scratch, "data"), Path(scratch, "run")
        factsum_jax.prepare(given.data / "xsum" / "train.jsonl.gz", out=data, config="paper")
        for owner, names in _TIMED.items():
            for name in names:
                timer = timed(getattr(owner, name), spans[name])
                patches.enter_context(patch.object(owner, name, timer))
        factsum_jax.train("paper", data=data, workdir=run, overrides={"steps": given.steps + 1})
        config = RunFolder(run).config()
    # The first step compiles, and is left out.
    steps, start = [end - began for began, end in spans["step"][1:]], spans["step"][0][1]
    validating = sum(end - began for began, end in spans["__call__"] if began > start)
    saving, step = spans["save"][-1][0], median(steps)
    between = (saving - start - validating - sum(steps)) / len(steps)
    checkpoint = spans["close"][-1][1] - saving  # Waited for. A run trains on while it is written.
    head = head_seconds(config.precision, config.batch.tokens)
    seconds = {"step": step, "slowest": max(steps), "between": between, "checkpoint": checkpoint}
    shares = {
        "loop_adds": (between + checkpoint / config.checkpoint_every) / step,
        "bio_head_adds": head / (step - head),
    }
    report(shares | {"seconds": seconds}, given.json)


if __name__ == "__main__":
    main()
