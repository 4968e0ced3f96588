"""`gs://` paths, against a stand-in for Google Cloud Storage on loopback."""

import gzip
import json
import os
import subprocess
import sys
import time

import pytest

import factsum_jax
from factsum_jax import InputError
from tests.helpers import SAMPLE, command, read_rows
from tests.storage.fake_storage import Storage

QUICK_LEASE = "import factsum_jax.storage.locks as locks; locks._BEAT = 0.3"


@pytest.fixture
def storage():
    with Storage() as server:
        yield server
        server.shutdown()


@pytest.fixture
def bucket(storage, tmp_path_factory):
    env = {k: v for k, v in os.environ.items() if k != "GOOGLE_APPLICATION_CREDENTIALS"}
    return (
        env | storage.environment() | {"CLOUDSDK_CONFIG": str(tmp_path_factory.mktemp("no-keys"))}
    )


def in_bucket(bucket, code):
    opening = "from factsum_jax.storage.paths import as_path; team = as_path('gs://team')"
    program = [sys.executable, "-c", f"{QUICK_LEASE}\n{opening}\n{code}"]
    return subprocess.Popen(program, env=bucket, stdout=subprocess.PIPE, text=True)


@pytest.mark.slow
def test_a_whole_job_in_a_bucket_is_the_local_one(
    storage, bucket, prepared, small_config, tmp_path
):
    (config := tmp_path / "config.json").write_text(json.dumps(small_config))
    storage.put("train.jsonl.gz", gzip.compress(SAMPLE["train"].read_bytes()))
    words = ["run", "--train", "gs://team/train.jsonl.gz", "--out", "gs://team/run", "--json"]
    words += ["--validation", SAMPLE["validation"], "--test", SAMPLE["test"], "--config", config]

    def run(*flags):
        job = command(*words, *flags, first=QUICK_LEASE)
        done = subprocess.run(job, env=bucket, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    run("--config.steps=4")
    del storage.objects["run/checkpoints/4/commit_success.txt"]  # As a kill in a save leaves it.
    remote = run()
    local = factsum_jax.run(**SAMPLE, out=tmp_path / "local", config=small_config)
    assert remote["train"]["resumed_from"] == 2
    assert remote["strict"] == local["strict"]
    for name in "data/train-00000.tfrecord", "data/manifest.json", "outputs.jsonl":
        assert storage.objects[f"run/{name}"] == (tmp_path / "local" / name).read_bytes()
    lines = map(json.loads, storage.objects["run/metrics.jsonl"].splitlines())
    wanted = read_rows(tmp_path / "local" / "metrics.jsonl")
    assert [line["loss"] for line in lines] == [line["loss"] for line in wanted]
    parts = {part for name in storage.objects for part in name.split("/")}
    assert parts & {"2", "4", "6", "tensorboard", ".lock", ".partial"} == {"4", "6", "tensorboard"}

    del storage.objects["run/checkpoints/6/cursor/metadata"]
    assert run()["train"]["resumed_from"] == 4
    assert "run/checkpoints/6.damaged-1/commit_success.txt" in storage.objects
    assert not (tmp_path / "gs:").exists()


@pytest.mark.slow
def test_a_live_job_keeps_its_folder_and_a_killed_one_loses_it(bucket):
    hold = "with locks.locked(team / 'held'): print('in', flush=True); import time; time.sleep({})"
    first = in_bucket(bucket, hold.format(300))
    try:
        assert first.stdout.readline() == "in\n"
        refused = f"try:\n {hold.format(0)}\nexcept ValueError as error: print(error)"
        assert "Another job is writing" in in_bucket(bucket, refused).communicate()[0]
    finally:
        first.kill()
    time.sleep(0.5)
    assert in_bucket(bucket, hold.format(0)).communicate()[0] == "in\n"


@pytest.mark.slow
def test_a_bucket_that_is_not_there_is_named(bucket):
    job = command("score", "gs://nobody/rows.jsonl")
    done = subprocess.run(job, env=bucket, capture_output=True, text=True)
    assert (done.returncode, "Cannot list the bucket gs://nobody" in done.stderr) == (2, True)


def test_another_kind_of_address_does_not_become_a_local_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="Cannot use s3://team/data"):
        factsum_jax.prepare(**SAMPLE, out="s3://team/data")
    assert not any(tmp_path.iterdir())


def test_only_the_upload_before_a_checkpoint_has_to_succeed(tmp_path, monkeypatch, caplog):
    from factsum_jax.runs import logbook

    monkeypatch.setattr("factsum_jax.storage.paths._storage", lambda: 1 / 0)
    monkeypatch.setattr(logbook, "is_remote", lambda folder: True)
    monkeypatch.setattr(logbook, "_UPLOAD_SECONDS", -1)
    book = logbook.Logbook(tmp_path, 0)
    book.write({"step": 1, "loss": 2.0})
    assert "copy of the logs is behind" in caplog.text
    with pytest.raises(InputError, match=r"Cannot write.*metrics.jsonl"):
        book.publish()
    book.close()
