"""Reads and validates the JSON files that describe stored folders."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from factsum_jax.console.errors import InputError

# A schema of types, required keys and list items, such as {"lang": str, "types": [str]}.
Shape = Any

_CURE = "Restore it, or make it again."


def read_json(path: Path, shape: Shape = dict) -> dict[str, Any]:
    """Returns the file's object, which has at least the keys of `shape`."""
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {path}: {error}. {_CURE}") from error
    if not isinstance(value, dict):
        raise InputError(f"{path} is not a JSON object. {_CURE}")
    check_shape(path, value, shape)
    return value


def read_versioned(path: Path, kind: str, version: int, shape: Shape = dict) -> dict[str, Any]:
    """Reads a file as `read_json` does, and refuses another format or a newer version."""
    value = read_json(path)
    if value.get("format") != kind:
        raise InputError(f"{path} does not describe a {kind}. Name a folder that factsum wrote.")
    check_shape(path, value, {"version": int})
    if not 1 <= value["version"] <= version:
        raise InputError(
            f"{path} has format version {value['version']}, and this release reads version "
            f"{version}. Upgrade factsum."
        )
    check_shape(path, value, shape)
    return value


def check_shape(path: Path, value: Any, shape: Shape) -> None:
    """Refuses a value from the file `path` that lacks a key, or has one of the wrong type."""
    if fault := next(_faults(value, shape, ""), None):
        raise InputError(f"{path} is damaged: {fault}. {_CURE}")


def _faults(value: Any, shape: Shape, key: str) -> Iterator[str]:
    if not isinstance(value, type(shape) if isinstance(shape, dict | list) else shape):
        yield f"its {key} is {json.dumps(value)[:40]}"
    elif isinstance(shape, list):
        for at, item in enumerate(value):
            yield from _faults(item, shape[0], f"{key}[{at}]")
    elif isinstance(shape, dict):
        for name, inner in shape.items():
            place = f"{key}.{name}" if key else name
            yield from (
                _faults(value[name], inner, place) if name in value else [f"it has no {place}"]
            )
