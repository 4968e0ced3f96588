"""Our side of `benchmarks.train`: the default config's step, BIO head and packing included."""

import time
from dataclasses import replace
from itertools import islice
from typing import Any

import jax
import numpy as np

from benchmarks.harness import serve
from factsum_jax.distributed.mesh import data_mesh
from factsum_jax.kernels.choose import training_backend
from factsum_jax.kernels.device import Devices, device_memory, matmul_rate
from factsum_jax.kernels.startup import tune_process
from factsum_jax.models.flops import weight_flops
from factsum_jax.pretrained.model import architecture_of
from factsum_jax.pretrained.weights import initial_params
from factsum_jax.records.batches import TrainingExample
from factsum_jax.records.packing import Cursor, plans, widened
from factsum_jax.settings.keys import updated
from factsum_jax.settings.schema import Config
from factsum_jax.training.monitoring.speed import Speedometer
from factsum_jax.training.setup.automatic import resolve
from factsum_jax.training.setup.fit import fill_devices
from factsum_jax.training.step import TrainState
from factsum_jax.training.trainer import Trainer

Rows = list[list[TrainingExample]]


def warmed_up(
    model: str,
    lengths: list[list[int]],
    steps: int,
    batch: dict[str, Any],
    precision: str = "auto",
    rank: int = 0,
) -> tuple[Trainer, TrainState, list[Rows]]:
    """On one device, as the peer is. Gives `steps` batches."""
    tune_process()
    sizes, random = np.array(lengths), np.random.RandomState(0)
    architecture = replace(architecture_of(model), bio_head=True)
    settings = {
        "batch": batch,
        "lora.rank": rank,
        "precision": precision,
        "data.max_source_length": architecture.usual_source,
        "alpha": 0.15,
        "regularization.attention_dropout": 0.1,
        # transformers' T5 cannot turn it off.
        "regularization.activation_dropout": 0.1 * (architecture.family == "t5"),
    }
    device, mesh = Devices(jax.default_backend(), 1, device_memory()), data_mesh(jax.devices()[:1])
    config = resolve(updated(Config(), settings), sizes, device)
    architecture = architecture.with_lora(config.lora)
    if batch.get("microbatch_tokens") is None:
        is_plain = training_backend(config, architecture.attention_needs, mesh).holds_all_scores
        config = fill_devices(config, architecture, sizes, device, is_plain)
    trainer = Trainer(config, architecture, mesh)
    state = trainer.start(initial_params(architecture, [], 0, architecture.vocab))

    def example(source: int, target: int) -> TrainingExample:
        ids, labels = (random.randint(4, architecture.vocab, n).tolist() for n in (source, target))
        return TrainingExample(ids, random.randint(0, 3, source).tolist(), labels, 1)

    planned = islice(plans(sizes, trainer.shape, 0, Cursor()), steps)
    batches = [[[example(*sizes[i]) for i in row] for row in plan] for plan, _ in planned]
    # A batch with a very long target has a shape of its own to compile.
    targets = (max(sum(len(e.labels) for e in row) for row in rows) for rows in batches)
    shapes = {widened(trainer.shape, n): rows for n, rows in zip(targets, batches, strict=True)}
    for rows in batches[0], *shapes.values():
        state, _ = trainer.update(state, rows, 1)
    return trainer, jax.block_until_ready(state), batches


def measure(
    model: str,
    lengths: list[list[int]],
    steps: int,
    batch: dict[str, Any],
    precision: str = "auto",
    rank: int = 0,
) -> dict[str, Any]:
    start = time.perf_counter()
    trainer, state, batches = warmed_up(model, lengths, steps, batch, precision, rank)
    warm_up_seconds = time.perf_counter() - start
    sizes = np.array([(len(e.source), len(e.labels)) for b in batches for row in b for e in row])
    ceilings = {
        name: max(matmul_rate(name), matmul_rate(name, 2048)) for name in ("float32", "bfloat16")
    }
    speed = Speedometer(trainer)
    for step, rows in enumerate(batches, 2):
        state, _ = trainer.update(state, rows, step)
    speed.count(sizes)
    jax.block_until_ready(state)
    rates, (source, target) = speed.rates(), sizes.sum(0).tolist()
    per_token = weight_flops(trainer.architecture, source, target) / (source + target)
    memory = jax.devices()[0].memory_stats() or {}
    return rates | {
        # Where bf16 is emulated, and slower than f32, it would be too easy a ceiling.
        "utilisation": rates["flops_per_second"] / max(ceilings.values()),
        "ceilings": ceilings,
        "weight_product_gflops": per_token * rates["tokens_per_second"] / 1e9,
        "bare_product_gflops": ceilings[trainer.config.precision] / 1e9,
        "microbatches": trainer.layout.microbatches,
        "precision": trainer.config.precision,
        "attention": trainer.attention_description,
        "platform": jax.default_backend(),
        "device": jax.devices()[0].device_kind,
        "source_tokens_per_update": source / steps,
        "source_padding": 1 - source / (steps * trainer.shape.rows * trainer.shape.source),
        "state_bytes": sum(x.nbytes for x in jax.tree.leaves(state)),  # A checkpoint holds these.
        "warm_up_seconds": warm_up_seconds,
        "peak_device_gb": memory.get("peak_bytes_in_use", 0) / 1e9 or None,
    }


if __name__ == "__main__":
    serve(measure)
