"""Maps a function over all cores, in order, reading no further ahead than the workers need."""

import gc
import math
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import chain, islice
from multiprocessing import current_process, get_context, resource_tracker
from typing import Any, TypeVar

import loky
import psutil

from factsum_jax.console.garbage import collect_less_often

Item = TypeVar("Item")
Result = TypeVar("Result")
Submit = Callable[..., Future[Any]]  # As `Executor.submit`.

CHUNK, _SMALL_CHUNK = 64, 12
_LEAST_PART = 256
_CHARACTERS = 2_000_000  # A chunk of long texts closes early.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}
_UNFORKABLE = ("jax", "torch", "tensorflow", "cupy", "tokenizers", "pyarrow", "rattler")
NO_ACCELERATOR = {"JAX_PLATFORMS": "cpu"}  # Or loading a tagger would start the accelerator.


def part_size(rows: int) -> int:
    """Returns how many rows are saved, or sent to Beam, as one part.

    It grows as the square root of the job: a million rows make 63 parts.
    """
    return max(_LEAST_PART, 16 * math.isqrt(rows))


def chunked(
    items: Iterable[Item],
    size: int,
    characters: Callable[[Item], int] = lambda item: 0,
    most_characters: int = _CHARACTERS,
) -> Iterator[list[Item]]:
    """Groups the items in lists of `size`. A list closes early at `most_characters`."""
    chunk: list[Item] = []
    held = 0
    for item in items:
        chunk.append(item)
        held += characters(item)
        if len(chunk) == size or held >= most_characters:
            yield chunk
            chunk, held = [], 0
    if chunk:
        yield chunk


def map_chunks(
    function: Callable[[list[Item]], list[Result]],
    items: Iterable[Item],
    characters: Callable[[Item], int] = lambda item: 0,
    here_only: bool = False,
    may_fork: bool = False,
) -> Iterator[Result]:
    """Applies `function` to chunks of `items`. It is pickled, so it should load its own models.

    This process runs a chunk itself whenever the workers are busy. With `here_only` it runs them
    all, and nothing is pickled. With `may_fork`, where that is safe, it runs a few items first and
    then forks, so that the workers inherit the loaded models.
    """
    chunks = chunked(items, CHUNK, characters)
    first = list(islice(chunks, 1 if here_only else loky.cpu_count()))
    if (workers := len(first) - 1) < 1:
        for chunk in chain(first, chunks):
            yield from function(chunk)
        return
    pending: deque[Future[list[Result]]] = deque()
    if may_fork and _can_fork():
        yield from function(first[0][:_SMALL_CHUNK])
        first[0] = first[0][_SMALL_CHUNK:]
    with worker_pool(workers, may_fork and _can_fork()) as submit:
        for chunk in _with_small_tail(filter(None, chain(first, chunks)), 3 * workers):
            if sum(not job.done() for job in pending) < 2 * workers:
                pending.append(submit(function, chunk))
            else:
                pending.append(_run_here(function, chunk))
            while pending and (pending[0].done() or len(pending) > 4 * len(first)):
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()


def _with_small_tail(chunks: Iterable[list[Item]], count: int) -> Iterator[list[Item]]:
    """Cuts the last `count` chunks up, so that all processes finish at about the same time."""
    ahead = deque[list[Item]]()
    for chunk in chunks:
        ahead.append(chunk)
        if len(ahead) > count:
            yield ahead.popleft()
    for chunk in ahead:
        yield from chunked(chunk, _SMALL_CHUNK)


@contextmanager
def worker_pool(workers: int, forks: bool = False) -> Iterator[Submit]:
    """Yields a `submit` whose processes start at its first call, and are killed after the block.

    A daemonic process, such as a `multiprocessing.Pool` worker, cannot have children, so it does
    the work itself.
    """
    # By default loky spawns, which is safe beside JAX, and does not re-import `__main__`.
    pool = loky.ProcessPoolExecutor(
        workers,
        context=get_context("fork") if forks else None,
        initializer=_start_worker,
        initargs=(os.getpid(),),
        env=_ONE_THREAD | NO_ACCELERATOR,  # A fork ignores this, and has not loaded JAX.
    )

    def submit(function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        with _signals_blocked():
            return pool.submit(function, *arguments)

    try:
        yield _run_here if current_process().daemon else submit
    finally:
        pool.shutdown(kill_workers=True)


def _can_fork() -> bool:
    """Says whether forking is safe: there is no other thread, and no threaded library."""
    is_alone = threading.active_count() == 1 and current_process().name == "MainProcess"
    return sys.platform == "linux" and is_alone and sys.modules.keys().isdisjoint(_UNFORKABLE)


def _run_here(function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    done: Future[Result] = Future()
    done.set_result(function(*arguments))
    return done


@contextmanager
def _signals_blocked() -> Iterator[None]:
    """Blocks SIGINT and SIGTERM, so that processes started in the block inherit the mask.

    A terminal or a scheduler signals every process, but the parent should stop its workers.
    """
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # If it started in the block, it would clear the mask.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker(parent: int) -> None:
    """Sets a worker up, with a thread that exits if the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    collect_less_often()
    gc.freeze()  # What a fork inherited, such as an open file, is its parent's to close.

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            job = psutil.Process(parent)
            while job.is_running() and job.status() != psutil.STATUS_ZOMBIE:
                time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
