"""The default method as a named preset: the best that we have measured against invention."""

from ml_collections import ConfigDict

from factsum_jax import default_config
from factsum_jax.settings.presets import FAITHFUL


def get_config() -> ConfigDict:
    return default_config(FAITHFUL)


def get_sweep() -> str:
    return "faithful"
