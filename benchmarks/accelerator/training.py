"""Runs `factsum_jax.train`, and says what a peer needs to do the same work."""

import logging
import time
from pathlib import Path
from typing import Any

import factsum_jax
from benchmarks.accelerator.profiles import device_gb
from benchmarks.harness import serve, show
from factsum_jax.console.progress import log
from factsum_jax.kernels.choose import intended_backend
from factsum_jax.kernels.device import Devices
from factsum_jax.pretrained.model import find_model
from factsum_jax.records.manifest import open_prepared
from factsum_jax.records.packing import batches_per_epoch
from factsum_jax.runs.folder import RunFolder
from factsum_jax.training.setup.layout import StepLayout, shape_of
from factsum_jax.training.setup.memory import step_memory
from factsum_jax.training.setup.resolve import open_split


def measure(
    preset: str | None, settings: dict[str, Any], records: str, workdir: str
) -> dict[str, Any]:
    logging.basicConfig()
    log.setLevel(logging.INFO)
    start = time.perf_counter()

    def on_log(line: dict[str, Any]) -> None:
        if line["step"] == 1:
            show({"seconds_to_the_first_step": time.perf_counter() - start})

    factsum_jax.train(preset, data=records, workdir=workdir, overrides=settings, on_log=on_log)
    config, model = RunFolder(Path(workdir)).config(), find_model(settings["model"])
    reading = model.architecture, model.tokenizer.special, model.chunking(config.data)
    examples = open_split(open_prepared(Path(records)), "train", config, *reading)
    updates = batches_per_epoch(examples.lengths, shape_of(config.batch))
    architecture = model.architecture.with_head(config.bio_head).with_lora(config.lora, ())
    choice = intended_backend(config, architecture.attention_needs, Devices.here())
    layout = StepLayout.of(config, architecture, Devices.here(), choice.holds_all_scores)
    return {
        "source_tokens_per_update": float(examples.tokens[:, 0].sum() / updates),
        "microbatch_tokens": config.batch.microbatch_tokens,
        "peak_device_gb": device_gb("peak_bytes_in_use"),
        "planned_device_gb": sum(step_memory(architecture, layout).values()) / 1e9,
        "_attention_dropout": config.regularization.attention_dropout,
        "_lengths": examples.tokens.tolist(),
    }


if __name__ == "__main__":
    serve(measure)
