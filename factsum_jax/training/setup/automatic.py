"""Chooses each setting that the config leaves as None, from the data's lengths and the devices."""

import math
from dataclasses import replace

import numpy as np

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.kernels.device import Devices, training_precision
from factsum_jax.models.architecture import Architecture
from factsum_jax.records.packing import Lengths, batches_per_epoch, target_row_for
from factsum_jax.records.target_format import TargetFormat
from factsum_jax.settings.declaration import Resolved
from factsum_jax.settings.keys import updated, with_defaults
from factsum_jax.settings.schema import BatchConfig, Config, OptimizerConfig, ResolvedConfig
from factsum_jax.training.setup.layout import shape_of

_LORA_RATE = 1e-3
_FULL_UNLIKELIHOOD = 8.0
_OFTEN_UNSUPPORTED = 0.1  # With this share of entities unsupported, the weight is full.


def resolve(config: Config, lengths: Lengths, devices: Devices | None = None) -> ResolvedConfig:
    """Chooses the batch, the schedule and the precision, by default for this machine's devices."""
    devices = devices or Devices.here()
    batch = choose_batch(config.batch, lengths, devices, config.data.chunk)
    shape = shape_of(batch)
    steps = config.steps or math.ceil(config.epochs * batches_per_epoch(lengths, shape))
    if config.steps is None:  # The learning rate is 0 after `decay_steps`.
        steps = min(steps, config.optimizer.decay_steps or steps)
    chosen: dict[str, float] = {
        "unlikelihood": _FULL_UNLIKELIHOOD,  # Only if there is no data.
        "steps": steps,
        "optimizer.warmup_steps": min(steps // 10, 500),
        "optimizer.decay_steps": steps,
        "log_every": devices.tuning.log_every,
        "checkpoint_every": devices.tuning.checkpoint_every,
        "data.max_source_length": shape.source,  # Only if there is no data.
        # These keep validation to about a tenth of the time.
        "evaluation.every": min(max(math.ceil(steps / 4), 25), 1000),
        "evaluation.examples": validation_examples(steps * shape.rows * shape.source),
    }
    if config.lora.rank:
        rate = config.optimizer.learning_rate
        chosen["lora.learning_rate"] = _LORA_RATE if rate == OptimizerConfig.learning_rate else rate
    precision = training_precision(config.precision, devices.platform)
    best = None if config.evaluation.best == "last" else config.evaluation.best
    config = replace(config, batch=batch)
    config = updated(config, {"precision": precision, "evaluation.best": best})
    return ResolvedConfig.of(with_defaults(config, chosen))


def choose_unlikelihood(config: Config, precision_source: float | None) -> Config:
    """Scales the unlikelihood weight by the share of the references' entities that are unsupported.

    If nearly all are supported, the full weight only makes a model write less and copy more.
    """
    unsupported = 0 if precision_source is None else 1 - precision_source
    weight = round(_FULL_UNLIKELIHOOD * min(unsupported / _OFTEN_UNSUPPORTED, 1))
    return with_defaults(config, {"unlikelihood": float(max(weight, 1))})


def choose_batch(
    asked: BatchConfig, lengths: Lengths, devices: Devices, chunk: int | None = None
) -> BatchConfig[Resolved]:
    """Sizes a batch and its packed rows. Refuses sizes that the longest source does not fit.

    With chunks it raises such sizes instead, since a user cannot tell how much room chunks need.
    """
    longest_source, tuning, unit = int(lengths[:, 0].max()), devices.tuning, 128
    if chunk and longest_source > chunk:
        longest_source, unit = math.ceil(longest_source / chunk) * chunk, chunk
        row = asked.source_row and max(asked.source_row // chunk * chunk, longest_source)
        least = asked.tokens and max(asked.tokens, row or longest_source)
        if (row or 0) > (asked.source_row or 0) or least != asked.tokens:
            log.warning(
                f"The longest source's chunks take {longest_source:,} positions, so a row and a "
                "step have at least that many, whatever batch.source_row and batch.tokens say."
            )
        asked = replace(asked, tokens=least, source_row=row)
    tokens = asked.tokens or max(devices.batch_tokens, longest_source, asked.source_row or 0)
    length = tokens // max(tokens // max(tuning.source_row, longest_source), 1)
    if longest_source <= length // unit * unit:
        length = length // unit * unit
    source_row = asked.source_row or length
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
    return BatchConfig(
        tokens,
        source_row,
        asked.target_row or target_row_for(lengths, source_row, tokens // source_row),
        asked.microbatch_tokens or max(tuning.microbatch_tokens, source_row),
    )


def validation_examples(source_tokens: float) -> int:
    """Sizes the validation sample of a run that trains on `source_tokens` in all."""
    return min(max(int(source_tokens) // 8192, 16), 2000)


def choose_decoding(
    config: Config, targets: np.ndarray, architecture: Architecture, target_format: TargetFormat
) -> Config:
    """Chooses the decoding settings, with limits that nearly every training target is within."""
    start_length, given = 1 + len(target_format.special.opening), config.decoding
    longest = np.percentile(targets["summary"], 99)
    budget = int(np.ceil(np.percentile(target_format.list_lengths(targets), 99)))
    budget = budget if given.entity_budget is None else given.entity_budget
    wanted = max(start_length + math.ceil(1.2 * longest) + 1, given.min_length or 0, 4)
    max_length = min(wanted, architecture.max_positions - target_format.preamble_room(budget))
    chosen = {
        "decoding.beams": 4,
        "decoding.min_length": 0,
        "decoding.max_length": max_length,
        "decoding.length_penalty": 1.0,
        "decoding.no_repeat_ngram": 3,
        "decoding.entity_budget": budget,
    }
    if not given.min_length:  # Otherwise short, improbable hypotheses would end the search.
        chosen["decoding.early_stopping"] = False
    return with_defaults(config, chosen)
