"""Every command that writes is killed, interrupted and left without room, and loses nothing.

A fault strikes at a seeded one of the command's own writes. FACTSUM_FAULTS sets how many are tried.
"""

import json
import os
import random
import shutil
import signal
import subprocess
from contextlib import chdir

import pytest

import factsum_jax
from tests.helpers import SAMPLE, command, outcome, read_rows, write_rows

pytestmark = pytest.mark.slow
POINTS = int(os.environ.get("FACTSUM_FAULTS", 1))

CORPUS = "--train train.jsonl --validation validation.jsonl --test test.jsonl --config small.json"
TAGGER = "--lang en --vectors none --config.max_epochs=1"
COMMANDS = {
    "run": f"run {CORPUS} --out OUT",
    "prepare": f"prepare {CORPUS} --out OUT",
    "filter": "filter many.jsonl --out OUT/kept.jsonl",
    "train": "train --data data --config small.json --workdir OUT",
    "sweep": "sweep --data data --config small.json --vary alpha=0,0.3 --workdir OUT",
    "fetch": "fetch --config small.json --ner terms.txt --out OUT",
    "generate": "generate test.jsonl --model run --out OUT/summaries.jsonl",
    "export": "export --model run --out OUT",
    "score": "score many.jsonl --details OUT/details.csv --report OUT/report.html",
    "tagger train": f"tagger train --train a.conll {TAGGER} --out OUT",
    "tagger tag": "tagger tag test.jsonl --model tagger --out OUT/tagged.jsonl",
}
# How each strikes, the status that it ends in, and what the message must say.
FAULTS = {
    "SIGKILL": ("os.kill(os.getpid(), 9)", -signal.SIGKILL, ""),
    "Ctrl-C": ("os.killpg(0, 2)", 130, "factsum: interrupted."),  # A terminal signals the group.
    "full disk": ("resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))", 2, "Make room"),
}
STRIKE = """
import atexit, resource
writes = []
def count(event, arguments):
    is_write = event in EVENTS or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
    if is_write and "OUT" in str(arguments[0]):
        writes.append(event)
        if len(writes) == AT:
            {strike}
EVENTS, AT = ("os.mkdir", "os.rename", "shutil.rmtree"), {at}
sys.addaudithook(count)
atexit.register(lambda: print(len(writes)))
"""
# These say that the rest of their folder is whole.
MARKERS = {"manifest.json", "factsum.json", "tagger.json"}


@pytest.fixture(scope="module")
def home(tmp_path_factory, prepared, small_config):
    folder = tmp_path_factory.mktemp("home")
    for path in SAMPLE.values():
        shutil.copy(path, folder)
    rows = [row | {"hypothesis": row["summary"]} for row in read_rows(SAMPLE["train"])]
    many = [row | {"id": at} for at, row in enumerate(rows * 5)]  # Enough to start a worker.
    write_rows(folder / "many.jsonl", many)
    (folder / "small.json").write_text(json.dumps(small_config | {"steps": 4}))
    (folder / "terms.txt").write_text("aspirin\n")
    (folder / "a.conll").write_text("Sandwick B-TOWN\nsleeps O\n\n" * 20)
    shutil.copytree(prepared, folder / "data")
    factsum_jax.train(small_config, data=prepared, workdir=folder / "run")
    options = {"lang": "en", "vectors": "none", "overrides": {"max_epochs": 1}}
    factsum_jax.train_tagger(folder / "a.conll", out=folder / "tagger", **options)
    return folder


def launch(home, words, strike="pass", at=0):
    shutil.rmtree(home / "OUT", ignore_errors=True)
    job = command(*words, first=STRIKE.format(strike=strike, at=at))
    options = {"capture_output": True, "text": True, "start_new_session": True, "timeout": 600}
    return subprocess.run(job, cwd=home, **options)


def visible(folder):
    """The files that a user would take for results. A run's own are compared by `outcome`."""
    varying = {"checkpoints", "tensorboard", "metrics.jsonl", "stages.json"}
    return {
        name: path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and varying.isdisjoint((name := path.relative_to(folder)).parts)
        if not any(part.startswith(".") or part.endswith(".partial") for part in name.parts)
    }


def results(folder):
    runs = sorted(path.parent for path in folder.rglob("run.json"))
    return visible(folder), list(map(outcome, runs))


@pytest.fixture(scope="module", params=COMMANDS)
def unbroken(request, home):
    words = COMMANDS[request.param].split()
    done = launch(home, words)
    assert done.returncode == 0, done.stderr
    return words, int(done.stdout.split()[-1]), results(home / "OUT")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_loses_nothing(home, unbroken, fault, cli):
    (words, writes, wanted), (strike, status, message) = unbroken, FAULTS[fault]
    # After its last writes, a command needs no more room.
    last = writes - 3 if fault == "full disk" else writes
    points = random.Random(f"{words} {fault}").sample(range(1, last + 1), min(POINTS, last))
    for at in points:
        done = launch(home, words, strike, at)
        where = f"at write {at} of {writes}:\n{done.stderr}"
        assert "Traceback" not in done.stderr, where
        if done.returncode == 0 and fault == "full disk":  # All that was left was to move files.
            assert results(home / "OUT") == wanted, where
            continue
        assert (done.returncode, message in done.stderr) == (status, True), where

        left = visible(home / "OUT")
        growing = {"fetched.json"}  # It lists what has been copied so far.
        assert all(left[n] == wanted[0][n] for n in left if n.name not in growing), where
        for marker in (name for name in left if name.name in MARKERS):
            assert {n for n in wanted[0] if n.parent == marker.parent} <= left.keys(), where

        with chdir(home):
            status_again, _, errors = cli(*words)
        assert status_again == 0, where + errors
        assert results(home / "OUT") == wanted, where
        leftovers = [
            p
            for p in (home / "OUT").rglob("*")
            if "partial" in p.name or "-checkpoint-tmp" in p.name
        ]
        assert not leftovers, where
