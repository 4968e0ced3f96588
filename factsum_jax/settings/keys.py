"""Reads and sets a config by dotted keys, checking each name, type and range."""

import difflib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from numbers import Integral, Real
from os import PathLike, fspath
from typing import Any, Literal, TypeVar, cast, get_args, get_origin

from factsum_jax.console.errors import InputError
from factsum_jax.settings.declaration import Setting, settings_of

AnyConfig = TypeVar("AnyConfig")  # A frozen dataclass, whose fields are settings or groups.

_WORDS = {"none": None, "null": None, "auto": None, "true": True, "false": False}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def flatten(values: Any) -> dict[str, Any]:
    """Returns the values of a config, or of nested mappings, by dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in (values if isinstance(values, Mapping) else asdict(values)).items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{inner}": item for inner, item in flatten(value).items()}
        else:
            flat[key] = value
    return flat


def updated(config: AnyConfig, values: Mapping[str, Any]) -> AnyConfig:
    """Returns a copy with `values` set. A value may be spelled as on a command line."""
    known = settings_of(type(config))
    for key, value in flatten(values).items():
        if key not in known:
            raise InputError(f"There is no config key {key!r}. {_suggestion(key, list(known))}")
        change = {known[key].name: _checked(known[key], key, value)}
        if group := known[key].group:
            change = {group: replace(getattr(config, group), **change)}
        config = replace(cast(Any, config), **change)
    return config


def with_defaults(config: AnyConfig, defaults: Mapping[str, Any]) -> AnyConfig:
    """Returns a copy in which the keys of `defaults` are set, wherever they were None."""
    values = flatten(config)
    return updated(config, {key: v for key, v in defaults.items() if values[key] is None})


def _suggestion(key: str, known: list[str]) -> str:
    if inside := [name for name in known if name.startswith(f"{key}.")]:
        return f"It is a group: set one of {', '.join(inside)}."
    by_last_part = {name.split(".")[-1]: name for name in reversed(known)}
    if close := difflib.get_close_matches(key.lower(), known, 1, 0.85):
        return f"Did you mean {close[0]!r}?"
    if close := difflib.get_close_matches(key.lower().split(".")[-1], by_last_part, 1):
        return f"Did you mean {by_last_part[close[0]]!r}?"
    return f"The keys are: {', '.join(known)}."


def _checked(setting: Setting, key: str, given: Any) -> Any:
    def wrong(wanted: str) -> InputError:
        return InputError(f"The setting {key} is {given!r}. Make it {wanted}.")

    options = get_args(setting.type)
    value = _parsed(given) if isinstance(given, str) else given
    if get_origin(setting.type) is Literal:
        for choice in given, value:
            if choice in options:
                return options[options.index(choice)]
        raise wrong(f"one of: {', '.join(str(o).lower() for o in options if o is not None)}")
    if setting.takes_list and isinstance(given, list | tuple) and given:
        items = tuple(_checked(setting, key, item) for item in given)
        return items if len(items) > 1 else items[0]
    kind: Any = options[0] if options else setting.type
    if isinstance(given, str) and setting.verbatim:
        return given
    if value is None and setting.may_be_none:
        return None
    if kind is str and isinstance(given, str | PathLike) and fspath(given):
        return fspath(given)
    if kind is str and callable(given):
        raise wrong("a name or a path, which can be stored. Save a spaCy pipeline with to_disk")
    if kind is bool and isinstance(value, Integral) and value in (0, 1):
        return bool(value)
    if kind not in (int, float) or not isinstance(value, Real) or isinstance(value, bool):
        raise wrong(_KINDS[kind])
    low, high = setting.low, setting.high
    if not low <= cast(float, value) < high:
        raise wrong(f"at least {low:g}" + (f" and under {high:g}" if high < float("inf") else ""))
    if kind is int and value % 1:
        raise wrong(_KINDS[int])
    return kind(value)


def _parsed(text: str) -> Any:
    for parse in (int, float):
        with suppress(ValueError):
            return parse(text)
    return _WORDS.get(text.strip().lower(), text)


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Describes each change from `old` to `new`, for the keys that `new` has."""
    before = flatten(old)
    return [
        f"{key} is {json.dumps(before.get(key))} there and {json.dumps(value)} here"
        for key, value in flatten(new).items()
        if before.get(key) != (list(value) if isinstance(value, tuple) else value)
    ]
