"""A few minutes of `faithful` on bart-base and the built-in sample: `factsum run` with no data."""

from ml_collections import ConfigDict

from factsum_jax import default_config
from factsum_jax.settings.presets import FAITHFUL


def get_config() -> ConfigDict:
    config = default_config()
    config.update_from_flattened_dict(FAITHFUL)
    config.steps = 24
    config.batch.tokens = 512
    config.optimizer.learning_rate = 1e-4
    config.evaluation.every = 12
    return config


def get_sweep() -> str:
    return "faithful"
