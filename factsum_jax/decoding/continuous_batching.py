"""Keeps a batch full: as soon as one article is finished, the next takes its row."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, cycle, islice
from typing import Any, TypeVar

import jax
import numpy as np
from jaxtyping import Bool

from factsum_jax.decoding.engine import Engine
from factsum_jax.decoding.rules import UNWRITTEN, Search, Steering
from factsum_jax.distributed.mesh import shard_rows
from factsum_jax.kernels.machine import on_cpu
from factsum_jax.models.attention import Tokens
from factsum_jax.models.layers import States

# From a beam's tokens to those that may follow. Any id past the end of the mask may not.
Constraint = Callable[[list[int]], Bool[np.ndarray, "tokens"]]

# Sources are padded to a multiple of these, to be encoded and to be read by the decoder. Each new
# length is compiled, which costs an accelerator more than padding does.
_CPU_UNITS, _ACCELERATOR_UNITS = (64, 128), (128, 256)
_WINDOW = 8  # Batches that are sorted by length together, and so the most that output lags by.


@dataclass
class Task:
    source: Sequence[int]  # An empty one gets no candidates.
    given: Sequence[int] = ()  # Tokens that the output must begin with, after its lead.
    constraint: Constraint | None = None
    candidates: list[list[int]] = field(default_factory=list)  # Whole sequences, the best first.
    done: bool = False

    def review(self) -> None:
        """Called with new candidates. If `done` stays false, the row is decoded again."""
        self.done = True


AnyTask = TypeVar("AnyTask", bound=Task)


def decode(
    engine: Engine, search: Search, tasks: Iterable[AnyTask], batch_size: int
) -> Iterator[AnyTask]:
    """Gives the tasks back, done, in their order. It reads only a few batches ahead."""
    tasks = iter(tasks)
    first = list(islice(tasks, batch_size))
    # A small job gets a power of two, so that few sizes are compiled.
    size = min(batch_size, 1 << max(len(first) - 1, 0).bit_length())
    pool = _Pool(engine, search, size)
    yield from _run(pool, _windows(chain(first, tasks), size), _WINDOW * size)


def _run(pool: "_Pool", windows: Iterator[list[AnyTask]], most_held: int) -> Iterator[AnyTask]:
    unreturned: deque[AnyTask] = deque()
    waiting: deque[Task] = deque()
    longest_first = cycle([True, False])  # In turn, so that lengths change slowly.
    while True:
        is_wanted = pool.has_room() or len(unreturned) <= most_held
        if not waiting and is_wanted and (window := next(windows, None)):
            unreturned += window
            for task in window:
                task.done = not task.source
            pending = [task for task in window if not task.done]
            waiting += sorted(pending, key=lambda t: len(t.source), reverse=next(longest_first))
        elif waiting and pool.has_room():
            pool.admit(waiting)
        elif unreturned:
            if pool.has_room():  # Nothing is left to fill it with.
                pool.shrink()
            pool.step()
        else:
            return
        while unreturned and unreturned[0].done:
            yield unreturned.popleft()


def _windows(tasks: Iterator[AnyTask], batch_size: int) -> Iterator[list[AnyTask]]:
    """The first are short, so that output starts soon."""
    size = batch_size
    while window := list(islice(tasks, size)):
        yield window
        size = min(2 * size, _WINDOW * batch_size)


class _Pool:
    def __init__(self, engine: Engine, search: Search, size: int) -> None:
        self._engine, self._search, self._devices = engine, search, engine.mesh.size
        self._per_device = math.ceil(size / self._devices)
        # Articles that a device encodes at once. One keeps a CPU busy, and needs no padding.
        self._group = 1 if on_cpu() else math.ceil(self._per_device / 4)
        self._is_one_cpu = self._devices == 1 and on_cpu()
        rows = self._devices * self._per_device
        self._tasks: list[Task | None] = [None] * rows
        self._fresh = np.zeros(rows, bool)
        self._given = np.full((rows, search.room), UNWRITTEN, np.int32)
        self._units = _CPU_UNITS if on_cpu() else _ACCELERATOR_UNITS
        self._anything = shard_rows(np.ones((rows, search.beams, engine.vocab), bool), engine.mesh)
        # The cache grows if it must. Most summaries end well before their limit.
        usual = _round_up(min(search.room, 96) + 16 * search.beams, 64)
        self._rows = engine.empty(search, rows, min(usual, search.room * search.beams))

    def has_room(self) -> bool:
        """Whether enough rows are free for the encoder to run at least half full."""
        return 2 * len(self._free()) >= self._devices * self._group

    def admit(self, waiting: deque[Task]) -> None:
        new, places = {}, np.full(self._devices * self._group, self._per_device)
        for seat, row in islice(self._free().items(), len(waiting)):
            new[seat] = task = waiting.popleft()
            places[seat] = row % self._per_device
            self._tasks[row], self._fresh[row], self._given[row] = task, True, UNWRITTEN
            self._given[row, self._search.lead :][: len(task.given)] = task.given
        self._fit_sources()
        self._engine.admit(self._rows, *self._encode(new), places)

    def shrink(self) -> None:
        """Drops idle rows, by halves. An accelerator would lose more in compiling than it saved."""
        busy = [row for row, task in enumerate(self._tasks) if task]
        if self._is_one_cpu and len(busy) <= (half := self._per_device // 2):
            kept = np.array([*busy, *(r for r in range(2 * half) if r not in busy)][:half])
            self._tasks, self._per_device = [self._tasks[row] for row in kept], half
            self._fresh, self._given = self._fresh[kept], self._given[kept]
            self._anything = self._anything[:half]
            self._rows.keep(kept)
            self._fit_sources()

    def step(self) -> None:
        steering: Any = self._given, self._allowed()
        searching = self._engine.step(self._search, self._rows, self._fresh, Steering(*steering))
        self._fresh, state = np.zeros_like(self._fresh), self._rows.search
        ended = [(row, task) for row, task in enumerate(self._tasks) if task and not searching[row]]
        tokens, scores = jax.tree.map(np.array, state.finished) if ended else ((), ())
        for row, task in ended:
            task.candidates = [_written(beam) for beam in tokens[row][scores[row] > -np.inf]]
            task.review()
            # If it goes again, its article is still there, and is not encoded twice.
            self._tasks[row], self._fresh[row] = (None, False) if task.done else (task, True)

    def _encode(self, by_seat: Mapping[int, Task]) -> tuple[Tokens, States]:
        length = _round_up(max(len(task.source) for task in by_seat.values()), self._units[0])
        ids, segments = np.zeros((2, self._devices * self._group, length), np.int32)
        for seat, task in by_seat.items():
            ids[seat, : len(task.source)], segments[seat, : len(task.source)] = task.source, 1
        positions = segments * np.arange(length, dtype=np.int32)
        source = Tokens._make(shard_rows((ids, segments, positions), self._engine.mesh))
        return source, self._engine.encode(source)

    def _fit_sources(self) -> None:
        longest = max(len(task.source) for task in self._tasks if task)
        self._rows.fit_sources(_round_up(longest, self._units[1]))

    def _free(self) -> dict[int, int]:
        """For each seat in the encoder's batch, a free row on the same device, if there is one."""
        seats: dict[int, int] = {}
        for device in range(self._devices):
            rows = range(device * self._per_device, (device + 1) * self._per_device)
            free = (row for row in rows if self._tasks[row] is None)
            seats |= dict(enumerate(islice(free, self._group), device * self._group))
        return seats

    def _allowed(self) -> Any:
        constraints = {r: t.constraint for r, t in enumerate(self._tasks) if t and t.constraint}
        if not constraints:
            return self._anything
        allowed = np.ones(self._anything.shape, bool)
        tokens = np.array(self._rows.search.live.tokens)
        for row, constraint in constraints.items():
            for beam, written in enumerate(tokens[row]):
                mask = constraint([self._search.start] if self._fresh[row] else _written(written))
                mask = mask[: allowed.shape[-1]]
                allowed[row, beam, : len(mask)], allowed[row, beam, len(mask) :] = mask, False
        return shard_rows(allowed, self._engine.mesh)


def _written(tokens: np.ndarray) -> list[int]:
    return tokens[tokens != UNWRITTEN].tolist()


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit
