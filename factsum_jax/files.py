"""Writing so that a file is either whole or absent, and reading versioned JSON back."""

import gzip
import hashlib
import json
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from factsum_jax.errors import InputError, writing
from factsum_jax.locks import LOCK, locked
from factsum_jax.paths import is_remote, upload

PARTIAL = ".partial"
_STREAM = re.compile(r"-|/dev/(?:stdout|stderr|fd/\d+)")  # These may lead to a redirected file.
_NOT_JSON = (".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".source", ".target", ".hypo")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A hidden place to build a file in, which becomes `path` if all goes well."""
    _check_is_file(path)
    if is_remote(path):
        with tempfile.TemporaryDirectory(prefix="factsum-") as scratch:
            yield Path(scratch, path.name)
            upload(Path(scratch, path.name), path)
        return
    target = path.resolve()  # A link is written through.
    staging = target.with_name(f"{PARTIAL}-{secrets.token_hex(4)}")
    with writing(path):
        staging.mkdir(parents=True)
    try:
        yield staging / path.name
        with (staging / path.name).open("rb") as file:
            os.fsync(file)  # Or a machine that is lost could leave the name without the content.
        (staging / path.name).replace(target)
    finally:
        shutil.rmtree(staging)


@contextmanager
def staged_folder(folder: Path, marker: str) -> Iterator[Path]:
    """A hidden place to build files in, which move up into `folder` if all goes well."""
    staging = folder / PARTIAL
    with locked(folder):
        shutil.rmtree(staging, ignore_errors=True)  # Left by a job that was killed.
        staging.mkdir()
        try:
            yield staging
            move_up(staging.iterdir(), folder, marker)
        finally:
            shutil.rmtree(staging)


def move_up(files: Iterable[Path], folder: Path, marker: str) -> None:
    """The file `marker` says that the others are whole, so the old goes first and the new last."""
    (folder / marker).unlink(missing_ok=True)
    for path in sorted(files, key=lambda path: path.name == marker):
        path.replace(folder / path.name)


def _check_is_file(path: Path) -> None:
    if _STREAM.fullmatch(str(path)) or (path.exists() and not path.is_file()):
        raise InputError(f"{path} is a folder, a pipe or a device. Name a file to write.")


def check_not_input(path: Path, inputs: Collection[Path]) -> None:
    if path.resolve() in [given.resolve() for given in inputs]:
        raise InputError(f"{path} is both the input and the output. Write to another file.")


def text_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def text_writer(path: Path, encoding: str = "utf-8") -> Iterator[IO[str]]:
    """A file that is whole or absent, gzipped if the name says so."""
    opener: Callable[..., IO[str]] = gzip.open if path.suffix.lower() == ".gz" else open
    # A lone surrogate in a field that is only carried along goes out as the escape it came as.
    with (
        staged(path) as partial,
        opener(partial, "wt", encoding=encoding, errors="backslashreplace", newline="") as file,
    ):
        yield file


def check_rows_path(path: Path, *, made_from: Path | None = None) -> None:
    check_not_input(path, [] if made_from is None else [made_from])
    _check_is_file(path)
    if text_suffix(path) in _NOT_JSON:
        raise InputError(f"{path}: this output is JSON Lines. End its name in .jsonl or .jsonl.gz.")


@contextmanager
def row_writer(path: Path, *, made_from: Path | None = None) -> Iterator[Callable[[Any], object]]:
    check_rows_path(path, made_from=made_from)
    with text_writer(path) as file:
        yield lambda row: file.write(json_line(row))


def json_line(row: Any) -> str:
    """What JSON has no type for, such as Parquet's dates, becomes text."""
    return json.dumps(row, ensure_ascii=False, default=str) + "\n"


def write_json(path: Path, value: Any) -> None:
    with staged(path) as partial:
        partial.write_text(json.dumps(value, indent=2) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Restore it, or make it again.") from error
    if not isinstance(value, dict):
        raise InputError(f"{path} is not a JSON object. Restore it, or make it again.")
    return value


def read_versioned(path: Path, kind: str, version: int) -> dict[str, Any]:
    value = read_json(path)
    if value.get("format") != kind:
        raise InputError(f"{path} does not describe a {kind}. Name a folder that factsum wrote.")
    if value.get("version") != version:
        raise InputError(
            f"{path} has format version {value.get('version')}, and this release reads version "
            f"{version}. Upgrade factsum."
        )
    return value


def is_vacant(folder: Path) -> bool:
    """Whether `folder` can be filled without touching anything of the user's."""
    return not folder.exists() or (
        folder.is_dir() and all(path.name in (PARTIAL, LOCK) for path in folder.iterdir())
    )


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
