"""`pretrain_base` at bart-large's sizes."""

from ml_collections import ConfigDict

from factsum_jax import default_config


def get_config() -> ConfigDict:
    config = default_config("pretrain_base")
    config.model = "scratch-large"
    config.batch.tokens = 1_048_576
    config.optimizer.learning_rate = 3e-4
    return config
