"""A run loses nothing to kills, damage, a full disk or a bad gradient."""

import errno
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import factsum_jax
from factsum_jax import InputError
from factsum_jax.runs import checkpoints
from factsum_jax.runs.folder import RunFolder
from factsum_jax.training.monitoring.summaries import SummaryMonitor
from factsum_jax.training.trainer import Trainer
from tests.helpers import SAMPLE, outcome, read_rows

pytestmark = pytest.mark.slow
KILLS = int(os.environ.get("FACTSUM_KILLS", 3))


@pytest.fixture(scope="module")
def train(prepared, small_config):
    return lambda folder, **overrides: factsum_jax.train(
        small_config, data=prepared, workdir=folder, overrides=overrides
    )


@pytest.fixture(scope="module")
def finished(tmp_path_factory, train):
    train(folder := tmp_path_factory.mktemp("run"))
    return folder


@pytest.fixture
def start(prepared, small_config, tmp_path):
    """Starts the command in a process of its own."""
    (config := tmp_path / "config.json").write_text(json.dumps(small_config))

    def started(folder, *flags, first="pass"):
        program = f"{first}; import sys, factsum_jax.cli.main as m; sys.exit(m.main())"
        words = ["train", "--data", prepared, "--workdir", folder, "--config", config, "--json"]
        with (tmp_path / "errors").open("w") as errors:
            command = [sys.executable, "-c", program, *words, *flags]
            return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors)

    return started


def cut(folder):
    for path in folder.glob("params/d/*"):
        os.truncate(path, 100)


def other_weights(folder):
    """Damage that the files' own format cannot show."""
    shutil.rmtree(folder / "params")
    shutil.copytree(folder.with_name("4") / "params", folder / "params")


def garble(folder):
    """Inside the compressed part, where it is met before the file's own checksum."""
    data = (path := folder / "params" / "manifest.ocdbt").read_bytes()
    path.write_bytes(data[:14] + b"junk" + data[18:])


DAMAGE = {
    "a garbled index": garble,
    "a lost file": lambda folder: shutil.rmtree(folder / "params" / "ocdbt.process_0"),
    "a cut file": cut,
    "other weights": other_weights,
    "a lost item": lambda folder: shutil.rmtree(folder / "optimizer"),
    "another cursor": lambda folder: (folder / "cursor" / "metadata").write_text('{"epoch": 7}'),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_is_kept_and_the_one_before_is_used(
    finished, train, tmp_path, caplog, damage
):
    folder = shutil.copytree(finished, tmp_path / "run")
    DAMAGE[damage](newest := folder / "checkpoints" / "6")
    files = sorted(path.relative_to(newest) for path in newest.rglob("*"))
    assert train(folder)["resumed_from"] == 4
    assert "damaged" in caplog.text
    aside = newest.with_name("6.damaged-1")
    assert sorted(path.relative_to(aside) for path in aside.rglob("*")) == files
    assert outcome(folder) == outcome(finished)


def test_with_no_sound_checkpoint_nothing_is_touched(finished, train, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "run")
    for step in "4", "6":
        cut(folder / "checkpoints" / step)
    with pytest.raises(InputError, match="Cannot read the checkpoint"):
        train(folder, steps=8)
    assert RunFolder(folder).steps() == [4, 6]


TIMEOUTS = [
    TimeoutError(errno.ETIMEDOUT, "Connection timed out"),
    OSError(errno.EIO, "Input/output error"),
    ValueError('DEADLINE_EXCEEDED: Error reading "params/d/0"'),
    ValueError("FAILED_PRECONDITION: [OS error 107: Transport endpoint is not connected]"),
]


def failing_reads(monkeypatch, error, times):
    restore, left = checkpoints._restore, iter(range(times))

    def failing(path, item, args):
        if item == "optimizer" and path.name == "6" and next(left, None) is not None:
            raise Exception("Encountered error while reading array") from error  # As Orbax does.
        return restore(path, item, args)

    monkeypatch.setattr(checkpoints, "_restore", failing)


@pytest.mark.parametrize("error", [*TIMEOUTS, FileNotFoundError()], ids=repr)
def test_one_failed_read_is_tried_again(finished, train, tmp_path, monkeypatch, error):
    failing_reads(monkeypatch, error, times=1)
    assert train(shutil.copytree(finished, tmp_path / "run"))["resumed_from"] == 6


@pytest.mark.parametrize("error", TIMEOUTS, ids=repr)
def test_reads_that_keep_timing_out_are_no_damage(finished, train, tmp_path, monkeypatch, error):
    failing_reads(monkeypatch, error, times=99)
    with pytest.raises(InputError, match="may well be sound"):
        train(folder := shutil.copytree(finished, tmp_path / "run"))
    assert RunFolder(folder).steps() == [4, 6]


def test_a_checkpoint_from_before_checksums_still_opens(finished, train, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "run")
    shutil.rmtree(folder / "checkpoints" / "6" / "checksums")
    assert train(folder)["resumed_from"] == 6


def during_step(monkeypatch, act):
    real = Trainer.step

    def acting(self, state, inputs, step):
        act(self, step)
        return real(self, state, inputs, step)

    monkeypatch.setattr(Trainer, "step", acting)


def test_sigterm_saves_and_exits(finished, train, tmp_path, monkeypatch):
    during_step(monkeypatch, lambda _, step: step == 3 and signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        train(tmp_path)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert train(tmp_path)["resumed_from"] == 3
    assert outcome(tmp_path) == outcome(finished)


def poison(monkeypatch, steps):
    """Alpha multiplies a loss, so this one makes the gradient overflow."""

    def act(trainer, step):
        object.__setattr__(trainer.config, "alpha", np.inf if step in steps else 0.15)

    during_step(monkeypatch, act)


def test_a_gradient_that_is_not_finite_changes_no_weight(finished, train, tmp_path, monkeypatch):
    folder = shutil.copytree(finished, tmp_path / "run")
    poison(monkeypatch, [7, 8])
    assert train(folder, steps=8)["loss"] is None
    assert outcome(folder)[1] == outcome(finished)[1]
    assert train(folder, steps=9)["loss"] < outcome(finished)[0][0]["loss"]


def test_a_run_stops_if_that_goes_on(train, tmp_path, monkeypatch):
    poison(monkeypatch, range(5, 99))
    with pytest.raises(InputError, match="diverged by step 14: 10 gradients in a row"):
        train(tmp_path, steps=50, log_every=50)
    assert RunFolder(tmp_path).steps() == [2, 4]


def test_the_best_checkpoint_is_kept_and_used(train, tmp_path, monkeypatch):
    scores = iter([0.2, 0.9, None, 0.1, 0.3, 0.5])
    monkeypatch.setattr(SummaryMonitor, "metrics", lambda *_: {"entity_f1": next(scores)})
    evaluation = {"every": 1, "best": "entity_f1"}
    assert train(tmp_path / "run", evaluation=evaluation, keep_checkpoints=3)["best_step"] == 2
    assert RunFolder(tmp_path / "run").steps() == [2, 4, 5, 6]
    assert factsum_jax.export(tmp_path / "run", out=tmp_path / "export")["step"] == 2
    assert train(tmp_path / "run", evaluation={"best": "validation_loss"})["best_step"] == 6


@pytest.fixture
def best_is_2(train, tmp_path, monkeypatch):
    scores = iter([0.2, 0.9, 0.1, 0.1, 0.3, 0.5, 0.4, 0.4])
    monkeypatch.setattr(SummaryMonitor, "metrics", lambda *_: {"entity_f1": next(scores)})
    train(tmp_path / "run", evaluation={"every": 1, "best": "entity_f1"})
    return RunFolder(tmp_path / "run")


def exported_step(run):
    return factsum_jax.export(run.path, out=run.path.with_name("export"))["step"]


def test_the_best_checkpoint_outlives_the_log_and_a_shorter_command(best_is_2, train):
    (best_is_2.path / "metrics.jsonl").unlink()
    assert train(best_is_2.path)["best_step"] == exported_step(best_is_2) == 2
    train(best_is_2.path, steps=8)
    assert (best_is_2.steps(), exported_step(best_is_2)) == ([2, 6, 8], 2)
    train(best_is_2.path, steps=8, evaluation={"best": "last"})
    assert exported_step(best_is_2) == 8


@pytest.mark.parametrize("has_log", [True, False])
def test_checkpoints_without_figures_take_the_logs_or_all_stay(best_is_2, train, caplog, has_log):
    for item in best_is_2.checkpoints.glob("*/validation"):
        shutil.rmtree(item)
    if has_log:
        assert train(best_is_2.path)["best_step"] == 2
    (best_is_2.path / "metrics.jsonl").unlink()
    train(best_is_2.path, steps=8)
    assert best_is_2.steps() == ([2, 6, 8] if has_log else [2, 5, 6, 8])
    assert exported_step(best_is_2) == (2 if has_log else 8)
    assert ("may not be the best" in caplog.text) != has_log


def test_validation_scores_what_the_checkpoint_would_write(finished, train, tmp_path):
    train(tmp_path / "run", evaluation={"best": "rouge1", "every": 3})
    assert outcome(tmp_path / "run")[1] == outcome(finished)[1]
    longer = {"steps": 200, "checkpoint_every": 200}
    result = train(tmp_path / "run", evaluation={"best": "rouge1", "every": 200}, **longer)
    factsum_jax.generate(SAMPLE["validation"], model=tmp_path / "run", out=tmp_path / "out.jsonl")
    scores = factsum_jax.score_file(tmp_path / "out.jsonl")
    logged = {line["step"]: line for line in read_rows(tmp_path / "run" / "metrics.jsonl")}
    best = logged[result["best_step"]]  # It wrote the summaries, and need not be the last.
    assert best["rouge1"] == pytest.approx(scores["rouge"]["rouge1"])
    assert best["rouge1"] > 0
    assert best["recall_target"] == scores["paper"]["recall_target"]
    assert result["rouge1"] == logged[200]["rouge1"]


def test_a_full_disk_leaves_the_last_checkpoint_whole(finished, train, start, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "run")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))"
    assert start(folder, "--config.steps=8", first=limit).wait(200) == 2
    errors = (tmp_path / "errors").read_text()
    assert "Cannot write a checkpoint" in errors
    assert "Traceback" not in errors
    assert (RunFolder(folder).steps(), train(folder, steps=8)["resumed_from"]) == ([4, 6], 6)


def test_killed_at_random_a_run_ends_bit_for_bit_as_an_unbroken_one(start, tmp_path, monkeypatch):
    """Every other kill waits for a save to be under way, and one in five comes as it resumes."""
    monkeypatch.delenv("XLA_FLAGS", raising=False)  # It must hold for optimised programs.
    flags = f"--config.steps={4 * KILLS + 24}", "--config.checkpoint_every=3"
    assert start(tmp_path / "unbroken", *flags).wait() == 0
    folder, choices, unfinished = RunFolder(tmp_path / "run"), random.Random(0), 0
    log, description = folder.path / "metrics.jsonl", folder.path / "run.json"

    def wait_until(has_happened):
        while not has_happened():
            assert process.poll() is None, (tmp_path / "errors").read_text()
            time.sleep(0.002)

    def rewriting(path):
        """Gives a check that the file has been replaced, so that an earlier start's won't do."""
        before = path.exists() and path.stat().st_ino
        return lambda: path.exists() and path.stat().st_ino != before

    for kill in range(KILLS):
        goal = f'"step": {folder.last_step() + choices.randint(1, 7)},'
        has_claimed, has_own_log = rewriting(description), rewriting(log)
        process = start(folder.path, *flags)
        wait_until(has_claimed)
        if kill % 5 != 4:
            wait_until(has_own_log)
            wait_until(lambda goal=goal: goal in log.read_text())
        if kill % 5 != 4 and kill % 2:
            wait_until(lambda: any(folder.checkpoints.glob("*tmp*")))
        time.sleep(choices.uniform(0, 0.02))
        process.kill()
        process.wait()
        unfinished += any(folder.checkpoints.glob("*tmp*"))
    newest = folder.last_step()
    assert json.loads(start(folder.path, *flags).communicate()[0])["resumed_from"] == newest > 0
    assert outcome(folder.path) == outcome(tmp_path / "unbroken")
    assert unfinished
