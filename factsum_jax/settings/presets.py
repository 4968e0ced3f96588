"""Loads a config: a preset by name, a user's file, or a mapping, with overrides on top."""

import json
import runpy
from collections.abc import Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.settings.keys import flatten, updated
from factsum_jax.settings.schema import SETTINGS, Config
from factsum_jax.settings.stored import StoredSettings
from factsum_jax.storage.json_files import read_json
from factsum_jax.storage.paths import AnyPath, bundled

ConfigSource: TypeAlias = AnyPath | ConfigDict | Mapping[str, Any] | None

_SWEEP = "sweep"
_DEFAULTS = flatten(Config())
# Our treatments of unsupported entities, each turned off.
UNTREATED = {"repair": False, "mask": False, "unlikelihood": 0.0, "entity_weight": 1.0}
# Plain fine-tuning, on the references as they are.
PLAIN = UNTREATED | {"filter": False, "alpha": 0.0, "jaens": False}
# The settings in which the method of Nan et al. 2021 differs from the default.
PAPER = UNTREATED | {
    "filter": True,
    "alpha": 0.15,
    "data.matcher": "paper",
    "data.figures": False,
    "data.clean": False,
    "data.filter_within_cut": False,
    "data.coverage": 0.0,
    "data.digits": False,
    "data.cut_at_sentence": False,
    "regularization.attention_dropout": 0.1,
}
# The same settings at their defaults. docs/results.md says how they were chosen.
FAITHFUL = {key: SETTINGS[key].default for key in PAPER}


def treatments(config: Config) -> list[str]:
    """Describes the treatments that are on, such as "mask" and "unlikelihood 8"."""
    values = {key: value for key in UNTREATED if (value := getattr(config, key)) != UNTREATED[key]}
    return [key if v is True or v is None else f"{key} {v:g}" for key, v in values.items()]


class _Assigned(ConfigDict):
    """Notes which keys have been assigned to, so that a choice can be told from a default."""

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        self.__dict__.setdefault("_assigned", set()).add(key)

    @classmethod
    def of(cls, defaults: Mapping[str, Any]) -> "_Assigned":
        config = cls(type_safe=False)
        for key, value in defaults.items():
            ConfigDict.__setitem__(config, key, cls.of(value) if isinstance(value, dict) else value)
        return config

    def keys_set(self) -> set[str]:
        """Lists the dotted keys that were assigned to, alone or with their whole group."""
        assigned = {key: self[key] for key in self.__dict__.get("_assigned", ())}
        groups = {name: group for name, group in self.items() if isinstance(group, _Assigned)}
        inner = {f"{name}.{key}" for name, group in groups.items() for key in group.keys_set()}
        return inner | flatten(ConfigDict(assigned).to_dict()).keys()


def default_config(preset: ConfigSource = None) -> ConfigDict:
    """Returns every setting at its default, or as a preset has it, for a config file to change.

    It is locked against new keys. Types are checked when the file is loaded.
    """
    config = _Assigned.of(asdict(Config()))
    config.update_from_flattened_dict(given_settings(preset))
    return config.lock()


def load_config(
    source: ConfigSource,
    overrides: Mapping[str, Any] | None = None,
    *stored: StoredSettings | None,
    preset: str | None = None,
) -> Config:
    """Applies a config and its overrides to the defaults, or to those of a `preset`.

    Each of `stored` then supplies the settings that were not given. Later ones win.
    """
    given, overrides = given_settings(source), flatten(overrides or {})
    config = with_settings(Config(), given_settings(preset), given, overrides)
    asked, folders = flatten(config), [each for each in stored if each]
    for folder in folders:
        config = folder.applied(config, {*given, *overrides})
    kept = {key: v for key, v in flatten(config).items() if asked[key] not in (None, v)}
    if folders and kept:
        listed = ", ".join(f"{key}={json.dumps(value)}" for key, value in kept.items())
        log.info(f"Keeping the settings that {folders[-1].place} has on record: {listed}.")
    return config


def given_settings(source: ConfigSource) -> dict[str, Any]:
    """Returns the settings that a config chooses, by their dotted keys."""
    return flatten({key: value for key, value in _values(source).items() if key != _SWEEP})


def with_settings(config: Config, *layers: Mapping[str, Any]) -> Config:
    """Applies layers of settings in order.

    Under LoRA, a given `optimizer.learning_rate` becomes `lora.learning_rate`. That happens here,
    because later a given 3e-5 could not be told from the default.
    """
    names_the_rate = False
    for layer in map(flatten, layers):
        config = updated(config, layer)
        if layer.keys() & {"optimizer.learning_rate", "lora.learning_rate"}:
            names_the_rate = "lora.learning_rate" not in layer
    if config.lora.rank and names_the_rate:
        return updated(config, {"lora.learning_rate": config.optimizer.learning_rate})
    return config


def config_files(source: ConfigSource) -> list[Path]:
    """Lists the file that the config is read from, if there is one."""
    return [Path(source)] if isinstance(source, str | PathLike) else []


def declared_sweep(source: ConfigSource) -> Any:
    """Returns the config's `get_sweep()` or its key `sweep`, unparsed, or None."""
    return _values(source).get(_SWEEP)


def _values(source: ConfigSource) -> Mapping[str, Any]:
    if isinstance(source, _Assigned):
        values, assigned = flatten(source.to_dict()), source.keys_set()
        return {key: v for key, v in values.items() if key in assigned or v != _DEFAULTS[key]}
    if isinstance(source, ConfigDict):
        return source.to_dict()
    if source is None or isinstance(source, Mapping):
        return source or {}
    presets = bundled("configs")
    path = presets.get(str(source), Path(source))
    if not path.is_file() or path.suffix.lower() not in (".py", ".json"):
        raise InputError(
            f"{source} is neither a preset nor a .py or .json config file. "
            f"The presets are: {', '.join(presets)}."
        )
    if path.suffix.lower() == ".json":
        return read_json(path)
    try:
        defined = runpy.run_path(str(path))
        config = defined["get_config"]()
        values = dict(_values(config if isinstance(config, ConfigDict) else ConfigDict(config)))
        return values | ({_SWEEP: defined["get_sweep"]()} if "get_sweep" in defined else {})
    except Exception as error:  # The file is the user's program, and may raise anything.
        raise InputError(
            f"{path}: {type(error).__name__}: {' '.join(str(error).split())} (A config file "
            "defines get_config(), which changes and returns factsum_jax.default_config().)"
        ) from error
