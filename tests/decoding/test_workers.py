"""Several workers change how soon a job ends, and nothing else."""

import threading
import time
from copy import copy
from dataclasses import replace
from itertools import count, islice
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import factsum_jax
from factsum_jax.decoding.engine.engines import engines_for
from factsum_jax.decoding.engine.scheduler import decode
from factsum_jax.decoding.engine.worker import Task, Worker
from factsum_jax.decoding.loading import open_model
from factsum_jax.decoding.search.state import SearchState
from factsum_jax.kernels import device
from factsum_jax.kernels.backend import Backend
from factsum_jax.kernels.cpu import machine
from tests.decoding.test_engine import engine_of
from tests.helpers import SAMPLE, read_rows, write_rows


@pytest.fixture(scope="module")
def model(small_t5):
    return open_model(str(small_t5))


@pytest.fixture(scope="module")
def engine(model):
    return engine_of(model)


@pytest.fixture(scope="module")
def search(model):
    return replace(model.defaults, beams=2, max_length=5)


def watched(engine, method, before):
    """Returns a copy of the engine that passes one method's arguments to `before` first."""

    def wrapper(*arguments):
        before(*arguments)
        return getattr(engine, method)(*arguments)

    other = copy(engine)
    setattr(other, method, wrapper)
    return other


def tasks(numbers):
    """Each seventh is empty, and the others have sources of several lengths."""
    return (Task([4 + number % 500] * (number % 7)) for number in numbers)


@pytest.mark.parametrize("size", [0, 1, 8, 9, 61])
def test_workers_write_what_one_does_in_the_same_order(engine, search, size):
    expected = list(decode([engine], search, tasks(range(size)), 4))
    assert [task.source for task in expected] == [task.source for task in tasks(range(size))]
    assert list(decode([engine] * 3, search, tasks(range(size)), 12)) == expected


@pytest.mark.parametrize(("patience", "sizes"), [(0, [8, 4, 2]), (3, [8] * 4 + [4] * 4 + [2])])
def test_a_half_empty_batch_shrinks_after_a_wait_and_writes_the_same(
    model, engine, search, patience, sizes
):
    config, search = model.architecture, replace(search, beams=4, max_length=16)

    def decoded(steps):
        rows = []
        noting = watched(engine, "step", lambda _, batch, fresh, __: rows.append(len(fresh)))
        noting.PATIENCE = steps * config.cache_shape.layers * config.width**2
        job = [Task([5 + at, 1], constraint=ends_at_once) for at in range(7)]
        job.insert(5, Task([9, 1], constraint=never_ends))
        return list(decode([noting], search, job, 8)), rows

    def ends_at_once(_):
        return np.arange(599) == search.eos

    def never_ends(tokens):
        return ~ends_at_once(tokens)

    (expected, unshrunk), (done, rows) = decoded(99), decoded(patience)
    assert (unshrunk, rows[: len(sizes)]) == ([8] * 15, sizes)
    assert done == expected


def test_workers_step_at_the_same_time(engine, search):
    both = threading.Barrier(2, timeout=60)
    engines = [watched(engine, "step", lambda *_: both.wait())] * 2
    fixed = replace(search, min_length=search.max_length)
    done = decode(engines, fixed, [Task([5, 1]) for _ in range(8)], 8)
    assert [len(task.candidates[0]) for task in done] == [fixed.max_length] * 8


def test_which_articles_share_a_batch_does_not_depend_on_timing(engine, search):
    def steps(slow):
        seen = [], []

        def note(at):
            def before(_, batch, fresh, steering):
                seen[at].append((np.asarray(batch.source_caches.lengths).tolist(), fresh.tolist()))
                time.sleep(0.02 * (at == slow))

            return before

        engines = [watched(engine, "step", note(at)) for at in range(2)]
        list(decode(engines, search, tasks(range(130)), 8))
        return seen

    first = steps(slow=0)
    assert min(map(len, first)) > 20
    assert steps(slow=1) == first


@pytest.mark.parametrize(("workers", "batch_size"), [(1, 1), (2, 8)])
def test_an_endless_input_is_read_only_a_few_batches_ahead(engine, search, workers, batch_size):
    slow, numbers = watched(engine, "step", lambda *_: time.sleep(0.01)), count()
    done = decode([slow, engine][:workers], search, tasks(numbers), batch_size)
    assert [t.source for t in islice(done, 200)] == [t.source for t in tasks(range(200))]
    # A group has 8 batches. A worker is at most two groups ahead, and the next is read meanwhile.
    assert next(numbers) <= 200 + (2 * workers) * 8 * batch_size


def test_the_next_articles_are_read_while_a_device_decodes(engine, search, monkeypatch):
    is_read, waits = threading.Event(), []

    def noting():
        yield from tasks(range(1, 10))  # The first group has six.
        is_read.set()

    def slow_device(arrays):
        if isinstance(arrays, SearchState):
            waits.append(is_read.wait(20))
        return arrays

    monkeypatch.setattr(jax, "block_until_ready", slow_device)
    assert (len(list(decode([engine], search, noting(), 3))), waits[0]) == (9, True)


def test_the_callers_thread_alone_reads_and_reviews(engine, search):
    threads = set()

    def review(ended):
        threads.add(threading.current_thread())
        return [None] * len(ended)

    noting = (threads.add(threading.current_thread()) or task for task in tasks(range(40)))
    assert len(list(decode([engine] * 2, search, noting, 8, review=review))) == 40
    assert threads == {threading.current_thread()}


def test_a_job_that_is_dropped_leaves_no_thread(engine, search):
    before = set(threading.enumerate())
    job = decode([engine] * 2, search, tasks(count(1)), 8)
    next(job)
    assert set(threading.enumerate()) > before
    del job
    assert set(threading.enumerate()) <= before


def test_a_job_that_is_dropped_stops_in_the_middle_of_a_search(engine, search):
    steps, long = [], replace(search, min_length=60, max_length=60)
    slow = watched(engine, "step", lambda *_: (steps.append(1), time.sleep(0.2)))
    job = decode([slow], long, [Task([]), Task([5, 1])], 2)
    next(job)
    job.close()
    assert len(steps) < long.max_length - 1


def test_workers_retry_as_one_does(engine, search):
    def review(ended):
        def only(token):
            return lambda _: np.arange(599) == token

        return [None if task.constraint else only(task.source[0]) for task in ended]

    def written(workers):
        done = decode([engine] * workers, search, tasks(range(40)), 8, review=review)
        return [(task.source[0], task.candidates[0][1]) for task in done if task.source]

    assert written(2) == written(1) == [(t.source[0],) * 2 for t in tasks(range(40)) if t.source]


def test_a_worker_goes_on_while_another_waits_for_articles_to_be_read(engine, search):
    """The first group has 16 tasks. The slow worker needs two turns for its half of them."""
    steps, fixed = [], replace(search, min_length=search.max_length)
    slow = watched(engine, "step", lambda *_: (time.sleep(0.1), steps.append(1)))

    def job():
        yield from (Task([5, 1]) for _ in range(16))
        for _ in range(31):  # These do not fill the second group.
            time.sleep(1 if len(steps) < 2 * (fixed.max_length - 1) else 0)
            yield Task([5, 1])
        assert len(steps) >= 2 * (fixed.max_length - 1)

    assert len(list(decode([engine, slow], fixed, job(), 8))) == 47


def test_each_accelerator_has_a_worker_that_a_constraint_elsewhere_does_not_slow(
    model, search, monkeypatch
):
    monkeypatch.setattr(device, "CPU_TUNING", device.ACCELERATOR_TUNING)
    engines, steps = engines_for(model.architecture, model.read_params(), Backend(), 8), []
    homes = [{at for x in jax.tree.leaves(e.model) for at in x.devices()} for e in engines]
    assert homes == [{each} for each in jax.local_devices()]

    def note(_, batch, *rest):
        steps.extend(at.id for at in batch.state.searching.devices())

    job = [Task([5, 6, 1], constraint=lambda _: np.arange(599) == 100)]
    job += [Task([5, 1]) for _ in range(7)]
    list(decode([watched(e, "step", note) for e in engines[:2]], search, job, 8))
    assert (steps.count(0), steps.count(1)) == (search.max_length - 1, 1)


@pytest.mark.parametrize(("batch_size", "each"), [(4, 1), (7, 2)])
def test_a_small_batch_is_spread_over_all_accelerators(model, search, batch_size, each):
    rows, engine = [], engine_of(model, longest_source=8)
    noting = watched(engine, "empty", lambda _, count: rows.append(count))
    list(decode([noting] * 4, search, tasks(range(1, 20)), batch_size))
    assert rows == [each] * 4


def test_a_worker_that_fails_loses_no_row(small_t5, tmp_path, monkeypatch):
    monkeypatch.setattr(device.loky, "cpu_count", lambda: 2)
    rows = [{"document": row["document"][:90]} for row in read_rows(SAMPLE["train"])]
    source, flags = write_rows(tmp_path / "in.jsonl", rows), {"beams": 2, "max_length": 5}

    def generate(name):
        out = tmp_path / name
        result = factsum_jax.generate(source, model=small_t5, out=out, batch_size=8, **flags)
        return result["resumed_from"], read_rows(out)

    _, expected = generate("whole.jsonl")
    admit, admitted = Worker._admit, count()

    def failing(worker, new):
        if next(admitted) == 28:
            raise MemoryError
        admit(worker, new)

    with monkeypatch.context() as patch:
        patch.setattr(Worker, "_admit", failing)
        with pytest.raises(MemoryError):
            generate("out.jsonl")
    resumed_from, written = generate("out.jsonl")
    assert (resumed_from > 0, written) == (True, expected)


@pytest.mark.parametrize(
    ("cores", "gb", "workers"),
    [(1, 99, 1), (2, 99, 2), (16, 99, 8), (16, 10, 3), (16, 1, 1), (192, 999, 16)],
)
def test_a_cpus_workers_are_bounded_by_its_cores_and_its_memory(monkeypatch, cores, gb, workers):
    monkeypatch.setattr(device.loky, "cpu_count", lambda: cores)
    monkeypatch.setattr(device, "host_memory", lambda: (gb + 5) * 10**9)
    monkeypatch.setattr(jax, "live_arrays", lambda: [SimpleNamespace(nbytes=5 * 10**9)])
    assert device.workers_per_device(10**9) == workers
    with device.standing_in(device.Devices("gpu")):
        assert device.workers_per_device(10**9) == 1


def test_a_containers_limit_counts_as_the_machines_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "_MEMORY_LIMITS", (tmp_path / "absent", tmp_path / "limit"))
    (tmp_path / "limit").write_text("max\n")
    assert machine.host_memory() == machine.psutil.virtual_memory().total
    (tmp_path / "limit").write_text("123456\n")
    assert machine.host_memory() == 123456
