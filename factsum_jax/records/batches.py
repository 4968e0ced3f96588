"""Turns records into the arrays of a batch, under one setting of the filter and target format."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from factsum_jax.entities.bio import UNLABELLED, cut_labels
from factsum_jax.models.batch import Batch, Tokens
from factsum_jax.records.packing import BatchPlan, Lengths, Shape
from factsum_jax.records.record import Record
from factsum_jax.records.target_format import TargetFormat

if TYPE_CHECKING:
    from factsum_jax.records.shards import SplitReader


class TrainingExample(NamedTuple):
    source: Sequence[int]
    bio_tags: Sequence[int]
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
        return self._example(self.records[self.record_indices[position]])

    def read(
        self, plan: BatchPlan, own: Container[int] | None = None
    ) -> list[list[TrainingExample]]:
        """Reads a planned batch's examples. Rows that are not this host's `own` are left empty."""
        plan = [row if own is None or at in own else [] for at, row in enumerate(plan)]
        records = iter(self.records.read(self.record_indices[[n for row in plan for n in row]]))
        return [[self._example(next(records)) for _ in row] for row in plan]

    def _example(self, record: Record) -> TrainingExample:
        target = record.target(self.filtered)
        # Cut the source and its tags, but keep the final `</s>`.
        source = [*record.source[:-1][: self.max_source - 1], record.source[-1]]
        tags = [*cut_labels(target.bio_tags[:-1], self.max_source - 1), target.bio_tags[-1]]
        labels = self.target_format.build(target)
        return TrainingExample(source, tags, labels, len(labels) - len(target.summary) - 1)


def collate(rows: Sequence[Sequence[TrainingExample]], shape: Shape, decoder_start: int) -> Batch:
    """Lays packed rows out as arrays of the full shape. Rows beyond those given are all padding."""

    def blank(length: int) -> Any:
        return np.zeros((shape.rows, length), np.int32)

    source, target = (Tokens(blank(n), blank(n), blank(n)) for n in (shape.source, shape.target))
    tags = blank(shape.source) + UNLABELLED
    labels, in_summary = blank(shape.target), blank(shape.target) > 0
    for row, examples in enumerate(rows):
        s = t = slice(0, 0)
        for segment, example in enumerate(examples, 1):
            s = _place(source, row, s.stop, segment, example.source)
            t = _place(target, row, t.stop, segment, [decoder_start, *example.labels[:-1]])
            tags[row, s], labels[row, t] = example.bio_tags, example.labels
            in_summary[row, t.start + example.summary_start : t.stop] = True
    return Batch(source, tags, target, labels, in_summary)


def _place(tokens: Any, row: int, start: int, segment: int, ids: Sequence[int]) -> slice:
    place = slice(start, start + len(ids))
    tokens.ids[row, place] = ids
    tokens.segments[row, place] = segment
    tokens.positions[row, place] = np.arange(len(ids))
    return place
