"""Handles paths that may be in a Google Cloud Storage bucket, by `etils.epath` as Orbax does."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal, cast

from factsum_jax.console.errors import InputError, first_line

AnyPath = str | PathLike[str]

# epath reads this at its first use. TensorFlow's file objects lack much of Python's API.
os.environ["EPATH_USE_TF"] = "false"

_URL = re.compile(r"\w\w+://")
_BUCKET = re.compile(r"gs://[^/]+")


def as_path(name: AnyPath) -> Path:
    if not (bucket := _BUCKET.match(fspath(name))):
        return local_path(name, "Name a local path, or one in a gs:// bucket.")
    _check_bucket(bucket[0])
    from etils import epath

    return cast(Path, epath.Path(name))


def local_path(name: AnyPath, cure: str = "This has to be a local path.") -> Path:
    """Returns a local path, and refuses a URL, which `Path` would take for a folder."""
    if _URL.match(fspath(name)):
        raise InputError(f"Cannot use {fspath(name)}. {cure}")
    return Path(name)


def is_remote(path: AnyPath) -> bool:
    return _BUCKET.match(fspath(path)) is not None


def absolute(path: Path) -> Path:
    """Makes a path absolute. epath's own method would put the working folder before `gs://`."""
    return path if is_remote(path) else path.absolute()


def upload(local: Path, remote: Path) -> None:
    """Copies a file to a bucket, atomically."""
    with _bucket_errors(f"write {remote}"):
        _storage().put_file(str(local), str(remote))


def remove_tree(folder: Path) -> None:
    if folder.exists():
        _storage().rm(str(folder), recursive=True) if is_remote(folder) else shutil.rmtree(folder)


def file_sizes(folder: Path) -> dict[str, int]:
    """Returns the size of each file in a folder, by name. For a bucket, that is one request."""
    if is_remote(folder):
        listing = _storage().ls(str(folder), detail=True)
        return {entry["name"].rpartition("/")[2]: entry["size"] for entry in listing}
    return {path.name: path.stat().st_size for path in folder.iterdir() if path.is_file()}


def read_ranges(ranges: Sequence[tuple[Path, int, int]]) -> list[bytes]:
    """Reads each `(path, offset, size)`. Those in a bucket are all asked for at once."""
    if ranges and is_remote(ranges[0][0]):
        requests = [(str(path), start, start + size) for path, start, size in ranges]
        with _bucket_errors(f"read from {ranges[0][0].parent}"):
            return _storage().cat_ranges(*map(list, zip(*requests, strict=True)), on_error="raise")
    found = []
    for path, start, size in ranges:
        with open(path, "rb", buffering=0) as file:
            file.seek(start)
            found.append(file.read(size))
    return found


@cache
def _storage() -> Any:
    import fsspec

    # Other hosts write too, and so does TensorStore, so a cached listing would go stale.
    fsspec.config.conf.setdefault("gs", {})["use_listings_cache"] = False
    return fsspec.filesystem("gs")


@cache
def _check_bucket(bucket: str) -> None:
    with _bucket_errors(f"list the bucket {bucket}"):
        _storage().ls(bucket)


@contextmanager
def _bucket_errors(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # gcsfs, its HTTP client and google-auth share no base class.
        raise InputError(
            f"Cannot {what} ({type(error).__name__}: {first_line(error)}). Check the bucket's "
            "name, the network and your Google Cloud credentials."
        ) from error


def bundled(folder: Literal["configs", "data_prep"]) -> dict[str, Path]:
    """Lists the presets or recipes by name. They lie inside an installed package, or beside it."""
    package = Path(__file__).parents[1]
    root = package if (package / folder).is_dir() else package.parent
    return {path.stem: path for path in sorted((root / folder).glob("*.py"))}
