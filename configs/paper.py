"""The method of Nan et al. 2021, on bart-base: its matcher, its filter and its BIO head."""

from ml_collections import ConfigDict

from factsum_jax import default_config
from factsum_jax.settings.presets import PAPER


def get_config() -> ConfigDict:
    return default_config(PAPER)
