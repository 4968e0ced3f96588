"""Keeps two jobs from writing one place: by the file system's lock, or in a bucket by a lease."""

import _thread
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from factsum_jax.errors import InputError, writing
from factsum_jax.paths import is_remote
from factsum_jax.progress import log

LOCK = ".lock"
_BEAT = 10.0  # Seconds between renewals of a lease.
_MISSED = 6  # Renewals that a job may miss before it is taken for dead.
_leases: set[Path] = set()


class _TakenError(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"Another job is writing {path}. Wait for it, or choose another place.")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder, and keeps other jobs from writing it."""
    with _locking(folder / LOCK, folder):
        yield


@contextmanager
def awaited(folder: Path) -> Iterator[None]:
    """As `locked`, but waits for its turn."""
    with ExitStack() as lock:
        for attempt in count():
            with suppress(_TakenError):
                lock.enter_context(locked(folder))
                break
            if not attempt:
                log.info(f"Waiting for another job to finish with {folder}.")
            time.sleep(min(attempt + 1, 10) / 10)
        yield


@contextmanager
def held(path: Path) -> Iterator[None]:
    """Keeps other jobs from writing the file."""
    lock = path.with_name(f".{path.name}{LOCK}")
    with _locking(lock, path):
        try:
            yield
        finally:
            if not is_remote(lock):
                lock.unlink(missing_ok=True)


def _locking(lock: Path, path: Path) -> AbstractContextManager[Any]:
    if is_remote(lock):
        return nullcontext() if lock in _leases else _leased(lock, path)
    with writing(path):
        lock.parent.mkdir(parents=True, exist_ok=True)
        try:
            return FileLock(lock, is_singleton=True).acquire(timeout=0)
        except Timeout as error:
            raise _TakenError(path) from error


@contextmanager
def _leased(lock: Path, path: Path) -> Iterator[None]:
    """Nothing frees a killed job's lock in a bucket, so a live job keeps rewriting its own."""
    if first_seen := _read(lock):
        log.info(f"Waiting up to {_MISSED * _BEAT:g} s to see if another job still writes {path}.")
        for _ in range(_MISSED):
            time.sleep(_BEAT)
            if _read(lock) not in (first_seen, ""):
                raise _TakenError(path)
    owner, over = secrets.token_hex(8), threading.Event()
    with writing(path):
        lock.write_text(owner)
    time.sleep(_BEAT / 5)  # Of two that start together, the later writer wins.
    if _read(lock) != owner:
        raise _TakenError(path)
    renewer = threading.Thread(target=_renew, args=(lock, owner, over), daemon=True)
    renewer.start()
    _leases.add(lock)
    try:
        yield
    finally:
        _leases.remove(lock)
        over.set()
        renewer.join()
        if _read(lock).startswith(owner):
            lock.unlink()


def _renew(lock: Path, owner: str, over: threading.Event) -> None:
    for beat in count():
        if over.wait(_BEAT):
            return
        with suppress(Exception):  # Whatever the network did, the next beat tries again.
            if not (_read(lock) or owner).startswith(owner):
                log.error(f"Another job has taken over {lock.parent}, so this one stops.")
                return _thread.interrupt_main()
            lock.write_text(f"{owner} {beat}")


def _read(lock: Path) -> str:
    return lock.read_text() if lock.exists() else ""
