"""The paper's claims on XSum, cut down to bart-base on two CPU cores. See docs/results.md."""

from typing import Any

from ml_collections import ConfigDict

from factsum_jax import default_config
from factsum_jax.settings.presets import PLAIN


def get_config() -> ConfigDict:
    config = default_config("paper")
    config.steps = 80
    config.checkpoint_every = 40
    config.keep_checkpoints = 1
    config.data.recipe = "xsum"
    config.data.max_source_length = 384
    config.batch.tokens = 2048
    config.evaluation.every = 40
    config.evaluation.examples = 48
    config.decoding.beams = 4
    config.decoding.min_length = 10
    config.decoding.max_length = 60
    config.decoding.length_penalty = 1.0
    config.decoding.no_repeat_ngram = 0
    return config


def get_sweep() -> list[dict[str, Any]]:
    return [
        {"name": "baseline", **PLAIN},
        {"name": "filtered", "alpha": 0},
        {"name": "bio", "alpha": [0.15, 0.3, 0.5]},
        {"name": "jaens", "alpha": 0, "jaens": True},
        {"name": "filtered-strict", "alpha": 0, "data.matcher": "strict"},
        # The best of the first six by validation F1.
        {"name": "bio,alpha=0.3+guard", "alpha": 0.3, "decoding.guard": True},
    ]
