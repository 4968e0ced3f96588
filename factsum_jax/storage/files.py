"""Writes files atomically, and never over an input."""

import gzip
import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from factsum_jax.console.errors import InputError, writing
from factsum_jax.storage.locks import LOCK, locked
from factsum_jax.storage.paths import is_remote, upload
from factsum_jax.storage.scratch import PARTIAL, scratch

_STREAM = re.compile(r"-|/dev/(?:stdout|stderr|fd/\d+)")  # These may lead to a redirected file.
_NOT_JSON = (".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".source", ".target", ".hypo")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which is renamed to `path` if the block succeeds."""
    _check_is_file(path)
    if is_remote(path):
        with tempfile.TemporaryDirectory(prefix="factsum-") as folder:
            yield Path(folder, path.name)
            upload(Path(folder, path.name), path)
        return
    target = path.resolve()  # A link is written through.
    with ExitStack() as stack:
        with writing(path):
            partial = stack.enter_context(scratch(target.parent)) / path.name
        yield partial
        _sync(partial)
        partial.replace(target)


@contextmanager
def staged_folder(folder: Path, marker: str) -> Iterator[Path]:
    """Yields a hidden subfolder, whose files move up into `folder` once it holds `marker`.

    Write that file last. If a job is killed during the move, the next one finishes it.
    """
    staging = folder / PARTIAL

    def commit() -> None:
        if (staging / marker).exists():
            files = [path for path in staging.iterdir() if not path.name.startswith(PARTIAL)]
            for path in files:
                _sync(path)
            move_up(files, folder, marker)
        shutil.rmtree(staging, ignore_errors=True)

    with locked(folder):
        commit()
        staging.mkdir()
        try:
            yield staging
        finally:
            commit()


def is_half_moved(folder: Path, marker: str) -> bool:
    """Says whether a job was killed after it had built all the files of a `staged_folder`."""
    staging = folder / PARTIAL
    return staging.is_dir() and any((place / marker).is_file() for place in (staging, folder))


def move_up(files: Iterable[Path], folder: Path, marker: str) -> None:
    """Moves finished files into `folder`.

    `marker` vouches for the other files, so the old one is deleted first and the new one moved
    last.
    """
    (folder / marker).unlink(missing_ok=True)
    for path in sorted(files, key=lambda path: path.name == marker):
        path.replace(folder / path.name)


def _sync(path: Path) -> None:
    """Calls fsync, so that a crash cannot leave the renamed file empty."""
    with path.open("r+b") as file:  # Windows syncs only a handle that may write.
        os.fsync(file)


def _check_is_file(path: Path) -> None:
    if _STREAM.fullmatch(str(path)) or (path.exists() and not path.is_file()):
        raise InputError(f"{path} is a folder, a pipe or a device. Name a file to write.")


def check_not_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuses an output that is the same file as an input, even through a link."""
    existing = [path for path in outputs if path.exists()]
    for given in inputs if existing else ():
        for path in existing:
            is_local = not is_remote(path) and not is_remote(given)
            if (given.exists() and path.samefile(given)) if is_local else str(path) == str(given):
                raise InputError(f"{path} is both an input and an output. Write somewhere else.")


def text_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def text_writer(path: Path, encoding: str = "utf-8") -> Iterator[IO[str]]:
    """Opens a text file that is written atomically, and gzipped if its name ends in .gz."""
    opener: Callable[..., IO[str]] = gzip.open if path.suffix.lower() == ".gz" else open
    # A lone surrogate in a copied field is written as the escape that it was read from.
    with (
        staged(path) as partial,
        opener(partial, "wt", encoding=encoding, errors="backslashreplace", newline="") as file,
    ):
        yield file


def check_rows_path(path: Path) -> None:
    _check_is_file(path)
    if text_suffix(path) in _NOT_JSON:
        raise InputError(f"{path}: this output is JSON Lines. End its name in .jsonl or .jsonl.gz.")


@contextmanager
def row_writer(path: Path) -> Iterator[Callable[[Any], object]]:
    check_rows_path(path)
    with text_writer(path) as file:
        yield lambda row: file.write(json_line(row))


def json_line(row: Any) -> str:
    """Formats a row as a line of JSON. What JSON has no type for, such as a date, becomes text."""
    return json.dumps(row, ensure_ascii=False, default=str) + "\n"


def write_json(path: Path, value: Any) -> None:
    with staged(path) as partial:
        partial.write_bytes(json.dumps(value, indent=2).encode() + b"\n")


def is_vacant(folder: Path) -> bool:
    """Says whether `folder` can be filled without touching anything of the user's."""
    return not folder.exists() or (
        folder.is_dir() and all(path.name.startswith((PARTIAL, LOCK)) for path in folder.iterdir())
    )


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
