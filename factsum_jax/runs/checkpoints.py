"""Saves and restores Orbax checkpoints: the weights, the optimiser's state and the data cursor.

A checkpoint's folder is named after its step only while it is complete: it is renamed after
writing, and again before deleting. In a bucket, its `COMMIT` file marks that instead.
"""

import errno
import json
import re
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp
from flax import nnx
from jax import Array

from factsum_jax.console.errors import InputError, disk_full_error, first_line
from factsum_jax.console.progress import log
from factsum_jax.distributed import hosts
from factsum_jax.records.packing import Cursor
from factsum_jax.runs.folder import COMMIT, VALIDATION, RunFolder
from factsum_jax.runs.log_lines import Line
from factsum_jax.storage.files import write_json
from factsum_jax.storage.paths import absolute, is_remote, remove_tree

State = TypeVar("State", bound=NamedTuple)  # Each field is a pytree, saved as one item.
Item = TypeVar("Item")

_UNFINISHED = ".orbax-checkpoint-tmp"
_starting = Lock()  # Orbax numbers a save by a counter that the whole process shares.
_PAUSES = (0.5, 2.0)  # Seconds before each retry of a read.
# A file that is missing, cut short or garbled. Orbax's KeyError is an item that is missing.
_DAMAGE = (FileNotFoundError, NotADirectoryError, KeyError, json.JSONDecodeError, UnicodeError)
# TensorStore raises only ValueError, with a status code and any errno in its message.
_DAMAGE_TO_TENSORS = re.compile(
    r"^(?:NOT_FOUND|DATA_LOSS|OUT_OF_RANGE|FAILED_PRECONDITION)|Error decoding"
)
_OS_ERROR = re.compile(r"OS error (\d+)|os_error_code='(\d+)")


class _DamagedError(InputError):
    """A checkpoint's files are corrupt, and not just unreachable for now."""


class _ChecksumError(ValueError):
    """An item can be read, but is not what was saved."""


class Saver:
    """Writes in the background, one checkpoint at a time."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._writer = ocp.AsyncCheckpointer(ocp.CompositeCheckpointHandler())

    def save(self, step: int, state: NamedTuple, cursor: Cursor, metrics: Line) -> None:
        """Returns when the state has been copied from the devices. `metrics` are validation's."""
        arrays = {item: _named(tree) for item, tree in state._asdict().items()}
        sums = {item: _checksums(named) for item, named in arrays.items()}
        items = ocp.args.Composite(
            **{item: ocp.args.StandardSave(named) for item, named in arrays.items()},
            cursor=ocp.args.JsonSave(cursor._asdict()),
            **{VALIDATION: ocp.args.JsonSave(metrics)},
            checksums=ocp.args.JsonSave(sums | {"cursor": _cursor_checksum(cursor)}),
        )
        with self._writing():
            self._finish()
            with _starting:
                self._writer.save(absolute(self._folder.checkpoint(step)), args=items)

    def close(self) -> None:
        with self._writing(), closing(self._writer):
            self._finish()

    def _finish(self) -> None:
        """Waits for the save in progress, and only then removes the old checkpoints."""
        self._writer.wait_until_finished()
        folder = self._folder
        for step in set(folder.steps()) - folder.steps_to_keep() if hosts.is_lead() else ():
            if is_remote(path := folder.checkpoint(step)):
                (path / COMMIT).unlink()
            else:
                path = path.rename(path.with_suffix(_UNFINISHED))
            remove_tree(path)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore's are ValueErrors.
            full = disk_full_error(error)
            raise InputError(
                f"Cannot write a checkpoint in {self._folder.checkpoints}: "
                f"{full or _reason(error)}. The earlier ones are whole. "
                f"{'Make room' if full else 'Mend that'}, and run the same command to go on."
            ) from error


def tidy(folder: RunFolder) -> None:
    """Removes a killed job's unfinished saves, and restores lost metrics from the log."""
    whole = set(map(str, folder.steps()))
    for path in list(folder.checkpoints.glob("*")):
        if _UNFINISHED in path.name or (path.name.isdecimal() and path.name not in whole):
            remove_tree(path)
    for step, metrics in folder.metrics().items():
        if metrics is not None and folder.stored_metrics(step) is None:
            write_json(folder.metrics_file(step), metrics)


def resume(folder: RunFolder, like: State) -> tuple[State, Cursor]:
    """Restores the newest checkpoint that is sound. Damaged ones are renamed, and kept.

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
            if not any(hosts.gather(isinstance(error, _DamagedError))):
                raise
            damaged[path] = error
            continue
        hosts.by_lead(partial(_set_aside, damaged, path))
        return like._replace(**trees), cursor
    raise next(iter(damaged.values()))


def restore_params(folder: RunFolder, step: int, like: nnx.State) -> nnx.State:
    """Restores a checkpoint's weights to this host's devices, whatever the other hosts do."""
    params = _restore_tree(folder.checkpoint(step), "params", like)
    _verify_tree(folder.checkpoint(step), "params", params)
    return params


def _set_aside(damaged: dict[Path, InputError], sound: Path) -> None:
    for path, fault in damaged.items():
        names = (path.with_suffix(f".damaged-{number}") for number in count(1))
        aside = path.rename(next(name for name in names if not name.exists()))
        log.warning(
            f"The checkpoint {path} is damaged: {_reason(fault)}. It is "
            f"kept as {aside.name}, and the run goes back to step {sound.name}."
        )


def _named(tree: Any) -> dict[str, Any]:
    """Keys a tree's arrays by path, so that the stored layout depends on no library's classes."""
    return {
        jax.tree_util.keystr(path, simple=True, separator=".").removesuffix(".value"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _restore_tree(path: Path, item: str, like: Any) -> Any:
    shapes = _named(like)
    arrays = _read(path, lambda: _restore(path, item, ocp.args.StandardRestore(shapes)))
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in shapes])


def _verify_tree(path: Path, item: str, tree: Any) -> None:
    sums = _checksums(_named(tree))
    _read(path, lambda: _verify(path, item, sums))


def _restore_cursor(path: Path) -> Cursor:
    def checked() -> Cursor:
        stored = _restore(path, "cursor", ocp.args.JsonRestore())
        cursor = Cursor(*(stored[name] for name in Cursor._fields))
        _verify(path, "cursor", _cursor_checksum(cursor))
        return cursor

    return _read(path, checked)


def _restore(path: Path, item: str, args: Any) -> Any:
    # Orbax would wait for the other hosts, and so hang on one whose read has failed.
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    handler = ocp.CompositeCheckpointHandler()
    with closing(ocp.Checkpointer(handler, multiprocessing_options=alone)) as reader:
        return reader.restore(absolute(path), args=ocp.args.Composite(**{item: args}))[item]


def _verify(path: Path, item: str, found: object) -> None:
    """Compares an item's checksums with those that were saved.

    Orbax would read a flipped bit as a weight. A checkpoint with no checksums goes unchecked.
    """
    has_sums = (path / "checksums").exists()
    if has_sums and _restore(path, "checksums", ocp.args.JsonRestore())[item] != found:
        raise _ChecksumError(f"its {item} item fails its checksum")


def _checksums(arrays: dict[str, Array]) -> dict[str, int]:
    return {name: int(_sum_of_words(array)) for name, array in arrays.items()}


@jax.jit
def _sum_of_words(x: Array) -> Array:
    """Sums an array's bits as uint32. The sum wraps around, so it is the same on any mesh."""
    return x.view(jnp.uint32).sum(dtype=jnp.uint32)


def _cursor_checksum(cursor: Cursor) -> int:
    return zlib.crc32(str(list(cursor)).encode())


def _read(path: Path, read: Callable[[], Item]) -> Item:
    """Tries a read several times, and calls the checkpoint damaged only if every try says so.

    One try is not enough, because libraries report a file as missing if its `stat` fails.
    """
    faults: list[Exception] = []
    for pause in 0, *_PAUSES:
        time.sleep(pause)
        try:
            return read()
        except (MemoryError, jax.errors.JaxRuntimeError):  # These say nothing about the files.
            raise
        except Exception as error:  # Orbax wraps a failed read in a bare Exception.
            faults.append(error)
    try:  # Unlike a library's `exists`, this does not hide why a file is out of reach.
        for file in () if is_remote(path) else path.rglob("*"):
            file.stat()
    except OSError as error:
        faults.append(error)
    if transient := [fault for fault in faults if not _is_damage(fault)]:
        raise InputError(
            f"Cannot read the checkpoint {path}: {_reason(transient[-1])}. It may well be sound, "
            "so it stays. Run the command again, or move it away to go back to the one before."
        ) from transient[-1]
    raise _DamagedError(
        f"Cannot read the checkpoint {path}: {_reason(faults[-1])}. "
        "Copy it again, or move it away to go back to the one before."
    ) from faults[-1]


def _is_damage(error: BaseException) -> bool:
    error = _root_cause(error)
    if found := _OS_ERROR.search(text := str(error)):
        return int(found[1] or found[2]) in (errno.ENOENT, errno.ENOTDIR)
    return bool(_DAMAGE_TO_TENSORS.search(text)) or isinstance(error, (*_DAMAGE, _ChecksumError))


def _root_cause(error: BaseException) -> BaseException:
    return _root_cause(error.__cause__) if error.__cause__ else error


def _reason(error: BaseException) -> str:
    """Quotes the root cause, without the long description of the store that TensorStore adds."""
    return re.split(r" \[[a-z_ ]+='", first_line(_root_cause(error)))[0]
