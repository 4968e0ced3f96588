"""Plans, reads and transfers a run's batches in the background, ahead of the steps that need them.

Each batch comes with its own cursor, so a checkpoint is exact however far ahead the feed has read.
"""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from multiprocessing.pool import ThreadPool
from typing import NamedTuple, TypeVar

from factsum_jax.distributed.process_pool import Submit, worker_pool
from factsum_jax.records.batches import TrainingSplit
from factsum_jax.records.packing import BatchPlan, Cursor, Lengths, pack_each, plans, row_totals
from factsum_jax.training.step import StepInput
from factsum_jax.training.trainer import Trainer

Item = TypeVar("Item")

_PLANS_AHEAD = 64  # A whole window is packed at once, while this many steps run.
_BATCHES_AHEAD = 8  # These are read concurrently, to hide a bucket's latency.
_FEW_GROUPS = 4  # A window of at most this many is not worth starting a process for.


class FedBatch(NamedTuple):
    step: int
    inputs: StepInput  # Already on the devices.
    lengths: Lengths  # Of all hosts' examples.
    cursor: Cursor  # Points at the next batch.


def feed(
    trainer: Trainer, examples: TrainingSplit, cursor: Cursor, steps: range
) -> Generator[FedBatch, None, None]:
    """Yields a batch for each step, from `cursor` on. A read that fails raises at its own step."""

    def load(step: int, plan: BatchPlan, cursor: Cursor) -> FedBatch:
        lengths = examples.tokens[list(chain.from_iterable(plan))]
        longest_target = int(row_totals(plan, lengths[:, 1]).max())
        rows = examples.read(plan, trainer.local_rows)
        inputs = trainer.inputs(
            rows, step, longest_target, examples.name_tokens, examples.chunking, max(map(len, plan))
        )
        return FedBatch(step, inputs, lengths, cursor)

    # Unlike an executor, these pools end without waiting for a read that has stalled.
    with (
        examples.records.mirrored(),
        worker_pool(1) as submit,
        ThreadPool(1) as planner,
        ThreadPool(_BATCHES_AHEAD) as pool,
    ):
        packer = partial(_pack_in_worker, submit)
        upcoming = plans(examples.lengths, trainer.shape, trainer.config.seed, cursor, packer)
        planned = _prefetch((planner.apply_async(next, [upcoming]) for _ in steps), _PLANS_AHEAD)
        each = zip(steps, planned, strict=True)
        loads = (pool.apply_async(load, (step, *planning.get())) for step, planning in each)
        for loading in _prefetch(loads, _BATCHES_AHEAD):
            yield loading.get()


def _pack_in_worker(
    submit: Submit, groups: Sequence[Lengths], *row_lengths: int
) -> list[BatchPlan]:
    """Packs a large window in another process, so that it does not hold the readers' GIL."""
    if len(groups) <= _FEW_GROUPS:
        return pack_each(groups, *row_lengths)
    return submit(pack_each, groups, *row_lengths).result()


def _prefetch(items: Iterator[Item], count: int) -> Iterator[Item]:
    """Yields the items in order, and prefetches `count` of them."""
    taken = deque(islice(items, count))
    for item in items:
        taken.append(item)
        yield taken.popleft()
    yield from taken
