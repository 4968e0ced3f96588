"""Turns records into the arrays of a batch, under a run's settings for its references."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from factsum_jax.entities.bio import UNLABELLED, cut_labels
from factsum_jax.models.batch import Batch, Tokens
from factsum_jax.models.chunk_lines import lay_out, room_for
from factsum_jax.models.sled import Chunking
from factsum_jax.records.packing import BatchPlan, Lengths, Shape, row_totals
from factsum_jax.records.record import VARIANTS, Target, Variant
from factsum_jax.records.target_format import TargetFormat
from factsum_jax.records.tf_example import parse_for_training
from factsum_jax.records.token_weights import EQUAL, MarkWeights

if TYPE_CHECKING:
    from factsum_jax.records.shards import SplitReader


class TrainingExample(NamedTuple):
    source: Sequence[int] | np.ndarray
    bio_tags: Sequence[int] | np.ndarray
    labels: Sequence[int]
    summary_start: int  # The index in `labels` at which the preamble ends.
    weights: np.ndarray | None = None  # A loss weight for each summary token. None means all 1.


@dataclass(frozen=True)
class TrainingSplit:
    """Presents a split as one run sees it. With the filter on, the dropped pairs are not in it."""

    records: "SplitReader"
    filtered: bool
    max_source: int
    target_format: TargetFormat
    repaired: bool = False
    mark_weights: MarkWeights = EQUAL
    name_tokens: np.ndarray | None = None  # The unlikelihood loss needs these.
    asked_chunking: Chunking | None = None

    @property
    def variant(self) -> Variant:
        return VARIANTS[2 * self.repaired + self.filtered]

    @cached_property
    def record_indices(self) -> np.ndarray:
        """Lists the records that this run uses."""
        if not self.filtered:
            return np.arange(len(self.records.index))
        return np.flatnonzero(self.records.index["repaired_kept" if self.repaired else "kept"])

    @cached_property
    def target_lengths(self) -> np.ndarray:
        """Returns the token counts of each `summary` and list of `entities`, from the index."""
        return self.records.index[self.variant][self.record_indices]

    @cached_property
    def tokens(self) -> Lengths:
        """Counts the tokens of each source and target."""
        source = np.minimum(self.records.index["source"][self.record_indices], self.max_source)
        target = self.target_format.lengths(self.target_lengths)
        return np.stack([source, target], axis=1).astype(np.int32)

    @cached_property
    def chunking(self) -> Chunking | None:
        """Returns `asked_chunking`, or None if every source fits one chunk."""
        asked = self.asked_chunking
        return asked if asked and self.tokens[:, 0].max() > asked.size else None

    @cached_property
    def lengths(self) -> Lengths:
        """Counts the positions that each source and target takes up in a packed row."""
        return in_positions(self.tokens, self.chunking)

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
        records = iter(parse_for_training(stored, self.variant))
        return [[self._example(*next(records)) for _ in row] for row in plan]

    def _example(self, source: Any, *lists: Any) -> TrainingExample:
        summary, entities, tags, marks, in_words = lists
        target = Target(summary.tolist(), entities.tolist(), tags, marks, in_words.tolist())
        labels = self.target_format.build(target)
        if len(source) > self.max_source:  # Cut it and its tags, but keep the final `</s>`.
            source = np.append(source[: self.max_source - 1], source[-1])
            tags = np.append(cut_labels(tags[:-1].tolist(), self.max_source - 1), tags[-1])
        weights = None if self.mark_weights == EQUAL else np.take(self.mark_weights, marks)
        return TrainingExample(source, tags, labels, len(labels) - len(summary) - 1, weights)


def in_positions(tokens: Lengths, chunking: Chunking | None) -> Lengths:
    """Converts token counts to positions in a row, adding the chunks' overlap and padding."""
    if chunking is None:
        return tokens
    return np.stack([room_for(chunking, tokens[:, 0]), tokens[:, 1]], axis=1).astype(np.int32)


def collate(
    rows: Sequence[Sequence[TrainingExample]],
    shape: Shape,
    decoder_start: int,
    name_tokens: np.ndarray | None = None,
    chunking: Chunking | None = None,
) -> Batch:
    """Lays packed rows out as arrays of the full shape. Rows beyond those given are all padding."""
    examples = list(chain.from_iterable(rows))
    source = _RowLayout(rows, [len(e.source) for e in examples], shape.rows, shape.source)
    target = _RowLayout(rows, [len(e.labels) for e in examples], shape.rows, shape.target)
    labels = target.fill(np.fromiter(chain.from_iterable(e.labels for e in examples), np.int32))
    summary_start = target.spread([e.summary_start for e in examples])
    shifted = np.where(target.positions > 0, np.roll(labels, 1, 1), decoder_start * target.is_real)
    in_summary = target.is_real & (target.positions >= summary_start)
    weights: Any = target.is_real.astype(np.float32)
    if given := [np.append(e.weights, 1) for e in examples if e.weights is not None]:  # 1 for </s>.
        weights[in_summary] = np.concatenate(given)
    names: Any = None if name_tokens is None else np.tile(name_tokens, (shape.rows, 1))
    sources = source.tokens(source.fill(_joined([e.source for e in examples])))
    if chunking:
        by_row = [[example.source for example in row] for row in rows]
        sources = sources._replace(chunks=lay_out(chunking, by_row, shape.rows, shape.source))
    tags = source.fill(_joined([e.bio_tags for e in examples]), UNLABELLED)
    targets = target.tokens(shifted.astype(np.int32))
    return Batch(sources, tags, targets, labels, in_summary, weights, names)


class _RowLayout:
    """Scatters values, given by token or by example, into packed rows of sources or of targets."""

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
