"""Reading ahead changes when a batch is read, and never what it holds."""

import shutil
import threading
from contextlib import closing
from itertools import islice
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from factsum_jax import InputError
from factsum_jax.models.special_tokens import SpecialIds
from factsum_jax.records.batches import TrainingSplit
from factsum_jax.records.manifest import open_prepared
from factsum_jax.records.packing import Cursor, Shape, plans
from factsum_jax.records.target_format import TargetFormat
from factsum_jax.storage import mirror
from factsum_jax.storage.paths import read_ranges
from factsum_jax.training.feed import feed

SHAPE = Shape(3, 128, 64)


@pytest.fixture
def examples(prepared):
    return TrainingSplit(
        open_prepared(prepared).split("train"), False, 128, TargetFormat(SpecialIds(0, 2))
    )


def host(local_rows=(0, 1, 2), inputs=lambda *given: given):
    config = SimpleNamespace(seed=3)
    return SimpleNamespace(shape=SHAPE, config=config, local_rows=local_rows, inputs=inputs)


def test_a_host_gets_its_own_rows_and_the_whole_batchs_sizes(examples):
    expected = islice(plans(examples.lengths, SHAPE, 3, Cursor()), 90)
    batches = feed(host([1, 2]), examples, Cursor(), range(1, 91))
    for step, (batch, (plan, cursor)) in enumerate(zip(batches, expected, strict=True), 1):
        longest = max(examples.lengths[row, 1].sum() for row in plan)
        rows = [[examples[n] for n in row] for row in plan[1:]]
        np.testing.assert_equal(
            batch.inputs, (rows, step, longest, None, None, max(map(len, plan)))
        )
        assert batch.cursor == cursor
        np.testing.assert_array_equal(batch.lengths, examples.lengths[np.concatenate(plan)])


def test_any_batchs_cursor_resumes_with_the_next(examples):
    whole = list(feed(host(), examples, Cursor(), range(1, 31)))
    rest = feed(host(), examples, whole[16].cursor, range(18, 31))
    np.testing.assert_equal([batch.inputs for batch in rest], [b.inputs for b in whole[17:]])


def test_another_process_packs_the_same_batches_and_ends_with_the_feed(examples, monkeypatch):
    def workers():
        return [c for c in psutil.Process().children() if "LokyProcess" in str(c.cmdline())]

    here, before = list(feed(host(), examples, Cursor(), range(1, 31))), workers()
    monkeypatch.setattr("factsum_jax.training.feed._FEW_GROUPS", 0)
    apart = feed(host(), examples, Cursor(), range(1, 31))
    first = next(apart)
    assert len(workers()) == len(before) + 1
    np.testing.assert_equal([first, *apart], here)
    assert workers() == before


def test_reads_overlap_and_a_failed_one_waits_for_its_own_step(examples):
    together, never = threading.Barrier(4, timeout=60), threading.Event()

    stalled = []

    def inputs(rows, step, *_):
        if step <= 4:
            together.wait()
        if step == 3:
            raise InputError("damaged")
        if step == 4:
            stalled.append(step)
            never.wait(60)
            stalled.clear()

    batches = feed(host(inputs=inputs), examples, Cursor(), range(1, 1000))
    assert [batch.step for batch in islice(batches, 2)] == [1, 2]
    while not stalled:
        never.wait(0.01)
    with pytest.raises(InputError, match="damaged"):
        next(batches)
    assert stalled  # The feed has ended without waiting for that read.
    never.set()


@pytest.fixture
def far_files(tmp_path, monkeypatch):
    """Gives files' sizes, and a list of the ranges that are asked of them."""
    random, asked = np.random.default_rng(0), []
    sizes = {tmp_path / name: size for name, size in zip("abc", (700, 0, 333), strict=True)}
    for path, size in sizes.items():
        path.write_bytes(random.bytes(size))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(mirror, "_PIECE", 32)
    monkeypatch.setattr(mirror, "read_ranges", lambda it: asked.extend(it) or read_ranges(it))
    return sizes, asked


def read_when_settled(sizes, asked):
    first, _, last = sizes
    ranges = [(last, 300, 33), (first, 5, 600), (last, 0, 1)]
    with closing(mirror.Mirror(sizes)) as copies:
        assert copies.read_ranges(ranges) == read_ranges(ranges)  # The copying may be under way.
        assert copies.settled.wait(60)
        asked.clear()
        assert copies.read_ranges(ranges) == read_ranges(ranges)
    return {path for path, _, _ in asked}


def test_a_mirror_serves_reads_and_leaves_nothing_behind(far_files, tmp_path):
    assert read_when_settled(*far_files) == set()
    assert [path for path in (tmp_path / "cache").rglob("*") if path.is_file()] == []


def test_a_mirror_leaves_half_of_the_disk_and_says_so(far_files, monkeypatch, caplog):
    free = iter([2000, 2000, 1300, 1300])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=next(free)))
    assert read_when_settled(*far_files) == {list(far_files[0])[-1]}
    assert "1 of 3 shards have no local copy" in caplog.text
