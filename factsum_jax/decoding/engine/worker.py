"""A worker keeps one batch full, by giving finished articles' rows to waiting ones.

That is continuous batching. This file decides which article is in which row, and `engines.py` does
the work on the device.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool

from factsum_jax.decoding.engine.batch import PackedSteering
from factsum_jax.decoding.engine.engines import Engine
from factsum_jax.decoding.search.rules import UNWRITTEN
from factsum_jax.decoding.search.settings import SearchSettings
from factsum_jax.models.batch import Chunks, Tokens
from factsum_jax.models.chunk_lines import lay_out
from factsum_jax.models.sled import Chunking, Ids

# Maps a beam's tokens to a mask of the allowed next tokens. Ids past the mask's end are barred.
Constraint = Callable[[list[int]], Bool[np.ndarray, "tokens"]]


@dataclass
class Task:
    """Holds one article to decode, and then its results."""

    source: Sequence[int]  # If this is empty, the task is done at once, with no candidates.
    preamble: Sequence[int] = ()  # Tokens to force, right after the start tokens.
    constraint: Constraint | None = None
    candidates: list[list[int]] = field(default_factory=list)  # Finished beams, best first.
    done: bool = False
    has_minimum: bool = True  # Whether the minimum length applies.


class Worker:
    """Keeps track, on the host, of which task is in which row of a batch."""

    def __init__(
        self, engine: Engine, search: SearchSettings, rows: int, chunking: Chunking | None = None
    ) -> None:
        self.waiting: deque[Task] = deque()  # Tasks that have no row yet.
        self.awaits_device = False
        self._engine, self._search, self._chunking = engine, search, chunking
        self._batch, self._prefill_rows = engine.empty(search, rows), engine.prefill_rows(rows)
        self._tasks: list[Task | None] = [None] * rows
        self._fresh = np.zeros(rows, bool)  # Rows that start a new search at the next step.
        self._live = np.zeros((rows, search.beams, 0), np.int32)  # Each live beam's tokens.
        self._ended: dict[int, Task] = {}  # By row, the tasks that wait for `release`.
        self._half_empty_steps = 0

    @property
    def wants_tasks(self) -> bool:
        return not self.waiting and bool(self._openings())

    @property
    def has_work(self) -> bool:
        return bool(self.waiting) or any(self._tasks)

    def take_turn(self, stop: Event) -> list[Task]:
        """Works until a search ends, it runs out of waiting tasks, or `stop` is set.

        Returns the tasks whose search has ended. They keep their rows until `release`.
        """
        gets_no_more = self.wants_tasks
        while not (self._ended or stop.is_set()) and (gets_no_more or not self.wants_tasks):
            self.advance()
        return [*self._ended.values()]

    def advance(self) -> None:
        """Prefills waiting tasks if there is room, and otherwise runs one step of the engine."""
        openings = self._openings()
        if self.waiting and openings:
            self._admit({row: self.waiting.popleft() for row in openings[: len(self.waiting)]})
        else:
            if openings:  # Some rows are free, and no task is left for them.
                self._shrink()
            self._step()

    def release(self, constraints: Sequence[Constraint | None]) -> None:
        """Frees the row of each task that has just ended, or has it retry under a constraint."""
        for (row, task), constraint in zip(self._ended.items(), constraints, strict=True):
            task.constraint, task.done = constraint, constraint is None
            # A task that searches again keeps its row, and so is not prefilled twice.
            self._tasks[row], self._fresh[row] = (None, False) if task.done else (task, True)
        self._ended = {}

    def _openings(self) -> list[int]:
        """Lists the free rows that one prefill can fill, or none if it would be under half full."""
        free = [row for row, task in enumerate(self._tasks) if task is None][: self._prefill_rows]
        return free if 2 * len(free) >= self._prefill_rows else []

    def _admit(self, new: dict[int, Task]) -> None:
        for row, task in new.items():
            self._tasks[row], self._fresh[row] = task, True
        longest = max(len(task.source) for task in self._tasks if task)
        unused = self._prefill_rows - len(new)
        source = self._padded([task.source for task in new.values()] + [()] * unused)
        rows = np.array([*new] + [len(self._tasks)] * unused)
        self._batch = self._engine.admit(self._batch, source, rows, longest)

    def _padded(self, sources: Sequence[Ids]) -> Tokens:
        longest = max(map(len, sources))
        length, chunking = self._engine.padded_length(longest), self._chunking
        ids, segments = np.zeros((2, len(sources), length), np.int32)
        for row, source in enumerate(sources):
            ids[row, : len(source)], segments[row, : len(source)] = source, 1
        positions, chunks = segments * np.arange(length, dtype=np.int32), None
        if chunking and longest > chunking.size:
            rows = [[source] if len(source) else [] for source in sources]
            lines, kept = lay_out(chunking, rows, len(rows), chunking.count(length) * chunking.size)
            chunks = Chunks(lines, kept[:, :length])
        return Tokens._make((ids, segments, positions, chunks))

    def _step(self) -> None:
        batch = self._engine.step(self._search, self._batch, self._fresh, self._steering())
        self.awaits_device = True
        jax.block_until_ready(batch.state)
        self.awaits_device = False
        self._batch, state = self._engine.after_step(self._search, batch)
        self._fresh, self._live = np.zeros_like(self._fresh), np.asarray(state.live.tokens)
        tokens, scores = map(np.asarray, state.finished)
        self._ended = {
            row: t for row, t in enumerate(self._tasks) if t and not state.searching[row]
        }
        for row, task in self._ended.items():
            task.candidates = [_written(beam) for beam in tokens[row][scores[row] > -np.inf]]

    def _shrink(self) -> None:
        """Halves a batch that is half empty, once the engine says that this pays."""
        count = len(self._tasks)
        is_half_empty = sum(map(bool, self._tasks)) <= count // 2
        self._half_empty_steps = self._half_empty_steps + 1 if is_half_empty else 0
        if is_half_empty and self._engine.halves(self._search, count, self._half_empty_steps):
            kept = np.argsort([task is None for task in self._tasks], stable=True)[: count // 2]
            self._tasks, self._batch = [self._tasks[row] for row in kept], self._batch.keep(kept)
            self._fresh, self._live, self._half_empty_steps = self._fresh[kept], self._live[kept], 0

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
