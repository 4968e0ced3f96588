"""`pretrain_large` with 2.9 billion weights, which are split over eight devices."""

from ml_collections import ConfigDict

from factsum_jax import default_config


def get_config() -> ConfigDict:
    config = default_config("pretrain_large")
    config.model = "scratch-3b"
    config.mesh.fsdp = 8
    config.optimizer.learning_rate = 1e-4
    return config
