"""One measurement of `benchmarks.chunks`, on random tokens. The summary has 64."""

import timeit
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks.harness import serve
from factsum_jax.decoding.engine.scheduler import decode
from factsum_jax.decoding.engine.worker import Task
from factsum_jax.decoding.pipeline import Pipeline
from factsum_jax.distributed.mesh import data_mesh
from factsum_jax.kernels.startup import tune_process
from factsum_jax.pretrained.model import find_model
from factsum_jax.records.batches import TrainingExample, in_positions
from factsum_jax.runs.weights import first_weights
from factsum_jax.settings.presets import load_config
from factsum_jax.training.setup.automatic import resolve
from factsum_jax.training.trainer import Trainer

_SUMMARY = 64


def training(name: str, source: list[int], chunk: int) -> Callable[[], object]:
    model, lengths = find_model(name), np.array([[len(source), _SUMMARY]])
    data = {"max_source_length": len(source), "chunk": chunk}
    asked = load_config("paper", {"data": data, "batch": {"tokens": 8, "target_row": _SUMMARY}})
    chunking, architecture = model.chunking(asked.data), model.architecture.with_head("dense")
    config = resolve(asked, in_positions(lengths, chunking))
    trainer = Trainer(config, architecture, data_mesh(jax.devices()[:1]))
    state = trainer.start(first_weights(model, architecture, config))
    example = TrainingExample(source, [0] * len(source), source[:_SUMMARY], 0)
    inputs = trainer.inputs([[example]], 1, chunking=chunking)

    def step() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(trainer.step(state, inputs, 1))

    return step


def generation(name: str, source: list[int], chunk: int) -> Callable[[], object]:
    limits: dict[str, Any] = {"beams": 4, "min_length": _SUMMARY, "max_length": _SUMMARY}
    pipeline = Pipeline(name, max_source_length=len(source), chunk=chunk, **limits)
    return lambda: list(
        decode(pipeline.engines, pipeline.search, [Task(source)], 1, pipeline.chunking)
    )


def measure(work: str, model: str, tokens: int, chunk: int) -> dict[str, Any]:
    tune_process()
    source = np.random.default_rng(0).integers(4, 30_000, tokens).tolist()
    once = {"training": training, "generation": generation}[work](model, source, chunk)
    seconds = min(timeit.repeat(once, repeat=3, number=1))  # The first of them compiles.
    return {"seconds": seconds, "milliseconds_a_token": 1000 * seconds / tokens}


if __name__ == "__main__":
    serve(measure)
