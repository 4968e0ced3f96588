"""Damaged folders, clashing paths and lost streams end in a message, and cost no result."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import factsum_jax
from factsum_jax import InputError
from factsum_jax.console.interrupts import interruptible
from factsum_jax.console.progress import bar
from factsum_jax.decoding import journal
from factsum_jax.entities.recognisers import spacy_models
from factsum_jax.storage.files import staged
from tests.helpers import ROOT, SAMPLE, command, read_rows, write_rows

ROW = {"document": "It rained in Oslo.", "hypothesis": "It rained in Rome.", "summary": "Rain."}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A run with its prepared data, an export and a tagger, in the working folder."""
    shutil.unpack_archive(ROOT / "tests" / "stored" / "1.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    config = json.loads(Path("expected.json").read_text())["config"]
    Path("small.json").write_text(json.dumps(config))
    return tmp_path


def without_each_key(value):
    for key in value if isinstance(value, dict) else range(min(len(value), 1)):
        if isinstance(value, dict):
            yield key, {other: item for other, item in value.items() if other != key}
        if isinstance(value[key], dict | list):
            for name, inner in without_each_key(value[key]):
                (copy := value.copy())[key] = inner
                yield f"{key}.{name}", copy


@pytest.mark.parametrize(
    ("file", "commands"),
    [
        ("run/data/manifest.json", ["prepare", "plan"]),
        ("run/run.json", ["export", "check"]),
        ("run/config.json", ["check"]),
    ],
)
@pytest.mark.usefixtures("stored")
def test_a_missing_key_is_named_or_is_not_needed(cli, file, commands, monkeypatch):
    corpus = "--train train.jsonl --validation validation.jsonl --test test.jsonl"
    words = {
        "prepare": f"prepare {corpus} --config small.json --out run/data",
        "plan": "plan --config small.json --data run/data",
        "export": "export --model run --out again",
        "check": "train --config small.json --data run/data --workdir run --config.seed=1",
    }
    refused = set()
    for key, damaged in without_each_key(json.loads(Path(file).read_text())):
        if key.startswith(("requested.", "splits.validation.")):  # More of the same.
            continue
        Path(file).write_text(json.dumps(damaged))
        for name in commands:
            status, _, errors = cli(*words[name].split())
            assert status in (0, 2), (key, errors)
            if f"{Path(file).name} is damaged" in errors:
                refused.add(key)
                assert key.split(".")[-1] in errors
    # A default in place of these would be a wrong result in silence.
    assert {"settings.matcher", "architecture.activation", "jaens"} & refused


@pytest.mark.usefixtures("stored")
def test_a_cut_line_of_the_log_costs_only_itself(caplog):
    lines = (log := Path("run/metrics.jsonl")).read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join([lines[0], lines[1][:30], b"\0\xff\n", *lines[2:]]))
    factsum_jax.train("small.json", data="run/data", workdir="run", overrides={"steps": 201})
    assert [line["step"] for line in read_rows(log)] == [1, 100, 150, 200, 201]
    assert "1 damaged line" in caplog.text


@pytest.mark.usefixtures("stored")
def test_export_keeps_an_edited_card_and_renews_its_own(caplog):
    card, new = Path("export/README.md"), Path("export/README.new.md")
    own = card.read_text()
    card.write_text(own.replace("step 200", "step 100"))  # From a release that kept no hash of it.
    factsum_jax.export("run", out="export")
    assert (card.read_text(), new.exists()) == (own, False)
    card.write_text(edited := own.replace("step 200", "step 200, our best,"))
    for _ in range(2):
        factsum_jax.export("run", out="export")
        assert (card.read_text(), new.read_text()) == (edited, own)
    assert "has been edited" in caplog.text
    card.unlink()
    factsum_jax.export("run", out="export")
    assert (card.read_text(), new.exists()) == (own, False)


@pytest.mark.parametrize(
    "words",
    [
        "score rows.jsonl --ner terms.csv --details terms.csv",
        "score rows.jsonl --ner tagger --report tagger/spelling.json",
        "score rows.jsonl --details link.jsonl",
        "filter rows.jsonl --config small.json --out small.json",
        "filter rows.jsonl --ner terms.csv --out ./terms.csv",
        "generate rows.jsonl --model run --out run/config.json",
        "generate rows.jsonl --model export --out export/tokenizer.json",
        "generate rows.jsonl --model export --guard --ner terms.txt --out terms.txt",
        "tagger tag rows.jsonl --model tagger --out tagger/tagger.json",
        "run --train train.jsonl --test run/outputs.jsonl --config small.json --out run",
    ],
)
def test_no_command_writes_over_an_input(stored, cli, words):
    Path("link.jsonl").symlink_to(write_rows(Path("rows.jsonl"), [ROW]))
    Path("terms.csv").write_text("term,type\nOslo,CITY\n")
    Path("terms.txt").write_text("Oslo\n")
    before = {path: path.read_bytes() for path in stored.rglob("*") if path.is_file()}
    status, _, errors = cli(*words.split())
    assert (status, "both an input and an output" in errors) == (2, True), errors
    assert all(path.read_bytes() == content for path, content in before.items())


def test_redirected_input_is_an_input_too(tmp_path):
    path = write_rows(tmp_path / "rows.jsonl", [ROW])
    with path.open() as rows:
        job = command("score", "-", "--details", path)
        assert subprocess.run(job, stdin=rows, capture_output=True).returncode == 2
    assert read_rows(path) == [ROW]


def test_a_journal_that_lacks_a_line_loses_no_row(small_t5, tmp_path, monkeypatch):
    def generate(name):
        options = {"model": small_t5, "out": tmp_path / name, "max_length": 6}
        return factsum_jax.generate(SAMPLE["test"], **options)

    with monkeypatch.context() as patch:
        patch.setattr(journal.Journal, "finish", lambda *_: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            generate("out.jsonl")
    rows = read_rows(path := next(tmp_path.glob("*.partial")))
    write_rows(path, rows[:2] + rows[3:])
    assert generate("out.jsonl")["resumed_from"] == 2
    generate("whole.jsonl")
    assert read_rows(tmp_path / "out.jsonl") == read_rows(tmp_path / "whole.jsonl")


def test_an_export_that_was_killed_as_it_moved_its_files_is_finished(stored):
    Path("export/README.md").write_text("Ours.")
    Path("export/.partial").mkdir()
    for name in "config.json", "factsum.json":
        Path("export", name).rename(Path("export/.partial", name))
    factsum_jax.export("run", out="export")
    assert Path("export/README.md").read_text() == "Ours."
    assert factsum_jax.Summarizer("export").settings["beams"] == 2


def test_a_killed_jobs_hidden_folder_goes_and_a_live_ones_stays(tmp_path):
    program = "import os, sys, pathlib, factsum_jax.storage.files as f\n"
    program += "with f.staged(pathlib.Path(sys.argv[1])) as p: p.touch(); os.kill(os.getpid(), 9)"
    subprocess.run([sys.executable, "-c", program, tmp_path / "killed"])
    assert any(tmp_path.glob(".partial*"))
    with staged(tmp_path / "first") as first:
        first.write_text("kept")
        with staged(tmp_path / "second") as second:
            second.touch()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first", "second"]


def test_another_hosts_hidden_folder_stays_for_a_week(tmp_path):
    """Its lock may hold on that host alone."""
    recent, old = (tmp_path / f".partial-00000000-0000000{number}" for number in (1, 2))
    for folder, days in (recent, 6), (old, 8):
        folder.mkdir()
        os.utime(folder, (time.time() - days * 86_400,) * 2)
    with staged(tmp_path / "file") as partial:
        partial.touch()
    assert sorted(tmp_path.iterdir()) == [recent, tmp_path / "file"]


def test_a_file_is_synced_through_a_handle_that_may_write(tmp_path, monkeypatch):
    """Windows refuses any other."""
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append(os.write(file.fileno(), b"")))
    with staged(tmp_path / "file") as partial:
        partial.touch()
    assert synced == [0]


def test_a_damaged_pipeline_in_the_cache_is_named_for_deleting(tmp_path, monkeypatch):
    copy = shutil.copytree(spacy_models.locate("en_core_web_sm"), tmp_path / "copy")
    os.truncate(copy / "ner" / "model", 100)
    monkeypatch.setattr(spacy_models, "_cached", lambda name: copy)
    with pytest.raises(InputError, match=f"Delete {copy}"):
        spacy_models.load_pipeline("en_core_web_sm")


def test_warnings_hold_no_escape_codes(tmp_path, cli):
    path = write_rows(tmp_path / "red\x1b[31m.jsonl", [ROW | {"hypothesis": ""}])
    _, out, errors = cli("score", path)
    assert ("red [31m" in errors, "\x1b" in out + errors) == (True, False)
    assert "\x1b" not in bar(f"Reading {path}").desc


@pytest.mark.parametrize("closed", [1, 2])
def test_a_command_needs_no_standard_stream(tmp_path, closed):
    job = command("score", write_rows(tmp_path / "rows.jsonl", [ROW]))
    done = subprocess.run(["sh", "-c", f'exec "$@" {closed}>&-', "sh", *job], capture_output=True)
    assert done.returncode == 0, done


@pytest.mark.parametrize(
    ("stream", "status", "message"), [("closed", 1, "is needed"), ("full", 2, "Make room")]
)
def test_output_that_cannot_be_printed_gives_no_traceback(tmp_path, stream, status, message):
    if stream == "full" and not Path("/dev/full").exists():
        pytest.skip("this system has no /dev/full")
    job = command("score", write_rows(tmp_path / "rows.jsonl", [ROW]), "--fail-under=0.5")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer if stream == "closed" else "/dev/full", "w") as out:
        done = subprocess.run(job, stdout=out, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr
    assert "Error" not in done.stderr


def test_a_killed_worker_is_no_verdict_on_the_summaries(tmp_path, cli, monkeypatch):
    def die(texts, parent=os.getpid()):  # noqa: B008
        return [] if os.getpid() == parent else os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    monkeypatch.setattr("factsum_jax.scoring.score.RowScorer", lambda *_: die)
    status, _, errors = cli("score", write_rows(tmp_path / "a.jsonl", [ROW] * 70), "--fail-under=0")
    assert (status, "worker process was killed" in errors) == (2, True), errors


def test_a_bug_has_a_status_of_its_own_and_a_traceback_on_request(cli, monkeypatch):
    monkeypatch.setattr("factsum_jax.commands.plan.load_config", lambda *_: 1 / 0)
    status, _, errors = cli("plan")
    assert (status, "ZeroDivisionError" in errors, "Traceback" in errors) == (3, True, False)
    monkeypatch.setenv("FACTSUM_DEBUG", "1")
    assert "Traceback" in cli("plan")[2]


def in_a_finaliser():
    """Python drops what this raises, as it does in a garbage collector's callback."""

    class Garbage:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    Garbage()


def under_a_bare_except():
    try:  # noqa: SIM105
        signal.raise_signal(signal.SIGINT)
    except BaseException:
        pass


def in_an_import():
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        raise ImportError("initialisation failed") from None


@pytest.mark.parametrize("press", [in_a_finaliser, under_a_bare_except, in_an_import])
def test_ctrl_c_stops_the_work_wherever_it_lands(press, capsys):
    steps = []

    def work():
        press()
        for step in range(1000):
            steps.append(step)
            time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt):
        interruptible()(work)()
    assert (len(steps) < 1000, capsys.readouterr().err) == (True, "")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
