"""Work that is done in parts, resumed or on Beam, comes out as if it were done in one go."""

import json
import os
import signal
import subprocess
import sys

import loky
import psutil
import pytest

import factsum_jax
from factsum_jax import InputError
from factsum_jax.distributed.process_pool import worker_pool
from factsum_jax.records.preparing import shard_jobs
from tests.helpers import SAMPLE, command, read_rows, write_rows

SMALL_PARTS = "import factsum_jax.distributed.process_pool as p; p.part_size = lambda rows: 5"
TWO_WORKERS = "--beam", "--direct_num_workers=2"


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr("factsum_jax.records.preparing.prepare.part_size", lambda rows: 5)


@pytest.fixture
def prepare(small_config):
    """Validation and test rows are held out, so they come from all over the file."""
    return lambda out, **overrides: factsum_jax.prepare(
        SAMPLE["train"], out=out, config=small_config, overrides=overrides
    )


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def interrupted(monkeypatch, job, name, calls):
    """Stops `job` where it makes one more call than that to `name`."""
    module, _, attribute = name.rpartition(".")
    real, left = getattr(sys.modules[module], attribute), iter(range(calls))

    def counted(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(name, counted)
        with pytest.raises(KeyboardInterrupt):
            job()


def test_preparing_goes_on_from_its_finished_shards(prepare, tmp_path, monkeypatch):
    prepare(tmp_path / "whole")
    interrupted(
        monkeypatch, lambda: prepare(tmp_path / "out"), f"{shard_jobs.__name__}.write_shard", 4
    )
    rows, real = [], shard_jobs._serialised
    monkeypatch.setattr(
        shard_jobs, "_serialised", lambda a, chunk: rows.extend(chunk) or real(a, chunk)
    )
    prepare(tmp_path / "out")
    assert len(rows) == 32 - 4 * 5
    assert files(tmp_path / "out") == files(tmp_path / "whole")


def test_a_finished_shard_that_was_cut_short_is_made_again(prepare, tmp_path, monkeypatch):
    out = tmp_path / "out"
    interrupted(monkeypatch, lambda: prepare(out), f"{shard_jobs.__name__}.write_shard", 4)
    os.truncate(out / ".partial" / "train-00001.tfrecord", 100)
    prepare(out)
    prepare(tmp_path / "whole")
    assert files(out) == files(tmp_path / "whole")


@pytest.mark.skipif(loky.cpu_count() < 2, reason="one core has no workers")
def test_workers_end_when_their_job_is_killed():
    program = """
import itertools, factsum_jax.distributed.process_pool as p
for row in p.map_chunks(list, itertools.count()):
    if row == 1000:
        print(flush=True)
"""
    with psutil.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        assert job.children()
        job.kill()
        job.communicate(timeout=30)  # The pipe is open for as long as any of them lives.


@pytest.mark.skipif(sys.platform != "linux" or loky.cpu_count() < 2, reason="nothing is forked")
@pytest.mark.parametrize(("before", "forks"), [("", True), ("import tokenizers", False)])
def test_workers_are_forked_only_where_that_is_safe_and_keep_the_order(before, forks):
    program = f"""
import os, sys, factsum_jax.distributed.process_pool as p
{before}
def work(chunk):
    return [(row, os.getpid(), hasattr(sys.modules["os"], "inherited")) for row in chunk]
os.inherited = True
rows = list(p.map_chunks(work, range(500), may_fork=True))
print([row[0] for row in rows] == [*range(500)], {{r[2] for r in rows if r[1] != os.getpid()}})
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == ["True", str({forks})]


def test_a_worker_leaves_sigterm_to_its_job():
    with worker_pool(1) as submit:
        worker = submit(os.getpid).result()
        submit(os.kill, worker, signal.SIGTERM).result()
        assert submit(os.getpid).result() == worker
    assert not psutil.pid_exists(worker)


def test_another_pools_worker_does_the_work_itself():
    program = """
import multiprocessing, os, factsum_jax.distributed.process_pool as p
def here():
    with p.worker_pool(1) as submit:
        return submit(os.getpid).result() == os.getpid()
with multiprocessing.get_context("fork").Pool(1) as daemons:
    print(daemons.apply(here), here())
"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"True", b"False"]


def test_shards_of_other_settings_are_not_kept(prepare, tmp_path, monkeypatch, caplog):
    other = {"data.max_source_length": 20}
    interrupted(
        monkeypatch,
        lambda: prepare(tmp_path / "out", **other),
        f"{shard_jobs.__name__}.write_shard",
        4,
    )
    prepare(tmp_path / "out")
    prepare(tmp_path / "whole")
    assert "Starting anew" in caplog.text
    assert files(tmp_path / "out") == files(tmp_path / "whole")


def test_a_job_that_was_killed_while_it_moved_its_files_is_finished(prepare, tmp_path, monkeypatch):
    out = tmp_path / "out"
    interrupted(
        monkeypatch, lambda: prepare(out), "factsum_jax.records.preparing.prepare.move_up", 0
    )
    (out / ".partial" / "train-00001.tfrecord").rename(out / "train-00001.tfrecord")
    prepare(out)
    prepare(tmp_path / "whole")
    assert files(out) == files(tmp_path / "whole")


def on_beam(*words):
    job = command(
        *words, "--json", *TWO_WORKERS, first=SMALL_PARTS, allowed=("127.0.0.1", "localhost")
    )
    done = subprocess.run(job, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.slow
def test_beam_prepares_the_same_bytes(prepare, small_config, tmp_path):
    (config := tmp_path / "config.json").write_text(json.dumps(small_config))
    manifest = prepare(tmp_path / "local")
    words = "--train", SAMPLE["train"], "--config", config, "--out", tmp_path / "beam"
    assert on_beam("prepare", *words) == manifest
    assert files(tmp_path / "beam") == files(tmp_path / "local")


@pytest.mark.slow
def test_beam_gives_the_same_scores_details_and_report(tmp_path):
    rows = read_rows(SAMPLE["train"])
    outputs = [
        row
        | {"hypothesis": rows[at - at % 2]["summary"], "summary": row["summary"] if at else None}
        for at, row in enumerate(rows)
    ]
    path = write_rows(tmp_path / "outputs.jsonl", outputs)
    local, beam = (
        {"details": tmp_path / n / "d.csv", "report": tmp_path / n / "r.html"} for n in "lb"
    )
    flags = [f"--{name}={value}" for name, value in beam.items()]
    assert on_beam("score", path, *flags) == json.loads(
        json.dumps(factsum_jax.score_file(path, **local))
    )
    assert files(tmp_path / "b") == files(tmp_path / "l")


@pytest.mark.slow
def test_a_workers_failure_ends_in_a_message(tmp_path):
    path = write_rows(tmp_path / "outputs.jsonl", [{"document": "Rain.", "hypothesis": "Rain."}])
    lost = "import factsum_jax.distributed.apache_beam as b; b._write = lambda path, rows: None"
    job = command("score", path, *TWO_WORKERS, first=lost, allowed=("127.0.0.1", "localhost"))
    done = subprocess.run(job, capture_output=True, text=True, timeout=300)
    assert done.returncode == 2
    assert "factsum: Beam's job failed: FileNotFoundError" in done.stderr


@pytest.mark.slow
def test_the_runner_and_its_options_are_passed_to_beam(tmp_path):
    with pytest.raises(InputError, match=r"Beam refuses.*NoSuchRunner"):
        factsum_jax.prepare(**SAMPLE, out=tmp_path, beam=["--runner=NoSuchRunner"])


@pytest.mark.parametrize("late", ["--fail-under=0.9", "--json", "--config.data.ner=x"])
def test_a_flag_of_ours_after_beams_is_not_lost(cli, late):
    status, _, error = cli("score", "outputs.jsonl", "--beam", "--region", "x", late)
    assert status == 2
    assert f"Put {late} before it" in error


def test_without_beam_the_message_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "apache_beam", None)
    with pytest.raises(InputError, match=r'pip install "\.\[beam\]"'):
        factsum_jax.prepare(**SAMPLE, out=tmp_path, beam=[])
