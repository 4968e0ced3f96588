"""The preset `demo`, with `faithful` on top: what `factsum run` does with no data."""

from dataclasses import asdict

from ml_collections import ConfigDict

from factsum_jax.settings.presets import FAITHFUL, load_config


def get_config() -> ConfigDict:
    return ConfigDict(asdict(load_config("demo", FAITHFUL)))


def get_sweep() -> str:
    return "faithful"
