"""The best method that we have measured against invention, for any model and corpus."""

from ml_collections import ConfigDict

from factsum_jax import default_config
from factsum_jax.settings.presets import FAITHFUL


def get_config() -> ConfigDict:
    config = default_config()
    config.update_from_flattened_dict(FAITHFUL)
    return config


def get_sweep() -> str:
    return "faithful"
