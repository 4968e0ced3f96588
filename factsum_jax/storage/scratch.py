"""Makes hidden temporary folders, and cleans up those that killed jobs left."""

import re
import secrets
import shutil
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from factsum_jax.storage.locks import LOCK, discard, flock

PARTIAL = ".partial"
_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_NAME = re.compile(rf"{re.escape(PARTIAL)}(?:-[0-9a-f]{{8}}){{1,2}}")
_WEEK = 7 * 86_400  # Seconds.


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """Makes a folder in `parent` for the block, and removes any that killed jobs left there."""
    parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned(parent)
    folder = parent / f"{PARTIAL}-{_HOST}-{secrets.token_hex(4)}"
    with _claimed(folder, timeout=60):
        try:
            folder.mkdir()
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def remove_abandoned(parent: Path) -> None:
    """Removes the scratch folders that no job is using.

    On some file systems locks are missing, or local to a host. So unless a folder is this host's
    and can be locked, it must also be unchanged for a week.
    """
    names = {path.name.removesuffix(LOCK) for path in parent.glob(f"{PARTIAL}-*")}
    for folder in (parent / name for name in names if _NAME.fullmatch(name)):
        with suppress(OSError):  # It is in use, or is another user's.
            is_old = folder.exists() and _last_change(folder) < time.time() - _WEEK
            if is_old or folder.name.startswith(f"{PARTIAL}-{_HOST}-"):
                with _claimed(folder, timeout=0) as is_locked:
                    if is_old or is_locked:
                        shutil.rmtree(folder)


@contextmanager
def _claimed(folder: Path, timeout: float) -> Iterator[bool]:
    lock = folder.with_name(folder.name + LOCK)
    with (taken := flock(lock, timeout)) or nullcontext():
        try:
            yield taken is not None
        finally:
            discard(lock)


def _last_change(folder: Path) -> float:
    return max(path.stat().st_mtime for path in (folder, *folder.iterdir()))
