"""Chooses each setting that the config leaves as None, from the data and the machine."""

import math
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from factsum_jax.console.errors import InputError
from factsum_jax.kernels.machine import on_cpu, training_precision
from factsum_jax.models.architecture import Architecture
from factsum_jax.records.packing import Lengths, Shape, batches_per_epoch, target_row_for
from factsum_jax.settings.keys import flatten, updated
from factsum_jax.settings.schema import BatchConfig, Config

if TYPE_CHECKING:  # A bare accelerator image has no tokenizers.
    from factsum_jax.pretrained.tokenizer import SpecialIds


def fill(config: Config, defaults: dict[str, Any]) -> Config:
    """Sets those of the keys that are None."""
    values = flatten(config)
    return updated(config, {key: v for key, v in defaults.items() if values[key] is None})


def shape_of(batch: BatchConfig) -> Shape:
    assert batch.tokens is not None
    assert batch.source_row is not None
    assert batch.target_row is not None
    return Shape(batch.tokens // batch.source_row, batch.source_row, batch.target_row)


def choose_batch(config: Config, lengths: Lengths, accelerators: int | None = None) -> Config:
    """For this machine's devices, or for so many `accelerators`, of which 0 means a CPU."""
    if accelerators is None:
        accelerators = 0 if on_cpu() else jax.device_count()
    longest_source = int(lengths[:, 0].max())
    per_device = 8192 if accelerators else 2048
    default = per_device * max(accelerators, 1)
    tokens = config.batch.tokens or max(default, longest_source, config.batch.source_row or 0)
    # Longer rows pack better. An accelerator may have to attend across a whole row.
    wanted = max(1024 if accelerators else 2048, longest_source)
    row = tokens // max(tokens // wanted, 1)
    if longest_source <= row // 128 * 128:
        row = row // 128 * 128
    source_row = config.batch.source_row or row
    limits = {
        "tokens": (tokens, max(source_row, longest_source), "a source row"),
        "source_row": (source_row, longest_source, "the longest source"),
    }
    for key, (value, least, what) in limits.items():
        if value < least:
            raise InputError(
                f"batch.{key} is {value}, but {what} has {least} tokens. Raise it, or lower "
                "data.max_source_length."
            )
    rows = tokens // source_row
    chosen = {
        "batch.tokens": tokens,
        "batch.source_row": source_row,
        "batch.target_row": config.batch.target_row or target_row_for(lengths, source_row, rows),
        "batch.microbatch_tokens": max(per_device, source_row),
    }
    return updated(fill(config, chosen), {"precision": training_precision(config.precision)})


def choose_schedule(config: Config, lengths: Lengths) -> Config:
    shape = shape_of(config.batch)
    steps = config.steps or math.ceil(config.epochs * batches_per_epoch(lengths, shape))
    if config.steps is None:  # Past the decay's end, nothing would be learnt.
        steps = min(steps, config.optimizer.decay_steps or steps)
    chosen = {
        "steps": steps,
        "optimizer.warmup_steps": min(steps // 10, 500),
        "optimizer.decay_steps": steps,
        "log_every": 1 if on_cpu() else 10,
        "checkpoint_every": 100 if on_cpu() else 1000,
        # These keep validation to about a tenth of the time.
        "evaluation.every": min(max(math.ceil(steps / 4), 25), 1000),
        "evaluation.examples": validation_examples(steps * shape.rows * shape.source),
    }
    return fill(config, chosen)


def validation_examples(source_tokens: float) -> int:
    """For a run that trains on so many."""
    return min(max(int(source_tokens) // 8192, 16), 2000)


def choose_decoding(
    config: Config, targets: np.ndarray, model: Architecture, special: "SpecialIds"
) -> Config:
    """Limits that nearly every training summary is within."""
    lead, max_positions = 1 + len(special.opening), model.max_positions
    shortest, longest = np.percentile(targets["summary"], [1, 99])
    budget = int(np.ceil(np.percentile(targets["entities"], 99)))
    given = config.decoding
    budget = budget if given.entity_budget is None else given.entity_budget
    listed = budget + 1 if config.jaens else 0
    max_length = min(
        max(lead + math.ceil(1.2 * longest) + 1, given.min_length or 0, 4), max_positions - listed
    )
    chosen = {
        "decoding.beams": 4,
        "decoding.min_length": min(lead + int(shortest), given.max_length or max_length),
        "decoding.max_length": max_length,
        "decoding.length_penalty": 1.0,
        "decoding.no_repeat_ngram": 3,
        "decoding.entity_budget": budget,
    }
    return fill(config, chosen)
