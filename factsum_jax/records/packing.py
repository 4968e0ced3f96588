"""Plans batches from lengths alone: a global shuffle, then rows that are full on both sides.

A batch is a pure function of the lengths, the shape, the seed and a cursor, so a run resumes
without replaying data, and on any number of devices. A window is a slice of the shuffled epoch that
is packed and cut into batches as a unit.
"""

import math
from collections.abc import Callable, Iterator, Sequence, Sized
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

Lengths = Int[np.ndarray, "examples 2"]  # Source and target tokens.
BatchPlan = list[list[int]]  # The examples in each row of a batch.
Packer = Callable[[Sequence[Lengths], int, int], list[BatchPlan]]  # It computes `pack_each`.

_PACKED_TOGETHER = 2048  # `pack` works on groups of so many examples.
_GROUPS_IN_STEP = 40  # So many groups are packed at once. More would outgrow a CPU cache.
_TURNS_TO_A_SWEEP = 128  # After so many turns, the placed examples are dropped from the arrays.
# This is the weight, in `pack`'s cost, of leaving equal room on both sides of a row.
_BALANCE = 1.3  # It fills over 95% of source rows on XSum's and CNN/DailyMail's training lengths.
_TARGET_COST = 2  # A target position, with its logits, costs so many source positions.
_WIDE_BATCHES = 0.05  # The share of batches that may hold a target longer than a row.
_WORTH_COMPILING = 0.95  # Such batches are allowed only if they bring the cost under this share.
_WINDOW_BATCHES = 32  # The fewest in a window. Only its last rows are short, so waste is bounded.


class Shape(NamedTuple):
    rows: int
    source: int
    target: int


class Cursor(NamedTuple):
    """Points at the next batch to be read."""

    epoch: int = 0
    window: int = 0
    batch: int = 0


def pack(lengths: Lengths, source_row: int, target_row: int) -> BatchPlan:
    """Packs examples into rows, each example once, and returns the examples' numbers by row.

    Long sources go first, since they are the hardest to place. Later choices for a row also
    favour leaving equal shares of its source and target free, so that the two fill together.
    A target that is longer than a row has one to itself, and its batch must be `widened`.
    """
    return pack_each([lengths], source_row, target_row)[0]


def pack_each(groups: Sequence[Lengths], source_row: int, target_row: int) -> list[BatchPlan]:
    """Applies `pack` to each group, vectorised: each turn places one example in every group."""
    if any((group[:, 0] > source_row).any() for group in groups):
        raise ValueError("a source is longer than a row")
    each, count = np.arange(len(groups)), max(map(len, groups))
    # An example that has been placed, or that only pads its group, has a source that never fits.
    source, target = np.full((2, len(groups), count), np.inf)
    for at, group in enumerate(groups):
        source[at, : len(group)], target[at, : len(group)] = group.T
    numbers = np.argsort(np.where(np.isinf(source), 1, -source), kind="stable")
    source, target = (x[each[:, None], numbers] for x in (source, np.minimum(target, target_row)))
    source_room, target_room = np.full((2, len(groups), 1), -1.0)
    placed, opens_row = np.empty((len(groups), count), int), np.empty((len(groups), count), bool)
    for turn in range(count):
        if turn % _TURNS_TO_A_SWEEP == 0:
            left = each[:, None], np.argsort(np.isinf(source), kind="stable")[:, : count - turn]
            source, target, numbers = source[left], target[left], numbers[left]
        source_over = (source_room - source) / source_row
        target_over = (target_room - target) / target_row
        fits = np.minimum(source_over, target_over) >= 0
        cost = np.abs(source_over - target_over) * _BALANCE
        choice = np.add(cost, source_over, np.full_like(cost, np.inf), where=fits).argmin(1)
        opens_row[:, turn] = is_full = ~fits[each, choice]
        choice[is_full] = np.isfinite(source[is_full]).argmax(1)
        source_room[is_full], target_room[is_full] = source_row, target_row
        source_room[:, 0] -= np.minimum(source[each, choice], source_row)
        target_room[:, 0] -= target[each, choice]
        placed[:, turn], source[each, choice] = numbers[each, choice], np.inf
    return [
        _rows(placed[at, : len(group)].tolist(), opens_row[at, : len(group)])
        for at, group in enumerate(groups)
    ]


def _rows(placed: list[int], opens_row: np.ndarray) -> BatchPlan:
    borders = [*np.flatnonzero(opens_row).tolist(), len(placed)]
    return [placed[start:end] for start, end in pairwise(borders)]


def plan_window(
    lengths: Lengths, chosen: np.ndarray, shape: Shape, seed: list[int], packer: Packer = pack_each
) -> list[BatchPlan]:
    """Packs the `chosen` examples into batches, whose sizes differ by at most one row."""
    groups = np.array_split(chosen, math.ceil(len(chosen) / _PACKED_TOGETHER))
    rows: BatchPlan = []
    for first in range(0, len(groups), _GROUPS_IN_STEP):
        some = groups[first : first + _GROUPS_IN_STEP]
        packed = packer([lengths[group] for group in some], shape.source, shape.target)
        for group, group_rows in zip(map(np.ndarray.tolist, some), packed, strict=True):
            rows += ([group[at] for at in row] for row in group_rows)
    # RandomState's stream is frozen, so a run resumes exactly under any later NumPy.
    rows = [rows[i] for i in np.random.RandomState(seed).permutation(len(rows))]
    count = math.ceil(len(rows) / shape.rows)
    return [rows[start::count] for start in range(count)]


def plans(
    lengths: Lengths, shape: Shape, seed: int, start: Cursor, packer: Packer = pack_each
) -> Iterator[tuple[BatchPlan, Cursor]]:
    """Yields batches without end, each with the cursor that follows it."""
    epoch, first_window, first_batch = start
    while True:
        windows = _windows(lengths, shape, seed, epoch)
        for window in range(first_window, len(windows)):
            batches = plan_window(lengths, windows[window], shape, [seed, epoch, window], packer)
            for batch in range(first_batch, len(batches)):
                yield batches[batch], Cursor(epoch, window, batch + 1)
            first_batch = 0
        epoch, first_window = epoch + 1, 0


def batches_per_epoch(lengths: Lengths, shape: Shape) -> int:
    """Estimates an epoch's batches from one window, with a fixed seed, so all seeds agree."""
    windows = _windows(lengths, shape, 0, 0)
    return len(plan_window(lengths, windows[0], shape, [0, 0, 0])) * len(windows)


def target_row_for(lengths: Lengths, source_row: int, rows: int) -> int:
    """Finds the target row length that packs a sample most cheaply, in batches of `rows`."""
    sample = lengths[fixed_sample(len(lengths), _PACKED_TOGETHER)]
    average = source_row * sample[:, 1].sum() / sample[:, 0].sum()

    @cache
    def cost(length: int) -> int:
        return len(pack(sample, source_row, length)) * (source_row + _TARGET_COST * length)

    def best(least: float) -> int:
        tries = np.maximum(average * np.linspace(1, 2, 11), least)
        return min(sorted({math.ceil(length / 8) * 8 for length in tries}), key=cost)

    per_batch = rows * source_row / lengths[:, 0].mean()
    usual = np.quantile(lengths[:, 1], 1 - _WIDE_BATCHES / per_batch, method="higher")
    for_all, for_most = best(lengths[:, 1].max()), best(usual)
    return for_most if cost(for_most) < _WORTH_COMPILING * cost(for_all) else for_all


def fixed_sample(total: int, count: int) -> np.ndarray:
    """Picks `count` of `total` items at random, the same ones in every run."""
    return np.random.RandomState(0).permutation(total)[:count]


def widened(shape: Shape, longest_target: int) -> Shape:
    """Doubles the length of a batch's target rows until `longest_target` fits.

    That is rare, and doubling limits recompilation.
    """
    while shape.target < longest_target:
        shape = shape._replace(target=2 * shape.target)
    return shape


def _windows(lengths: Lengths, shape: Shape, seed: int, epoch: int) -> list[np.ndarray]:
    per_batch = shape.rows * shape.source / lengths[:, 0].mean()
    size = max(_PACKED_TOGETHER, int(_WINDOW_BATCHES * per_batch))
    order = np.random.RandomState([seed, epoch]).permutation(len(lengths))
    return np.array_split(order, max(len(lengths) // size, 1))


def row_totals(rows: Sequence[Sized], by_example: np.ndarray, count: int = 0) -> np.ndarray:
    """Adds up a number over each packed row's examples, and pads the totals to `count` rows."""
    return np.bincount(np.repeat(np.arange(len(rows)), list(map(len, rows))), by_example, count)
