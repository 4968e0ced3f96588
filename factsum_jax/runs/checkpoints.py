"""Orbax checkpoints: the weights, the optimiser's state and the place in the data.

A folder with a step's number for its name is whole: it gets that name last, and loses it first.
In a bucket, its `COMMIT` file does that job.
"""

import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp
from flax import nnx
from jax import Array

from factsum_jax import hosts
from factsum_jax.errors import InputError, first_line
from factsum_jax.paths import absolute, is_remote, remove_tree
from factsum_jax.progress import log
from factsum_jax.records.packing import Cursor
from factsum_jax.runs.folder import COMMIT, RunFolder

State = TypeVar("State", bound=NamedTuple)  # Each field is a tree of arrays, and an item.

_UNFINISHED = ".orbax-checkpoint-tmp"


class Saver:
    """Writes in the background, one checkpoint at a time."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        hosts.by_lead(self._remove_unfinished)
        self._writer = ocp.AsyncCheckpointer(ocp.CompositeCheckpointHandler())

    def save(self, step: int, state: NamedTuple, cursor: Cursor) -> None:
        """Returns when the state has been copied from the devices."""
        arrays = {item: _named(tree) for item, tree in state._asdict().items()}
        sums = {item: _checksums(named) for item, named in arrays.items()}
        items = ocp.args.Composite(
            **{item: ocp.args.StandardSave(named) for item, named in arrays.items()},
            cursor=ocp.args.JsonSave(cursor._asdict()),
            checksums=ocp.args.JsonSave(sums | {"cursor": _cursor_checksum(cursor)}),
        )
        with self._writing():
            self._finish()
            self._writer.save(absolute(self._folder.checkpoint(step)), args=items)

    def close(self) -> None:
        with self._writing(), closing(self._writer):
            self._finish()

    def _finish(self) -> None:
        """Old checkpoints go only when the newest is whole."""
        self._writer.wait_until_finished()
        folder = self._folder
        for step in set(folder.steps()) - folder.steps_to_keep() if hosts.is_lead() else ():
            if is_remote(path := folder.checkpoint(step)):
                (path / COMMIT).unlink()
            else:
                path = path.rename(path.with_suffix(_UNFINISHED))
            remove_tree(path)

    def _remove_unfinished(self) -> None:
        whole = set(map(str, self._folder.steps()))
        for path in list(self._folder.checkpoints.glob("*")):
            if _UNFINISHED in path.name or (path.name.isdecimal() and path.name not in whole):
                remove_tree(path)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore's are ValueErrors.
            raise InputError(
                f"Cannot write a checkpoint in {self._folder.checkpoints}: {first_line(error)}. "
                "The earlier ones are whole. Make room, and run the same command to go on."
            ) from error


def resume(folder: RunFolder, like: State) -> tuple[State, Cursor]:
    """From the newest checkpoint that is sound. Newer ones are set aside under other names.

    `like` has each array's shape and sharding, whatever the mesh that wrote it.
    """
    damaged: dict[Path, InputError] = {}
    for path in map(folder.checkpoint, reversed(folder.steps())):
        try:
            cursor = hosts.together(partial(_restore_cursor, path))
            trees = {}
            for item, tree in like._asdict().items():
                trees[item] = hosts.together(partial(_restore_tree, path, item, tree))
                hosts.together(partial(_verify_tree, path, item, trees[item]))
        except InputError as error:
            damaged[path] = error
            continue
        hosts.by_lead(partial(_set_aside, damaged, path))
        return like._replace(**trees), cursor
    raise next(iter(damaged.values()))


def restore_params(folder: RunFolder, step: int, like: nnx.State) -> nnx.State:
    """To this host's devices, whatever the others do."""
    params = _restore_tree(folder.checkpoint(step), "params", like)
    _verify_tree(folder.checkpoint(step), "params", params)
    return params


def _set_aside(damaged: dict[Path, InputError], sound: Path) -> None:
    for path, fault in damaged.items():
        names = (path.with_suffix(f".damaged-{number}") for number in count(1))
        aside = path.rename(next(name for name in names if not name.exists()))
        log.warning(
            f"The checkpoint {path} is damaged: {first_line(fault.__cause__ or fault)}. It is "
            f"kept as {aside.name}, and the run goes back to step {sound.name}."
        )


def _named(tree: Any) -> dict[str, Any]:
    """Arrays by their paths, so that the stored layout does not depend on a library's classes."""
    return {
        jax.tree_util.keystr(path, simple=True, separator=".").removesuffix(".value"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _restore_tree(path: Path, item: str, like: Any) -> Any:
    shapes = _named(like)
    with _reading(path):
        arrays = _restore(path, item, ocp.args.StandardRestore(shapes))
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in shapes])


def _verify_tree(path: Path, item: str, tree: Any) -> None:
    with _reading(path):
        _verify(path, item, _checksums(_named(tree)))


def _restore_cursor(path: Path) -> Cursor:
    with _reading(path):
        cursor = Cursor(**_restore(path, "cursor", ocp.args.JsonRestore()))
        _verify(path, "cursor", _cursor_checksum(cursor))
    return cursor


def _restore(path: Path, item: str, args: Any) -> Any:
    # Orbax would wait for the other hosts, and so hang on one whose read has failed.
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    handler = ocp.CompositeCheckpointHandler()
    with closing(ocp.Checkpointer(handler, multiprocessing_options=alone)) as reader:
        return reader.restore(absolute(path), args=ocp.args.Composite(**{item: args}))[item]


def _verify(path: Path, item: str, found: object) -> None:
    """Orbax would read a flipped bit as a weight. A checkpoint with no checksums goes unchecked."""
    has_sums = (path / "checksums").exists()
    if has_sums and _restore(path, "checksums", ocp.args.JsonRestore())[item] != found:
        raise ValueError(f"its {item} item fails its checksum")


def _checksums(arrays: dict[str, Array]) -> dict[str, int]:
    return {name: int(_sum_of_words(array)) for name, array in arrays.items()}


@jax.jit
def _sum_of_words(x: Array) -> Array:
    """It wraps around, so it is exact, and the same on any mesh."""
    return x.view(jnp.uint32).sum(dtype=jnp.uint32)


def _cursor_checksum(cursor: Cursor) -> int:
    return zlib.crc32(str(list(cursor)).encode())


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (MemoryError, jax.errors.JaxRuntimeError):  # These say nothing about the files.
        raise
    except Exception as error:  # Orbax wraps a failed read in a bare Exception.
        raise InputError(
            f"Cannot read the checkpoint {path}: {first_line(error)}. "
            "Copy it again, or move it away to go back to the one before."
        ) from error
