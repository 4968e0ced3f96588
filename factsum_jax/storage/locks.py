"""Keeps two jobs from writing to one place.

The OS frees a killed job's `flock`. Buckets and some cluster file systems have no such lock, so
there a job holds a lease: a file that it rewrites as a heartbeat.
"""

import ctypes
import errno
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from factsum_jax.console.errors import InputError, writing
from factsum_jax.console.progress import log
from factsum_jax.storage.paths import is_remote

LOCK = ".lock"
_BEAT = 10.0  # Seconds between renewals of a lease.
_MISSED = 6  # Renewals that a job may miss before it is taken for dead.
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)
_leases: set[tuple[Path, int]] = set()  # Each with the thread that holds it.


class _TakenError(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"Another job is writing {path}. Wait for it, or choose another place.")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder and locks it, or raises `InputError` if another job holds it."""
    with _locking(folder / LOCK, folder):
        yield


@contextmanager
def awaited(folder: Path) -> Iterator[None]:
    """Locks the folder as `locked` does, but waits for its turn."""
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
    """Locks one file as `locked` does a folder."""
    lock = path.with_name(f".{path.name}{LOCK}")
    with _locking(lock, path):
        try:
            yield
        finally:
            if not is_remote(lock):
                discard(lock)


def flock(
    lock: Path, timeout: float = 0, is_reentrant: bool = False
) -> AbstractContextManager[Any] | None:
    """Takes the file system's lock, or raises TimeoutError. Returns None if it has no locks."""
    try:  # filelock's soft lock never expires if another host left it.
        native = FileLock(lock, is_singleton=is_reentrant, fallback_to_soft=False)
        return native.acquire(timeout=timeout)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        return None


def discard(lock: Path) -> None:
    """Deletes a lock's file while it is held. Windows refuses, and deletes it on release."""
    with suppress(OSError):
        lock.unlink()


def _locking(lock: Path, path: Path) -> AbstractContextManager[Any]:
    if not is_remote(lock):
        with writing(path):
            lock.parent.mkdir(parents=True, exist_ok=True)
            try:
                if taken := flock(lock, is_reentrant=True):
                    return taken
            except Timeout as error:
                raise _TakenError(path) from error
    return nullcontext() if (lock, threading.get_ident()) in _leases else _leased(lock, path)


@contextmanager
def _leased(lock: Path, path: Path) -> Iterator[None]:
    if first_seen := _read(lock):
        log.info(f"Waiting up to {_MISSED * _BEAT:g} s to see if another job still writes {path}.")
        for _ in range(_MISSED):
            time.sleep(_BEAT)
            if _read(lock) not in (first_seen, ""):
                raise _TakenError(path)
    holder = lock, threading.get_ident()
    owner, over = secrets.token_hex(8), threading.Event()
    with writing(path):
        _write(lock, owner)
    time.sleep(_BEAT / 5)  # Of two that start together, the later writer wins.
    if not _read(lock).startswith(owner):
        raise _TakenError(path)
    renewer = threading.Thread(target=_renew, args=(holder, owner, over), daemon=True)
    renewer.start()
    _leases.add(holder)
    try:
        yield
    finally:
        _leases.remove(holder)
        over.set()
        renewer.join()
        if _read(lock).startswith(owner):
            lock.unlink()


def _renew(holder: tuple[Path, int], owner: str, over: threading.Event) -> None:
    lock, thread = holder
    for beat in count():
        if over.wait(_BEAT):
            return
        with suppress(Exception):  # Whatever the network did, the next beat tries again.
            if not (_read(lock) or owner).startswith(owner):
                log.error(f"Another job has taken over {lock.parent}, so this one stops.")
                stop = ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(*stop)  # It need not be the main one.
                return
            _write(lock, f"{owner} {beat}")


def _read(lock: Path) -> str:
    return lock.read_bytes().decode(errors="replace") if lock.exists() else ""


def _write(lock: Path, text: str) -> None:
    """Never leaves the file empty, even for a moment, because an empty lease is free."""
    with lock.open("r+b" if not is_remote(lock) and lock.exists() else "wb") as file:
        file.write(text.encode().ljust(64))
