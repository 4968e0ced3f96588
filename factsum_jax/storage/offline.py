"""Reads a folder that `factsum fetch` filled, in place of the network.

An environment variable names the folder, so that worker processes inherit it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from factsum_jax.console.errors import InputError
from factsum_jax.storage.json_files import read_versioned

VARIABLE = "FACTSUM_OFFLINE"
INDEX, FORMAT, VERSION = "fetched.json", "factsum fetched folder", 1

# The index lists downloads by name, and custom files ("own") by their original paths.
Kind = Literal["downloaded", "own"]


@contextmanager
def using(name: str | None) -> Iterator[None]:
    if name is None:
        yield
        return
    _listed(Path(name), "own")
    before, os.environ[VARIABLE] = os.environ.get(VARIABLE, ""), name
    try:
        yield
    finally:
        os.environ[VARIABLE] = before


def folder() -> Path | None:
    return Path(name) if (name := os.environ.get(VARIABLE)) else None


def downloaded(name: str) -> Path | None:
    """Returns a download's copy in the offline folder. None means that the network may be used."""
    if (root := folder()) is None:
        return None
    if name not in (listed := _listed(root, "downloaded")):
        held = ", ".join([*listed, *_listed(root, "own")]) or "nothing"
        raise InputError(
            f"{name} is not in {root}, which holds {held}. "
            "Add it with `factsum fetch`, on a machine that has a network."
        )
    return root / listed[name]


def local_path(name: str) -> str:
    """Returns a custom file's path as given or, if that is missing, its offline copy's."""
    if (root := folder()) is None or Path(name).exists():
        return name
    listed = {Path(path): place for path, place in _listed(root, "own").items()}
    return str(root / listed[Path(name)]) if Path(name) in listed else name


def commit_of(name: str) -> str | None:
    """Returns the hub's commit that a model was fetched at, if the folder records it."""
    root = folder()
    return read_index(root).get("commits", {}).get(name) if root else None


def read_index(root: Path) -> dict[str, Any]:
    if not (root / INDEX).is_file():
        raise InputError(f"{root} has no {INDEX}. Name a folder that `factsum fetch` wrote.")
    return read_versioned(root / INDEX, FORMAT, VERSION, {"downloaded": dict, "own": dict})


def _listed(root: Path, kind: Kind) -> dict[str, str]:
    return read_index(root)[kind]
