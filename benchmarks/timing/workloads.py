"""The pieces of work that `turns.py` times. Each function warms up, and returns one turn's work.

`training` and `generation` also run in a checkout of an earlier release, so this file imports the
package only inside its functions.
"""

import json
import pkgutil
import sys
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np

Turn = Callable[[int], Any]
_BATCHES = 3


def training(
    model: str, longest: int = 1024, sizes: dict[str, Any] | None = None, shortest: int = 0
) -> Turn:
    """Takes a training step on lengths like XSum's, within limits. `sizes` shrinks the model."""
    from dataclasses import replace

    import jax

    train_ours = pkgutil.resolve_name("benchmarks.train_ours")  # Every release has this name.
    architecture = replace(train_ours.architecture_of(model), **(sizes or {}))
    lengths = _drawn_lengths(longest).clip([shortest, 0], [longest, longest // 10]).tolist()
    with patch.object(train_ours, "architecture_of", lambda _: architecture):
        trainer, state, batches = train_ours.warmed_up(model, lengths, _BATCHES, {})

    def turn(number: int) -> None:
        nonlocal state
        state, _ = jax.block_until_ready(trainer.update(state, batches[number % _BATCHES], 2))

    return turn


def generation(model: str, documents: list[str], flags: dict[str, Any]) -> Turn:
    """Summarises the documents through the public interface."""
    import factsum_jax

    summarize = factsum_jax.Summarizer(model, **flags)
    return lambda _: [summary.text for summary in summarize.stream(documents)]


def decoding_step(model: str) -> Turn:
    """Takes two steps of 8 articles of 640 tokens, with 4 beams each."""
    from factsum_jax.decoding.engine.worker import Task, Worker
    from factsum_jax.decoding.pipeline import Pipeline

    pipeline = Pipeline(model, beams=4, min_length=140, max_length=140)
    worker = Worker(pipeline.engines[0], pipeline.search, 8)
    worker.waiting += (Task(source.tolist()) for source in _sources(8))
    while worker.waiting:
        worker.advance()

    def turn(_: int) -> None:
        worker.advance()
        worker.advance()

    return turn


def encoding(model: str) -> Turn:
    """Prefills one article of 640 tokens."""
    import jax

    from factsum_jax.decoding.pipeline import Pipeline
    from factsum_jax.models.batch import Tokens

    engine, ids = Pipeline(model).engines[0], _sources(1)
    source = Tokens._make(jax.device_put((ids, np.ones_like(ids), np.indices(ids.shape)[1], None)))

    def turn(_: int) -> None:
        jax.block_until_ready(list(engine.model.prefill(source, engine.run)))

    return turn


def _drawn_lengths(longest: int) -> np.ndarray:
    """Log-normal, with the medians and spreads of XSum's sources and summaries."""
    lengths = np.random.RandomState(0).lognormal([5.96, 3.33], [0.73, 0.24], (4096, 2))
    return np.clip(lengths * [longest / 1024, 1], 8, longest).round().astype(int)


def _sources(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(4, 30_000, (count, 640))


def serve() -> None:
    """Reads a workload's options from standard input, and then a round's number for each turn.

    It answers the options with a first turn's output, and each number with that turn's seconds.
    """
    options = json.loads(sys.stdin.readline())
    if without := options.pop("without", None):
        pkgutil.resolve_name("benchmarks.timing.cpu_kernels:take_out")(without)
    turn = globals()[options.pop("workload")](**options)
    print(json.dumps(turn(0)), flush=True)
    for line in sys.stdin:
        start = time.perf_counter()
        turn(int(line))
        print(time.perf_counter() - start, flush=True)
