"""Turns records into the arrays of a batch, under one setting of the filter and target format."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from factsum_jax.entities.bio import UNLABELLED, cut_labels
from factsum_jax.models.batch import Batch, Tokens
from factsum_jax.records.packing import BatchPlan, Lengths, Shape, row_totals
from factsum_jax.records.record import Target
from factsum_jax.records.target_format import TargetFormat
from factsum_jax.records.tf_example import parse_for_training

if TYPE_CHECKING:
    from factsum_jax.records.shards import SplitReader


class TrainingExample(NamedTuple):
    source: Sequence[int] | np.ndarray
    bio_tags: Sequence[int] | np.ndarray
    labels: Sequence[int]
    summary_start: int  # Of the labels, those from here on are the summary's and `</s>`.


@dataclass(frozen=True)
class TrainingSplit:
    """Presents a split as one run sees it. With the filter on, the dropped pairs are not in it."""

    records: "SplitReader"
    filtered: bool
    max_source: int
    target_format: TargetFormat

    @cached_property
    def record_indices(self) -> np.ndarray:
        """Lists the records that this run uses."""
        return np.flatnonzero(self.records.index["kept"] | (not self.filtered))

    @cached_property
    def target_lengths(self) -> np.ndarray:
        """Returns the lengths of each `summary` and list of `entities`."""
        return self.records.index["filtered" if self.filtered else "unfiltered"][
            self.record_indices
        ]

    @cached_property
    def lengths(self) -> Lengths:
        source = np.minimum(self.records.index["source"][self.record_indices], self.max_source)
        return np.stack([source, self.target_format.lengths(self.target_lengths)], axis=1).astype(
            np.int32
        )

    def __len__(self) -> int:
        return len(self.record_indices)

    def __getitem__(self, position: int) -> TrainingExample:
        return self.read([[position]])[0][0]

    def read(
        self, plan: BatchPlan, rows: Sequence[int] | None = None
    ) -> list[list[TrainingExample]]:
        """Reads a planned batch's examples, or those of the given rows that the plan has."""
        plan = plan if rows is None else [plan[row] for row in rows if row < len(plan)]
        stored = self.records.read_serialised(self.record_indices[[n for row in plan for n in row]])
        records = iter(parse_for_training(stored, self.filtered))
        return [[self._example(*next(records)) for _ in row] for row in plan]

    def _example(self, source: Any, summary: Any, entities: Any, tags: Any) -> TrainingExample:
        labels = self.target_format.build(Target(summary.tolist(), entities.tolist(), tags))
        if len(source) > self.max_source:  # Cut it and its tags, but keep the final `</s>`.
            source = np.append(source[: self.max_source - 1], source[-1])
            tags = np.append(cut_labels(tags[:-1].tolist(), self.max_source - 1), tags[-1])
        return TrainingExample(source, tags, labels, len(labels) - len(summary) - 1)


def collate(rows: Sequence[Sequence[TrainingExample]], shape: Shape, decoder_start: int) -> Batch:
    """Lays packed rows out as arrays of the full shape. Rows beyond those given are all padding."""
    examples = list(chain.from_iterable(rows))
    source = _Places(rows, [len(e.source) for e in examples], shape.rows, shape.source)
    target = _Places(rows, [len(e.labels) for e in examples], shape.rows, shape.target)
    labels = target.fill(np.fromiter(chain.from_iterable(e.labels for e in examples), np.int32))
    summary_start = target.spread([e.summary_start for e in examples])
    shifted = np.where(target.positions > 0, np.roll(labels, 1, 1), decoder_start * target.is_real)
    return Batch(
        source.tokens(source.fill(_joined([e.source for e in examples]))),
        source.fill(_joined([e.bio_tags for e in examples]), UNLABELLED),
        target.tokens(shifted.astype(np.int32)),
        labels,
        target.is_real & (target.positions >= summary_start),
    )


class _Places:
    """Says where the examples of packed rows lie, on the source's side or on the target's."""

    def __init__(self, rows: Sequence[Sized], lengths: list[int], count: int, width: int) -> None:
        self._lengths = np.array(lengths, int)
        self.is_real = np.arange(width) < row_totals(rows, self._lengths, count)[:, None]
        self._segments = self.spread([n for row in rows for n in range(1, len(row) + 1)])
        starts = np.repeat(self._lengths.cumsum() - self._lengths, self._lengths)
        self.positions = self.fill(np.arange(len(starts)) - starts)

    def fill(self, by_token: np.ndarray, padding: int = 0) -> Any:
        filled = np.full(self.is_real.shape, padding, np.int32)
        filled[self.is_real] = by_token
        return filled

    def spread(self, by_example: list[int]) -> Any:
        return self.fill(np.repeat(np.array(by_example, np.int32), self._lengths))

    def tokens(self, ids: Any) -> Tokens:
        return Tokens(ids, self._segments, self.positions)


def _joined(sequences: Sequence[Any]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.int32), *sequences])
