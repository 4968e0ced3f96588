"""A small BART with random weights that trains in seconds: for trying a set-up, not for text."""

from typing import Any

from ml_collections import ConfigDict

from factsum_jax import default_config
from factsum_jax.settings.presets import PLAIN


def get_config() -> ConfigDict:
    config = default_config()
    config.model = "tiny"
    config.steps = 20
    config.log_every = 1
    config.checkpoint_every = 10
    config.precision = "float32"
    config.data.max_source_length = 128
    config.data.max_summary_length = 48
    config.batch.tokens = 512
    config.batch.source_row = 128
    config.optimizer.learning_rate = 3e-3
    config.optimizer.head_rate_factor = 1
    # A schedule that does not depend on `steps`, so a run that is extended equals a longer one.
    config.optimizer.warmup_steps = 2
    config.optimizer.decay_steps = 100_000
    config.evaluation.examples = 16
    config.decoding.beams = 2
    config.decoding.max_length = 24
    return config


def get_sweep() -> list[dict[str, Any]]:
    return [
        {"name": "baseline", **PLAIN},
        {"name": "filtered", "filter": True, "alpha": 0},
        {"name": "bio", "filter": True, "alpha": [0.15, 0.3]},
    ]
