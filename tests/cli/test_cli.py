import json
import os
import subprocess
import sys
import time

import pytest

from factsum_jax.console.progress import bar
from tests.helpers import ROOT, SAMPLE, read_rows, write_model, write_rows

GOOD = {"document": "Rain fell.", "summary": "Some rain fell.", "hypothesis": "Rain."}


def command(name, source, out, model):
    config = [f"--config.model={model}"]
    return {
        "run": ["run", "--train", source, "--out", out, *config],
        "prepare": ["prepare", "--train", source, "--out", out, *config],
        "filter": ["filter", source, "--out", out],
        "generate": ["generate", source, "--out", out, "--model", model],
        "score": ["score", source],
    }[name]


@pytest.mark.parametrize("name", ["run", "prepare", "filter", "generate", "score"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "in.jsonl does not exist"),
        ("\n", "in.jsonl is empty"),
        (json.dumps(GOOD) + '\n{"document": ', "in.jsonl, row 2: not valid JSON"),
        (json.dumps(GOOD) + '\n{"text": "a"}', 'in.jsonl, row 2: there is no "document"'),
    ],
    ids=["missing", "empty", "broken", "field"],
)
def test_a_bad_file_exits_2_and_writes_nothing(cli, tmp_path, small_model, name, content, cause):
    if content is not None:
        (tmp_path / "in.jsonl").write_text(content)
    status, out, err = cli(*command(name, tmp_path / "in.jsonl", tmp_path / "out", small_model))
    assert (status, out, cause in err) == (2, "", True)
    assert {path.name for path in tmp_path.iterdir()} <= {"in.jsonl"}


@pytest.mark.parametrize("name", ["run", "prepare", "filter"])
def test_a_corpus_that_the_filter_empties_exits_2(cli, tmp_path, small_model, name):
    rows = [{"document": f"Story {n}.", "summary": "Floods hit Paris."} for n in range(9)]
    source = write_rows(tmp_path / "in.jsonl", rows)
    status, _, err = cli(*command(name, source, tmp_path / "out", small_model), "--config.filter=1")
    assert (status, "drops every pair" in err) == (2, True)
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} <= {"in.jsonl", ".lock"}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--config.alhpa=1"], "Did you mean 'alpha'"),
        (["--config.alpha"], "has no value"),
        (["--config", "xsun"], "presets are"),
        (["--config.model=./no/such/folder"], "neither a folder nor a hub name"),
        (["--ner", "no_such_pipeline"], "en_core_web_sm"),
        (["--matcher", "fuzzy"], "paper"),
        (["--config.data.chunk=999"], "at most 128"),
        (["--config.batch.tokens=128", "--config.batch.source_row=256"], "Raise it"),
        (["--config.decoding.max_length=500"], "at most 128"),
        (["--config.alpha=0", "--config.evaluation.best=bio_f1"], "no bio_f1"),
        (["--config.decoding.min_length=9", "--config.decoding.max_length=8"], "over the maximum"),
    ],
    ids=str,
)
def test_a_bad_setting_exits_2_before_preparing(cli, tmp_path, small_model, words, cause):
    status, _, err = cli(*command("run", SAMPLE["train"], tmp_path, small_model), *words)
    assert (status, cause in err) == (2, True), err
    assert not list(tmp_path.iterdir())


def test_a_minimum_length_alone_draws_no_warning(cli, tmp_path, small_model):
    words = command("run", SAMPLE["train"], tmp_path, small_model)
    _, _, err = cli(
        *words, "--config.decoding.min_length=30", "--config.batch.tokens=16", "--config=paper"
    )
    assert ("Raise it" in err, "over the maximum" in err) == (True, False)


def test_a_batch_too_small_for_the_data_exits_2_before_training(cli, tmp_path, small_model):
    words = command("run", SAMPLE["train"], tmp_path, small_model)
    status, _, err = cli(*words, "--config.batch.tokens=16", "--config=paper")
    assert (status, "Raise it" in err, (tmp_path / "run.json").exists()) == (2, True, False)


def test_an_output_goes_through_a_link_and_never_replaces_a_pipe(cli, tmp_path):
    source = write_rows(tmp_path / "in.jsonl", [GOOD])
    (tmp_path / "link").symlink_to("real")
    os.mkfifo(tmp_path / "pipe")
    assert [cli("filter", source, "--out", tmp_path / n)[0] for n in ("link", "pipe")] == [0, 2]
    assert (read_rows(tmp_path / "real"), (tmp_path / "pipe").is_fifo()) == (
        [GOOD | {"id": 1}],
        True,
    )


def test_an_unsupported_model_exits_2(cli, tmp_path):
    model = write_model(tmp_path / "model", model_type="gpt2")
    status, _, err = cli(*command("generate", SAMPLE["test"], tmp_path / "out", model))
    assert (status, "only BART" in err, (tmp_path / "out").exists()) == (2, True, False)


@pytest.mark.parametrize(("name", "mine"), [("run", "config.json"), ("prepare", "notes.txt")])
def test_a_users_files_are_never_overwritten(cli, tmp_path, small_model, name, mine):
    (tmp_path / mine).write_text("mine")
    assert cli(*command(name, SAMPLE["train"], tmp_path, small_model))[0] == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_users_text_does_not_steer_the_terminal(cli, tmp_path):
    rows = [GOOD, {"id": "\x1b[2J", "document": "Rain.", "summary": "Floods hit Paris."}]
    _, out, _ = cli("filter", write_rows(tmp_path / "in.jsonl", rows), "--out", tmp_path / "out")
    assert ("Paris" in out, "\x1b" in out) == (True, False)


def test_the_tiny_preset_runs_on_the_built_in_sample(cli, tmp_path):
    status, out, err = cli("run", "--config", "tiny", "--config.steps=2", "--out", tmp_path)
    assert (status, "model-written" in err) == (0, True)
    for shown in "not in the source: Edinburgh", "[sample-39]", "precision-source", "unfiltered":
        assert shown in out


def test_the_bare_command_lists_the_others(cli, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli()
    assert "measure how many names" in capsys.readouterr().err


@pytest.mark.parametrize("delay", [0.01, 60])
def test_a_note_leaves_no_bar_unfinished_and_a_log_has_no_cursor_moves(capsys, delay):
    with bar("Outer", total=2, delay=delay) as outer, bar("Inner", total=1, delay=0):
        time.sleep(0.02)
        outer.write("A note.", sys.stderr)
        outer.update(2)
    err = capsys.readouterr().err
    assert ("Outer" in err, "2/2" in err, "\x1b" in err) == (delay < 1, delay < 1, False)


@pytest.mark.slow
def test_train_py_prints_one_json_object(prepared, small_config, tmp_path):
    (tmp_path / "mine.json").write_text(json.dumps(small_config))
    words = [
        f"--config={tmp_path / 'mine.json'}",
        f"--data={prepared}",
        f"--workdir={tmp_path}/run",
    ]
    done = subprocess.run(
        [sys.executable, ROOT / "train.py", *words, "--json"], capture_output=True
    )
    assert (
        json.loads(done.stdout)["loss"] == read_rows(tmp_path / "run" / "metrics.jsonl")[-1]["loss"]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "missing"), [("run", "facebook/bart-base"), ("score", "en_core_web_sm")]
)
def test_no_network_and_nothing_cached_exits_2(tmp_path, name, missing):
    offline = {"HF_HUB_OFFLINE": "1", "FACTSUM_CONDA_CHANNEL": (tmp_path / "none").as_uri()}
    caches = dict.fromkeys(["HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME", "HOME"], str(tmp_path))
    source = write_rows(tmp_path / "in.jsonl", [GOOD])
    words = command(name, source, tmp_path / "out", "facebook/bart-base")
    done = subprocess.run(
        [sys.executable, "-m", "factsum_jax", *words],
        capture_output=True,
        text=True,
        env=os.environ | offline | caches,
    )
    assert done.returncode == 2
    assert (missing in done.stderr, "network once" in done.stderr) == (True, True)


@pytest.mark.slow
def test_a_wheel_runs_outside_the_checkout(tmp_path):
    site = tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, ROOT]
    subprocess.run(install, check=True)
    assert {path.name for path in site.iterdir() if "dist-info" not in path.name} == {
        "bin",
        "factsum_jax",
    }
    program = "import factsum_jax.cli.main as m; assert '/site/' in m.__file__; exit(m.main())"
    words = ["run", "--config", "tiny", "--config.steps=1", "--recipe", "xsum", "--json"]
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(
        [sys.executable, "-c", program, *words], capture_output=True, cwd=tmp_path, env=environment
    )
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout)["n"] == 8


@pytest.mark.slow
def test_the_demo_fine_tunes_bart_base(tmp_path, monkeypatch):
    monkeypatch.delenv("XLA_FLAGS", raising=False)  # A real model needs optimised programs.
    words = [
        sys.executable,
        "-m",
        "factsum_jax",
        "run",
        "--out",
        tmp_path,
        "--config.steps=6",
        "--json",
    ]
    done = subprocess.run(words, capture_output=True, env=os.environ | {"JAX_NUM_CPU_DEVICES": "1"})
    result = json.loads(done.stdout)
    assert result["train"]["validation_loss"] < 0.7 * result["train"]["initial_validation_loss"]
    assert "Sandwick" in result["first_outputs"][0]["hypothesis"]


def test_the_result_is_printed_though_a_library_turns_the_log_off(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("factsum_jax.console.progress.log.disabled", True)
    _, out, _ = cli("filter", SAMPLE["test"], "--out", tmp_path / "kept.jsonl", "--json")
    assert json.loads(out)["pairs"] == 8
