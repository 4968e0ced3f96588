"""Plain fine-tuning, on the references as they are: what the other methods are compared with."""

from ml_collections import ConfigDict

from factsum_jax import default_config
from factsum_jax.settings.presets import PLAIN


def get_config() -> ConfigDict:
    return default_config(PLAIN | {"data.digits": False})
