"""A few minutes of bart-base: the default of `factsum run` and `factsum sweep` with no data."""

from ml_collections import ConfigDict

from factsum_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.steps = 24
    config.batch.tokens = 512
    config.optimizer.learning_rate = 1e-4
    config.evaluation.every = 12
    return config
