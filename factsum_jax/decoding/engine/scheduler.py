"""Continuous batching keeps the batch full, by giving finished articles' rows to waiting ones.

This file decides which article is in which row. `engines.py` does the work on the devices.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, cycle, islice
from typing import Any, Generic, TypeVar

import numpy as np
from jaxtyping import Bool

from factsum_jax.decoding.engine.admission import Admission
from factsum_jax.decoding.engine.batch import PackedSteering
from factsum_jax.decoding.engine.engines import Engine, HostWork
from factsum_jax.decoding.search.rules import UNWRITTEN
from factsum_jax.decoding.search.settings import SearchSettings
from factsum_jax.models.sled import Chunking

# Maps a beam's tokens to a mask of the allowed next tokens. Ids past the mask's end are barred.
Constraint = Callable[[list[int]], Bool[np.ndarray, "tokens"]]
# Takes the tasks whose search just ended. Returns for each a constraint to retry with, or None.
Review = Callable[[list[Any]], Sequence[Constraint | None]]
_LOOKAHEAD = 8  # At most this many batches of tasks are sorted by length together.


@dataclass
class Task:
    """Holds one article to decode, and then its results."""

    source: Sequence[int]  # If this is empty, the task is done at once, with no candidates.
    preamble: Sequence[int] = ()  # Tokens to force, right after the start tokens.
    constraint: Constraint | None = None
    candidates: list[list[int]] = field(default_factory=list)  # Finished beams, best first.
    done: bool = False
    has_minimum: bool = True  # Whether the minimum length applies.


AnyTask = TypeVar("AnyTask", bound=Task)


def decode(
    engine: Engine,
    search: SearchSettings,
    tasks: Iterable[AnyTask],
    batch_size: int,
    chunking: Chunking | None = None,
    review: Review | None = None,
) -> Iterator[AnyTask]:
    """Yields the tasks in their order, as each is done. It reads only a few batches ahead."""
    tasks = iter(tasks)
    first = list(islice(tasks, batch_size))
    # Round a small job's batch size up to a power of two, so that few sizes are compiled.
    size = min(batch_size, 1 << max(len(first) - 1, 0).bit_length())
    groups, longest_first = _Groups(chain(first, tasks), size), cycle([True, False])
    unreturned: deque[AnyTask] = deque()  # Tasks read but not yet yielded, in input order.
    waiting: deque[Task] = deque()  # Tasks that have no row yet, sorted by length.
    with closing(Rows(engine, search, size, chunking, review)) as rows:
        while True:  # Each pass does one thing: it reads tasks, admits some, or decodes.
            openings = rows.openings()
            reads_early = engine.rows_ahead(size) and len(unreturned) <= _LOOKAHEAD * size
            if not waiting and (openings or reads_early) and (group := groups.take()):
                unreturned += group
                for task in group:
                    task.done = not task.source
                # Sort up and down in turn, so that source lengths do not jump between groups.
                pending = [task for task in group if not task.done]
                waiting += sorted(pending, key=lambda t: len(t.source), reverse=next(longest_first))
            elif waiting and openings:
                rows.admit({row: waiting.popleft() for row in openings[: len(waiting)]})
            elif unreturned:
                if openings:  # Some rows are free, and no task is left for them.
                    rows.shrink()
                rows.step(waiting, meanwhile=groups.read_one)
            else:
                return
            while unreturned and unreturned[0].done:
                yield unreturned.popleft()


class _Groups(Generic[AnyTask]):
    """Reads tasks in groups, to sort by length. Groups start small, so that output starts soon."""

    def __init__(self, tasks: Iterator[AnyTask], batch_size: int) -> None:
        self._tasks, self._size, self._most = tasks, batch_size, _LOOKAHEAD * batch_size
        self._next: list[AnyTask] = []

    def read_one(self) -> bool:
        """Reads a task into the next group. Returns False if that group is already complete."""
        task = next(self._tasks, None) if len(self._next) < self._size else None
        self._next += [] if task is None else [task]
        return task is not None

    def take(self) -> list[AnyTask]:
        """Completes the next group and returns it. It is empty when the tasks have ended."""
        while self.read_one():
            pass
        group, self._next, self._size = self._next, [], min(2 * self._size, self._most)
        return group


class Rows:
    """Keeps track, on the host, of which task is in which row of a batch."""

    def __init__(
        self,
        engine: Engine,
        search: SearchSettings,
        size: int,
        chunking: Chunking | None = None,
        review: Review | None = None,
    ) -> None:
        self._engine, self._search, self._review = engine, search, review
        self._batch = engine.empty(search, size)
        count = len(self._batch.state.searching)
        self._admission = Admission(engine, count, chunking)
        self._tasks: list[Task | None] = [None] * count
        self._fresh = np.zeros(count, bool)  # Rows that start a new search at the next step.
        self._live = np.zeros((count, search.beams, 0), np.int32)  # Each live beam's tokens.

    def close(self) -> None:
        self._admission.close()

    def openings(self) -> list[int]:
        free = (row for row, task in enumerate(self._tasks) if task is None)
        return self._admission.openings(free, len(self._tasks))

    def admit(self, new: dict[int, Task]) -> None:
        for row, task in new.items():
            self._tasks[row], self._fresh[row] = task, True
        longest = max(len(task.source) for task in self._tasks if task)
        sources = {row: task.source for row, task in new.items()}
        self._batch = self._admission.admit(self._batch, sources, longest)

    def step(self, waiting: Iterable[Task] = (), meanwhile: HostWork = lambda: False) -> None:
        """Runs one `Engine.step` (one token or several), and hands out the finished beams."""
        self._admission.look_ahead((task.source for task in waiting), len(self._tasks))
        self._batch, state = self._engine.step(
            self._search, self._batch, self._fresh, self._steering(), meanwhile
        )
        self._fresh, self._live = np.zeros_like(self._fresh), np.asarray(state.live.tokens)
        tokens, scores = map(np.asarray, state.finished)
        ended = {row: t for row, t in enumerate(self._tasks) if t and not state.searching[row]}
        for row, task in ended.items():
            task.candidates = [_written(beam) for beam in tokens[row][scores[row] > -np.inf]]
        again = self._review([*ended.values()]) if self._review and ended else [None] * len(ended)
        for (row, task), constraint in zip(ended.items(), again, strict=True):
            task.constraint, task.done = constraint, constraint is None
            # A task that searches again keeps its row, and so is not prefilled twice.
            self._tasks[row], self._fresh[row] = (None, False) if task.done else (task, True)

    def shrink(self) -> None:
        """Drops idle rows, if the engine says that a smaller batch pays and the busy ones fit."""
        count, fewer = len(self._tasks), self._engine.fewer_rows(self._search, len(self._tasks))
        if sum(map(bool, self._tasks)) <= fewer < count:
            kept = np.array(sorted(range(count), key=lambda row: not self._tasks[row])[:fewer])
            self._tasks, self._batch = [self._tasks[row] for row in kept], self._batch.keep(kept)
            self._fresh, self._live = self._fresh[kept], self._live[kept]

    def _steering(self) -> PackedSteering:
        search, tasks = self._search, self._tasks
        preambles = np.full((len(tasks), search.max_tokens), UNWRITTEN, np.int32)
        for row, task in enumerate(tasks):
            if task and task.preamble:
                preambles[row, search.start_length :][: len(task.preamble)] = task.preamble
        has_minimum = np.array([task is None or task.has_minimum for task in tasks])
        return PackedSteering(preambles, self._allowed_tokens(), has_minimum)

    def _allowed_tokens(self) -> Any:
        """Returns a bit mask of each beam's allowed next tokens, or None with no constraints."""
        constraints = {r: t.constraint for r, t in enumerate(self._tasks) if t and t.constraint}
        if not constraints:
            return None
        vocab = self._engine.vocab
        allowed = np.full((len(self._tasks), self._search.beams, vocab // 8), 255, np.uint8)
        for row, constraint in constraints.items():
            allowed[row] = 0
            for beam, written in enumerate(self._live[row]):
                mask = constraint([self._search.start] if self._fresh[row] else _written(written))
                bits = np.packbits(mask[:vocab])
                allowed[row, beam, : len(bits)] = bits
        return allowed


def _written(tokens: np.ndarray) -> list[int]:
    return tokens[tokens != UNWRITTEN].tolist()
