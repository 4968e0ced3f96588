"""Deals a job's articles out to workers, runs those at once, and returns the results in order.

Each worker has its own batch, and takes its turns in a thread. XLA releases the GIL while it
computes, so threads are enough, and they share the weights and the compiled programs. Tasks are
read and reviewed in the caller's thread alone. Which articles share a batch never depends on
timing, so a job gives the same text each time that it is run.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from itertools import chain, cycle, islice
from threading import Event
from typing import Any, Generic, TypeVar

from factsum_jax.decoding.engine.engines import Engine
from factsum_jax.decoding.engine.worker import Constraint, Task, Worker
from factsum_jax.decoding.search.settings import SearchSettings
from factsum_jax.models.sled import Chunking

# Takes the tasks whose search just ended. Returns for each a constraint to retry with, or None.
Review = Callable[[list[Any]], Sequence[Constraint | None]]
AnyTask = TypeVar("AnyTask", bound=Task)

_LOOKAHEAD = 8  # At most this many batches of tasks are sorted by length together.
_PAUSE = 0.0005  # Seconds between the reading of two tasks, in which a worker can take the GIL.


def decode(
    engines: Sequence[Engine],
    search: SearchSettings,
    tasks: Iterable[AnyTask],
    batch_size: int,
    chunking: Chunking | None = None,
    review: Review | None = None,
) -> Iterator[AnyTask]:
    """Yields the tasks in their order, as each is done. It reads only a few batches ahead.

    Each engine gets a worker, unless the job is small. The workers share `batch_size` rows,
    rounded up to equal shares.
    """
    tasks = iter(tasks)
    first = list(islice(tasks, batch_size))
    engines = engines[: max(len(first) // engines[0].FEWEST_ROWS, 1)]
    # Round a small job's rows up to a power of two, so that few sizes are compiled.
    share = max(math.ceil(len(first) / len(engines)), 1)
    rows = min(math.ceil(batch_size / len(engines)), 1 << (share - 1).bit_length())
    workers = [Worker(engine, search, rows, chunking) for engine in engines]
    dealer = _Dealer(chain(first, tasks), workers, rows * len(workers))
    turns: dict[Future[list[Task]], Worker] = {}
    with ExitStack() as leaving:
        threads, stop = leaving.enter_context(ThreadPoolExecutor(len(workers))), Event()
        leaving.callback(stop.set)
        while True:
            for worker in workers:
                if worker not in turns.values() and dealer.supply(worker) and worker.has_work:
                    turns[threads.submit(worker.take_turn, stop)] = worker
            yield from dealer.finished()
            if not turns and dealer.is_empty:
                return
            # Read a task at a time, so that a worker whose turn ends starts the next at once.
            # Unless one is idle, read only while none needs the GIL, or a device would wait.
            is_urgent, timeout = len(turns) < len(workers), None
            if dealer.can_read:
                timeout = 0 if is_urgent else _PAUSE
                if is_urgent or all(worker.awaits_device for worker in workers):
                    dealer.read_one()
            for turn in wait(turns, timeout, FIRST_COMPLETED).done:
                ended = turn.result()
                turns.pop(turn).release(review(ended) if review and ended else [None] * len(ended))


class _Dealer(Generic[AnyTask]):
    """Reads tasks in groups, sorts each group by length, and deals it out evenly to the workers.

    Groups start small, so that output starts soon.
    """

    def __init__(self, tasks: Iterator[AnyTask], workers: list[Worker], batch_size: int) -> None:
        self._tasks, self._size, self._most = tasks, 2 * batch_size, _LOOKAHEAD * batch_size
        # Sort up and down in turn, so that source lengths do not jump between groups.
        self._longest_first = cycle([True, False])
        self._group: list[AnyTask] = []  # Read, but not yet dealt.
        self._shares = {worker: deque[list[AnyTask]]() for worker in workers}  # Not yet taken.
        self._unreturned: deque[AnyTask] = deque()  # Dealt but not yet yielded, in input order.
        self._has_ended = False

    @property
    def is_empty(self) -> bool:
        return self._has_ended and not self._group and not self._unreturned

    @property
    def can_read(self) -> bool:
        return not self._has_ended and len(self._group) < self._size

    def read_one(self) -> None:
        task = next(self._tasks, None)
        self._group += [] if task is None else [task]
        self._has_ended = task is None

    def supply(self, worker: Worker) -> bool:
        """Gives a worker its next share, if it wants one. Returns whether it may take a turn now.

        It may not while that share's group is still being read. Nor may it get more than two
        groups ahead of another worker, so that reading stays bounded.
        """
        if not worker.wants_tasks:
            return True
        shares = self._shares[worker]
        if not shares and not self.can_read and max(map(len, self._shares.values())) < 2:
            self._deal()
        worker.waiting += shares.popleft() if shares else []
        is_last = self._has_ended and not self._group and not shares
        return is_last or bool(worker.waiting)

    def finished(self) -> Iterator[AnyTask]:
        while self._unreturned and self._unreturned[0].done:
            yield self._unreturned.popleft()

    def _deal(self) -> None:
        group, self._group, self._size = self._group, [], min(2 * self._size, self._most)
        self._unreturned += group
        for task in group:
            task.done = not task.source
        pending = [task for task in group if not task.done]
        # End a job on its shortest sources. Their summaries tend to be short, so few rows idle.
        longest_first = self._has_ended or next(self._longest_first)
        pending.sort(key=lambda task: len(task.source), reverse=longest_first)
        for at, shares in enumerate(self._shares.values()):
            if share := pending[at :: len(self._shares)]:
                shares.append(share)
