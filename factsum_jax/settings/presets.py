"""Loads a config: a preset by name, a user's file, or a mapping, with overrides on top."""

import runpy
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from factsum_jax.bundled import bundled
from factsum_jax.errors import InputError
from factsum_jax.files import read_json
from factsum_jax.paths import AnyPath
from factsum_jax.settings.keys import updated
from factsum_jax.settings.schema import Config

ConfigSource: TypeAlias = AnyPath | ConfigDict | Mapping[str, Any] | None


def default_config() -> ConfigDict:
    """Every setting at its default, locked against new keys, for a config file to change."""
    return ConfigDict(asdict(Config()), type_safe=False).lock()  # Types are checked on loading.


def load_config(source: ConfigSource, overrides: Mapping[str, Any] | None = None) -> Config:
    if source is None:
        values: Mapping[str, Any] = {}
    elif isinstance(source, ConfigDict):
        values = source.to_dict()
    else:
        values = source if isinstance(source, Mapping) else _read(source)
    return updated(updated(Config(), values), overrides or {})


def _read(name: AnyPath) -> dict[str, Any]:
    presets = bundled("configs")
    path = presets.get(str(name), Path(name))
    if not path.is_file() or path.suffix not in (".py", ".json"):
        raise InputError(
            f"{name} is neither a preset nor a .py or .json config file. "
            f"The presets are: {', '.join(presets)}."
        )
    if path.suffix == ".json":
        return read_json(path)
    try:
        return ConfigDict(runpy.run_path(str(path))["get_config"]()).to_dict()
    except Exception as error:  # The file is the user's program, and may raise anything.
        raise InputError(
            f"{path}: {type(error).__name__}: {' '.join(str(error).split())} (A config file "
            "defines get_config(), which changes and returns factsum_jax.default_config().)"
        ) from error
