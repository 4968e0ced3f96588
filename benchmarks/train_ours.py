"""Our side of `benchmarks.train`: the default config's step, BIO head and packing included."""

import time
from itertools import islice
from typing import Any

import jax
import numpy as np

from benchmarks.harness import serve
from factsum_jax.machine import product_rate, tune_process
from factsum_jax.models.architecture import BartConfig
from factsum_jax.models.flops import weight_flops
from factsum_jax.models.weights import initial_params
from factsum_jax.records.batches import Example
from factsum_jax.records.packing import Cursor, plans
from factsum_jax.settings.schema import BatchConfig, Config
from factsum_jax.training.automatic import choose_batch, choose_schedule
from factsum_jax.training.sharding import data_mesh
from factsum_jax.training.trainer import Trainer

WARM_UP = 2


def measure(lengths: list[list[int]], steps: int) -> dict[str, Any]:
    tune_process()
    sizes, model, random = np.array(lengths), BartConfig(bio_head=True), np.random.RandomState(0)
    per_device = None if jax.device_count() == 1 else 8192  # The peer has one device.
    config = Config(batch=BatchConfig(tokens=per_device))
    config = choose_schedule(choose_batch(config, sizes), sizes)
    trainer = Trainer(config, model, data_mesh(jax.devices()[:1]))
    state = trainer.start(initial_params(model, [], 0, model.vocab))

    def example(source: int, target: int) -> Example:
        ids, labels = (random.randint(4, model.vocab, n).tolist() for n in (source, target))
        return Example(ids, random.randint(0, 3, source).tolist(), labels, 1)

    planned = [p for p, _ in islice(plans(sizes, trainer.shape, 0, Cursor()), WARM_UP + steps)]
    batches = [[[example(*sizes[i]) for i in row] for row in plan] for plan in planned]
    for step, rows in enumerate(batches):
        if step == WARM_UP:
            jax.block_until_ready(state)
            start = time.perf_counter()
        state, _ = trainer.update(state, rows, step + 1)
    jax.block_until_ready(state)
    seconds = time.perf_counter() - start

    source, target = sizes[[i for plan in planned[WARM_UP:] for row in plan for i in row]].sum(0)
    return {
        "tokens_per_second": (source + target) / seconds,
        "precision": config.precision,
        "platform": jax.default_backend(),
        "device": jax.devices()[0].device_kind,
        "source_tokens_per_update": source / steps,
        "source_padding": 1 - source / (steps * trainer.shape.rows * trainer.shape.source),
        "weight_product_gflops": weight_flops(model, source, target) / seconds / 1e9,
        "bare_product_gflops": product_rate(config.precision) / 1e9,
    }


if __name__ == "__main__":
    serve(measure)
