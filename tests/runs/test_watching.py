"""A run can be watched: in TensorBoard, in Weights & Biases, and by a function of the user's."""

import json
import struct
import sys

import pytest
from tensorboardX.proto.event_pb2 import Event

import factsum_jax
from factsum_jax.runs.trackers import Reporter
from factsum_jax.settings.presets import load_config
from factsum_jax.training.monitoring import summaries
from factsum_jax.training.monitoring.summaries import SummaryMonitor
from tests.helpers import SAMPLE, outcome, read_rows


def texts_in(run):
    """Reads TensorBoard's text events, by their step and tag."""
    found = {}
    for path in (run / "tensorboard").glob("events*"):
        data = path.read_bytes()
        while data:
            (size,) = struct.unpack("<Q", data[:8])
            event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
            for value in event.summary.value:
                if value.metadata.plugin_data.plugin_name == "text":
                    found[event.step, value.tag] = value.tensor.string_val[0].decode()
    return found


@pytest.fixture(scope="module")
def train(small_config, prepared):
    def trained(folder, on_log=None, **overrides):
        options = {"workdir": folder, "on_log": on_log, "overrides": {"steps": 2} | overrides}
        return factsum_jax.train(small_config, data=prepared, **options)

    return trained


@pytest.fixture(scope="module")
def unwatched(train, tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("unwatched"))
    return outcome(folder)


def test_watching_changes_nothing_and_shows_what_generate_would_write(train, unwatched, tmp_path):
    lines = []
    train(tmp_path, lines.append, evaluation={"samples": 2})
    assert outcome(tmp_path) == unwatched
    assert lines == read_rows(tmp_path / "metrics.jsonl")
    texts = texts_in(tmp_path)
    assert sorted(texts) == [(step, f"samples/{n}/text_summary") for step in (0, 2) for n in (1, 2)]
    shown = " ".join(texts[2, "samples/1/text_summary"].split())
    (row,) = (row for row in read_rows(SAMPLE["validation"]) if f"document {row['id']}:" in shown)
    summary = " ".join(f"summary: {factsum_jax.Summarizer(tmp_path)(row['document'])}".split())
    assert shown.startswith(f"{summary} unsupported: ")
    assert f"reference: {row['summary']}" in shown


def test_samples_list_unsupported_names_and_stay_text(train, tmp_path, monkeypatch, caplog):
    summary = "Rain fell in Brazil.\n\n# <img src=x> [a](b)"
    monkeypatch.setattr(SummaryMonitor, "write", lambda *_, **__: [summary])
    checks = iter([summaries.check])  # The recogniser is there for the first validation alone.
    monkeypatch.setattr(
        summaries, "check", lambda *given, **named: next(checks, None)(*given, **named)
    )
    train(tmp_path, evaluation={"samples": 1})
    first, last = texts_in(tmp_path).values()
    assert ("unsupported: Brazil" in first, "unsupported: (not checked)" in last) == (True, True)
    assert all(line.startswith("    ") for line in first.split("\n"))
    assert "logged unchecked" in caplog.text


def test_watchers_that_fail_warn_once_and_stop_nothing(
    train, unwatched, tmp_path, monkeypatch, caplog
):
    def fail(*_, **__):
        calls.append(1)
        raise ConnectionError("it is down")

    calls = []
    monkeypatch.setattr(SummaryMonitor, "write", fail)
    monkeypatch.setattr("wandb.init", fail)
    train(tmp_path, fail, wandb="project", evaluation={"samples": 1})
    assert outcome(tmp_path) == unwatched
    assert (caplog.text.count("it is down"), len(calls)) == (3, 4)


def test_wandb_that_fails_in_the_middle_stops_nothing(tmp_path, monkeypatch, caplog):
    with Reporter(load_config({"wandb": "project"}), tmp_path, 0, None) as reporter:
        monkeypatch.setattr("wandb.Run.log", lambda *_: 1 / 0)
        reporter.write({"step": 1, "loss": 2.0})
    assert "Weights & Biases failed (ZeroDivisionError" in caplog.text


def test_wandb_does_not_connect_from_a_command_that_is_offline(tmp_path, monkeypatch):
    given = {}
    monkeypatch.setattr("wandb.init", lambda **options: given.update(options))
    monkeypatch.setenv("FACTSUM_OFFLINE", str(tmp_path))
    with Reporter(load_config({"wandb": "project"}), tmp_path, 0, None):
        assert given["mode"] == "offline"


def test_a_tracker_that_is_not_installed_is_named_before_any_work(tmp_path, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    status, _, error = cli("run", "--config=tiny", "--config.wandb=p", "--out", tmp_path / "run")
    assert (status, 'pip install ".[wandb]"' in error) == (2, True)
    assert not (tmp_path / "run").exists()


def test_on_log_has_to_be_a_function(train, tmp_path):
    with pytest.raises(factsum_jax.InputError, match="on_log is not a function"):
        train(tmp_path, [])


def wandb_records(path):
    """Reads a short offline run. Its file is a LevelDB log, in blocks of 32 KiB."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, parts = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        size, kind = struct.unpack("<HB", data[at + 4 : at + 7])
        parts, at = parts + data[at + 7 : at + 7 + size], at + 7 + size
        at += -at % 32768 * (-at % 32768 < 7)
        if kind in (1, 4):  # A whole record, or its last part.
            yield Record.FromString(parts)
            parts = b""


def test_wandb_gets_the_config_and_the_figures_and_a_resumed_run_is_the_same_run(train, tmp_path):
    for steps in 2, 3:
        train(tmp_path, steps=steps, wandb="team/summaries")
    records = [
        r for path in sorted(tmp_path.glob("wandb/offline-*/*.wandb")) for r in wandb_records(path)
    ]
    first, second = (record.run for record in records if record.HasField("run"))
    assert (first.entity, first.project, first.run_id) == ("team", "summaries", second.run_id)
    config = {item.key: json.loads(item.value_json) for item in second.config.update}
    assert json.loads((tmp_path / "config.json").read_text()).items() <= config.items()
    start, *sent = (
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in r.history.item}
        for r in records
        if r.HasField("history")
    )
    lines = read_rows(tmp_path / "metrics.jsonl")
    assert (start["step"], start["validation_loss"]) == (0, lines[0]["initial_validation_loss"])
    assert [(x["step"], x["loss"]) for x in sent] == [(x["step"], x["loss"]) for x in lines]
