"""Continuous batching keeps the batch full, by giving finished articles' rows to waiting ones.

A row is refilled at once on a CPU, and elsewhere when enough are free to be worth encoding for.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, cycle, islice
from typing import Any, Generic, TypeVar

import numpy as np
from jaxtyping import Bool

from factsum_jax.decoding.engine.base import Engine, HostWork
from factsum_jax.decoding.engine.stages import PackedSteering
from factsum_jax.decoding.search.rules import UNWRITTEN
from factsum_jax.decoding.search.settings import SearchSettings
from factsum_jax.distributed.mesh import shard_rows
from factsum_jax.kernels.device import Devices
from factsum_jax.models.batch import Chunks, Tokens
from factsum_jax.models.chunk_lines import lay_out
from factsum_jax.models.layers import States
from factsum_jax.models.sled import Chunking

# A constraint maps a beam's tokens to a mask of those that may follow. Later ids are barred.
Constraint = Callable[[list[int]], Bool[np.ndarray, "tokens"]]
_LOOKAHEAD = 8  # At most this many batches are sorted by length together.
_FEWEST_BEAMS = 8  # With fewer, a step only waits for the weights, and is no quicker.


@dataclass
class Task:
    """Holds one article to decode, and then its results."""

    source: Sequence[int]  # An empty one gets no candidates.
    preamble: Sequence[int] = ()  # This is forced, right after the sequence's start tokens.
    constraint: Constraint | None = None
    candidates: list[list[int]] = field(default_factory=list)  # These are whole beams, best first.
    done: bool = False
    has_minimum: bool = True  # If not, its summary may end before the minimum length.

    def review(self) -> None:
        """Looks at new candidates. If it leaves `done` false, the article is decoded again."""
        self.done = True


AnyTask = TypeVar("AnyTask", bound=Task)


def decode(
    engine: Engine,
    search: SearchSettings,
    tasks: Iterable[AnyTask],
    batch_size: int,
    chunking: Chunking | None = None,
) -> Iterator[AnyTask]:
    """Yields the tasks in their order, as each is done. It reads only a few batches ahead."""
    tasks = iter(tasks)
    first = list(islice(tasks, batch_size))
    # A small job gets a power of two, so that few sizes are compiled.
    size = min(batch_size, 1 << max(len(first) - 1, 0).bit_length())
    with closing(Batcher(engine, search, size, chunking)) as batcher:
        yield from _schedule(batcher, _Groups(chain(first, tasks), size), size)


def _schedule(batcher: "Batcher", groups: "_Groups[AnyTask]", size: int) -> Iterator[AnyTask]:
    """Does one thing in each pass: reads more tasks, admits waiting ones, or decodes."""
    unreturned: deque[AnyTask] = deque()  # These are in the caller's order.
    waiting: deque[Task] = deque()  # These have no row yet, and are sorted by length.
    longest_first = cycle([True, False])  # The order alternates, so that lengths change slowly.
    while True:
        may_read = batcher.worth_admitting() or (
            batcher.encodes_ahead and len(unreturned) <= _LOOKAHEAD * size
        )
        if not waiting and may_read and (group := groups.take()):
            unreturned += group
            for task in group:
                task.done = not task.source
            pending = [task for task in group if not task.done]
            waiting += sorted(pending, key=lambda t: len(t.source), reverse=next(longest_first))
        elif waiting and batcher.worth_admitting():
            batcher.admit(waiting)
        elif unreturned:
            if batcher.worth_admitting():  # Nothing is left to fill the batch with.
                batcher.shrink()
            batcher.encode_ahead(waiting)
            batcher.step(meanwhile=groups.read_one)
        else:
            return
        while unreturned and unreturned[0].done:
            yield unreturned.popleft()


class _Groups(Generic[AnyTask]):
    """Reads the tasks in groups to be sorted. The first are small, so that output starts soon."""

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


class Batcher:
    """Keeps track, on the host, of which task is in which row of the batch."""

    def __init__(
        self, engine: Engine, search: SearchSettings, size: int, chunking: Chunking | None = None
    ) -> None:
        self._engine, self._search, self._devices = engine, search, engine.mesh.size
        self._tuning, self._chunking = Devices.here().tuning, chunking
        self.encodes_ahead = self._tuning.encodes_ahead and self._devices == 1
        self._per_device = math.ceil(size / self._devices)
        # Each device encodes this many articles at once.
        self._encoder_rows = (
            math.ceil(self._per_device / 4) if self._tuning.batches_the_encoder else 1
        )
        rows = self._devices * self._per_device
        self._tasks: list[Task | None] = [None] * rows
        self._fresh = np.zeros(rows, bool)  # These rows start their search at the next step.
        self._preambles = np.full((rows, search.max_tokens), UNWRITTEN, np.int32)
        self._all_allowed = shard_rows(
            np.full((rows, search.beams, engine.vocab // 8), 255, np.uint8), engine.mesh
        )
        self._encoder_thread = ThreadPoolExecutor(1)
        self._encoded: deque[Future[tuple[Tokens, States]]] = deque()  # For the first that wait.
        self._batch = engine.empty(search, rows)
        self._live = np.zeros((rows, search.beams, 0), np.int32)  # These are the beams' tokens.

    def close(self) -> None:
        self._encoder_thread.shutdown(cancel_futures=True)

    def worth_admitting(self) -> bool:
        """Says whether enough rows are free for the encoder to run at least half full."""
        return 2 * len(self._free_rows()) >= self._devices * self._encoder_rows

    def encode_ahead(self, waiting: deque[Task]) -> None:
        """Encodes the next articles in a thread, on the cores that a decoding step leaves idle."""
        if self.encodes_ahead:
            for task in islice(waiting, len(self._encoded), self._per_device):
                self._encoded.append(self._encoder_thread.submit(self._encode, task))

    def admit(self, waiting: deque[Task]) -> None:
        """Takes as many waiting tasks as the encoder's batch holds, and encodes them into rows."""
        # `_per_device` is out of range, so the engine drops the entries that keep that value.
        new, local_rows = {}, np.full(self._devices * self._encoder_rows, self._per_device)
        for encoder_row, row in islice(self._free_rows().items(), len(waiting)):
            new[encoder_row] = task = waiting.popleft()
            local_rows[encoder_row] = row % self._per_device
            self._tasks[row], self._fresh[row], self._preambles[row] = task, True, UNWRITTEN
            self._preambles[row, self._search.start_length :][: len(task.preamble)] = task.preamble
        self._engine.fit(self._batch, max(len(task.source) for task in self._tasks if task))
        ahead = self._encoded.popleft().result() if self._encoded else (self._padded(new), None)
        self._engine.admit(self._batch, ahead[0], local_rows, ahead[1])

    def step(self, meanwhile: HostWork = lambda: False) -> None:
        """Decodes on in every row, and hands each finished row's beams to its task."""
        # A constraint is Python's work, so the host has to see each token of a row that has one.
        constraints = {r: t.constraint for r, t in enumerate(self._tasks) if t and t.constraint}
        has_minimum = np.array([task is None or task.has_minimum for task in self._tasks])
        steering = PackedSteering(self._preambles, self._allowed_tokens(constraints), has_minimum)
        state = self._engine.step(
            self._search, self._batch, self._fresh, steering, bool(constraints), meanwhile
        )
        self._fresh, self._live = np.zeros_like(self._fresh), np.asarray(state.live.tokens)
        tokens, scores = map(np.asarray, state.finished)
        for row, task in enumerate(self._tasks):
            if task is None or state.searching[row]:
                continue
            task.candidates = [_written(beam) for beam in tokens[row][scores[row] > -np.inf]]
            task.review()
            # If it goes again, its article is still in the cache, and is not encoded twice.
            self._tasks[row], self._fresh[row] = (None, False) if task.done else (task, True)

    def shrink(self) -> None:
        """Halves the batch once half of its rows are idle, on a device where that pays."""
        busy, half = [row for row, task in enumerate(self._tasks) if task], self._per_device // 2
        pays = self._tuning.shrinks_the_batch and half * self._search.beams >= _FEWEST_BEAMS
        if pays and self._devices == 1 and len(busy) <= half:
            kept = np.array([*busy, *(r for r in range(2 * half) if r not in busy)][:half])
            self._tasks, self._per_device = [self._tasks[row] for row in kept], half
            self._fresh, self._preambles = self._fresh[kept], self._preambles[kept]
            self._all_allowed, self._live = self._all_allowed[:half], self._live[kept]
            self._batch.keep(kept)

    def _encode(self, task: Task) -> tuple[Tokens, States]:
        source = self._padded({0: task})
        return source, self._engine.encode(source)

    def _padded(self, by_row: Mapping[int, Task]) -> Tokens:
        """Pads the tasks' sources into a batch for the encoder, one article a row."""
        longest = max(len(task.source) for task in by_row.values())
        length, chunking = self._engine.padded_length(longest), self._chunking
        ids, segments = np.zeros((2, self._devices * self._encoder_rows, length), np.int32)
        for row, task in by_row.items():
            ids[row, : len(task.source)], segments[row, : len(task.source)] = task.source, 1
        positions = segments * np.arange(length, dtype=np.int32)
        chunks = None
        if chunking and longest > chunking.size:
            rows = [[by_row[row].source] if row in by_row else [] for row in range(len(ids))]
            lines, kept = lay_out(chunking, rows, len(ids), chunking.count(length) * chunking.size)
            chunks = Chunks(lines, kept[:, :length])
        return Tokens._make(shard_rows((ids, segments, positions, chunks), self._engine.mesh))

    def _free_rows(self) -> dict[int, int]:
        """Maps rows of the encoder's batch to free rows of the decoder's, on the same device."""
        found: dict[int, int] = {}
        for device in range(self._devices):
            rows = range(device * self._per_device, (device + 1) * self._per_device)
            free = (row for row in rows if self._tasks[row] is None)
            found |= dict(enumerate(islice(free, self._encoder_rows), device * self._encoder_rows))
        return found

    def _allowed_tokens(self, constraints: Mapping[int, Constraint]) -> Any:
        """Asks each row's constraint which tokens may follow each beam, and packs that in bits."""
        if not constraints:
            return self._all_allowed
        allowed = np.full(self._all_allowed.shape, 255, np.uint8)
        for row, constraint in constraints.items():
            allowed[row] = 0
            for beam, written in enumerate(self._live[row]):
                mask = constraint([self._search.start] if self._fresh[row] else _written(written))
                bits = np.packbits(mask[: self._engine.vocab])
                allowed[row, beam, : len(bits)] = bits
        return shard_rows(allowed, self._engine.mesh)


def _written(tokens: np.ndarray) -> list[int]:
    return tokens[tokens != UNWRITTEN].tolist()
