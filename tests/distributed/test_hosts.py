"""Two real processes over loopback, with two devices each, against one that has all four."""

import json
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest

import factsum_jax
from factsum_jax.runs.folder import RunFolder
from tests.helpers import NO_TIMINGS, SAMPLE, command, free_port, outcome, read_rows, write_rows
from tests.runs.test_watching import texts_in

# Each host then says which records it read.
SPY = """
import atexit, factsum_jax.records.shards as shards
read, seen = shards.SplitReader.read_serialised, []
def spy(self, numbers):
    seen.extend(map(int, numbers) if len(self) == 32 else [])
    return read(self, numbers)
shards.SplitReader.read_serialised = spy
atexit.register(lambda: print("read", seen, file=sys.stderr))
"""


@pytest.fixture
def on_two_hosts(tmp_path):
    started = []

    def start(*words, first="", on_second=()):
        flags = "--json", "--coordinator", f"127.0.0.1:{free_port()}", "--hosts", 2, "--host"
        for host, extra in enumerate([(), on_second]):
            with (tmp_path / f"host{host}").open("w") as errors:
                process = subprocess.Popen(
                    command(*words, *extra, *flags, host, first=first),
                    env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"},
                    stdout=subprocess.PIPE,
                    stderr=errors,
                )
            started.append(process)
        return started[-2:]

    yield start
    for process in started:
        process.kill()


@pytest.fixture
def train(on_two_hosts, prepared, small_config, tmp_path):
    (config := tmp_path / "config.json").write_text(json.dumps(small_config))
    words = "train", "--data", prepared, "--workdir", tmp_path / "run", "--config", config
    return lambda *flags, **options: on_two_hosts(*words, *flags, **options)


def result(pair, folder):
    printed = [process.communicate(timeout=400)[0] for process in pair]
    assert [process.returncode for process in pair] == [0, 0], said(folder)
    assert not printed[1]
    return json.loads(printed[0])


def said(folder):
    return [(folder / f"host{host}").read_text() for host in (0, 1)]


def nearly(line):
    return {k: pytest.approx(v, rel=1e-4) if isinstance(v, float) else v for k, v in line.items()}


def assert_alike(folder, other):
    (lines, weights), (wanted_lines, wanted) = outcome(folder), outcome(other)
    assert lines == list(map(nearly, wanted_lines))
    found, wanted = (np.frombuffer(b"".join(w), np.float32) for w in (weights, wanted))
    assert np.abs(found - wanted).mean() < 1e-6


@pytest.mark.slow
def test_two_hosts_train_validate_and_generate_as_one(
    train, on_two_hosts, prepared, small_config, tmp_path
):
    settings = {"mesh.fsdp": 4, "evaluation.best": "rouge1", "evaluation.examples": 5}
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    found = result(train(*flags, first=SPY), tmp_path)
    alone = factsum_jax.train(
        small_config, data=prepared, workdir=tmp_path / "one", overrides=settings
    )
    assert found | NO_TIMINGS == nearly(alone | NO_TIMINGS)
    assert_alike(tmp_path / "run", tmp_path / "one")
    first, second = (json.loads(text.rpartition("read")[2])[:6] for text in said(tmp_path))
    assert len({*first, *second}) == 12
    assert "validation loss" not in said(tmp_path)[1]

    rows = [*read_rows(SAMPLE["train"]), {"id": "odd one out", "document": "It rained in Leeds."}]
    words = write_rows(tmp_path / "in.jsonl", rows), "--model", tmp_path / "run"
    counts = result(on_two_hosts("generate", *words, "--out", tmp_path / "two.jsonl"), tmp_path)
    assert counts == factsum_jax.generate(words[0], model=words[2], out=tmp_path / "one.jsonl")
    assert read_rows(tmp_path / "two.jsonl") == read_rows(tmp_path / "one.jsonl")


@pytest.mark.slow
def test_two_hosts_train_adapters_on_chunks_and_show_samples_as_one(
    train, prepared, small_config, tmp_path
):
    settings = {"mesh.fsdp": 4, "lora.rank": 2, "jaens": True, "data.chunk": 64, "steps": 2}
    settings |= {"evaluation.samples": 1}
    result(train(*(f"--config.{key}={value}" for key, value in settings.items())), tmp_path)
    factsum_jax.train(small_config, data=prepared, workdir=tmp_path / "one", overrides=settings)
    assert_alike(tmp_path / "run", tmp_path / "one")
    assert texts_in(tmp_path / "run").keys() == texts_in(tmp_path / "one").keys() != set()


@pytest.mark.slow
def test_a_run_outlives_signals_to_one_host_and_ends_on_one(
    train, prepared, small_config, tmp_path
):
    folder = RunFolder(tmp_path / "run")

    def signalled(host, number):
        goal, pair = folder.last_step() + 2, train("--config.steps=900")
        while folder.last_step() < goal:
            assert pair[0].poll() is None, said(tmp_path)
            time.sleep(0.05)
        pair[host].send_signal(number)
        return [process.wait(60) for process in pair]  # The time that the manual states.

    assert signalled(1, signal.SIGTERM) == [143, 143]
    assert folder.last_step() >= read_rows(folder.path / "metrics.jsonl")[-1]["step"]
    assert 0 not in signalled(1, signal.SIGKILL)
    newest, steps = folder.last_step(), {"steps": folder.last_step() + 2}
    resumed = factsum_jax.train(small_config, data=prepared, workdir=folder.path, overrides=steps)
    assert resumed["resumed_from"] == newest
    factsum_jax.train(small_config, data=prepared, workdir=tmp_path / "one", overrides=steps)
    losses, wanted = (
        [line["loss"] for line in read_rows(path / "metrics.jsonl")]
        for path in (folder.path, tmp_path / "one")
    )
    assert losses == pytest.approx(wanted, rel=1e-4)


@pytest.mark.slow
def test_two_hosts_go_back_together_from_a_damaged_checkpoint(
    train, prepared, small_config, tmp_path
):
    factsum_jax.train(small_config, data=prepared, workdir=tmp_path / "one")
    shutil.copytree(tmp_path / "one", tmp_path / "run")
    shutil.rmtree(tmp_path / "run" / "checkpoints" / "6" / "optimizer")
    assert result(train(), tmp_path)["resumed_from"] == 4
    assert_alike(tmp_path / "run", tmp_path / "one")


# Each host then says which programs it found compiled. Its own cache is as a new machine's. JAX
# gives each host of CPUs its own keys, so that part of them is made the same, as it is for GPUs.
CACHE_SPY = """
import logging, tempfile, jax._src.cache_key
jax._src.cache_key._hash_accelerator_config = lambda *_: None
os.environ["XDG_CACHE_HOME"] = (cache := tempfile.TemporaryDirectory()).name
os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
logging.getLogger("jax._src.compiler").setLevel(logging.DEBUG)
"""


@pytest.mark.slow
def test_hosts_share_what_was_compiled_for_their_run(train, tmp_path):
    result(train("--config.steps=2", first=CACHE_SPY), tmp_path)
    assert any((tmp_path / "run" / "compiled").glob("jit_train_step-*"))
    result(train("--config.steps=4", first=CACHE_SPY), tmp_path)
    assert ["cache hit for 'jit_train_step'" in text for text in said(tmp_path)] == [True, True]


@pytest.mark.slow
def test_hosts_with_different_settings_both_refuse(train, tmp_path):
    assert [process.wait(120) for process in train(on_second=["--config.alpha=0.5"])] == [2, 2]
    assert all("different settings" in text for text in said(tmp_path))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ((None, 2, 0), "go together"),
        (("127.0.0.1", 2, 0), "ADDRESS:PORT"),
        (("127.0.0.1:1", 2, 2), "Count them from 0"),
    ],
)
def test_a_bad_place_among_the_hosts_is_refused(place, message):
    from factsum_jax.distributed import hosts

    with pytest.raises(factsum_jax.InputError, match=message):
        hosts.join(*place)
