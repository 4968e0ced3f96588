"""`factsum generate` and `Summarizer`, as users call them."""

import json
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from safetensors.numpy import load_file, save_file

import factsum_jax
from factsum_jax import InputError
from factsum_jax.corpus.examples import as_entities
from factsum_jax.decoding import generate
from factsum_jax.decoding.guard.review import GuardedTask
from factsum_jax.decoding.journal import Journal
from factsum_jax.decoding.loading import open_model
from factsum_jax.decoding.pipeline import Pipeline, _check_unchanged
from factsum_jax.records.target_format import Draft
from factsum_jax.storage.locks import held
from tests.helpers import SAMPLE, read_rows, write_model, write_rows

FLAGS = {"beams": 2, "max_length": 8, "batch_size": 4}
DOCUMENTS = [row["document"][:90] for row in read_rows(SAMPLE["train"])[:6]]
DOCUMENTS[1], DOCUMENTS[2] = " \n", "Rain fell. " * 99


@pytest.fixture(scope="module")
def whole(small_t5, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    source = write_rows(folder / "in.jsonl", [{"document": text} for text in DOCUMENTS])
    result = factsum_jax.generate(source, model=small_t5, out=folder / "out.jsonl", **FLAGS)
    return source, result, read_rows(folder / "out.jsonl")


@pytest.fixture(scope="module")
def summarizer(small_t5):
    return factsum_jax.Summarizer(small_t5, **FLAGS)


@pytest.fixture
def interrupted(whole, small_t5, tmp_path, monkeypatch):
    """A job that stopped after three rows and a half."""
    add = Journal.add

    def add_three(journal, *row):
        if journal.rows == 3:
            journal._file.write(b'{"id": 4, "docum')
            raise KeyboardInterrupt
        add(journal, *row)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "add", add_three)
        with pytest.raises(KeyboardInterrupt):
            factsum_jax.generate(whole[0], model=small_t5, out=tmp_path / "out.jsonl", **FLAGS)
    return tmp_path / "out.jsonl"


def test_empty_and_long_documents_are_counted(whole):
    _, result, rows = whole
    assert (result["n"], result["empty_documents"], result["sources_cut"]) == (6, 1, 1)
    assert [(row["id"], row["document"]) for row in rows] == list(enumerate(DOCUMENTS, 1))
    assert [bool(row["hypothesis"]) for row in rows] == [True, False, True, True, True, True]


def test_a_summarizer_writes_what_the_command_does(whole, summarizer):
    expected = [row["hypothesis"] for row in whole[2]]
    assert (summarizer(iter(DOCUMENTS)), summarizer([])) == (expected, [])
    assert summarizer(DOCUMENTS[0]) == expected[0]
    assert summarizer.settings == whole[1]["settings"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([["Rain.", None]], r"documents\[1\] is null"),
        ([None], "not a list"),
        ([{"document": "Rain."}], "not a list"),
        (["Rain.", ["Oslo"]], "not trained with JAENS"),
        ([["Rain."], []], "more documents than"),
    ],
)
def test_a_summarizer_refuses_what_is_not_a_document(summarizer, arguments, cause):
    with pytest.raises(InputError, match=cause):
        summarizer(*arguments)


def test_an_interrupted_job_goes_on_from_where_it_stopped(
    whole, small_t5, interrupted, tmp_path_factory
):
    assert not interrupted.exists()
    moved = shutil.copytree(
        small_t5, tmp_path_factory.mktemp("t5") / "a", copy_function=shutil.copy
    )
    result = factsum_jax.generate(whole[0], model=moved, out=interrupted, **FLAGS)
    assert (result, read_rows(interrupted)) == (whole[1] | {"resumed_from": 3}, whole[2])
    assert list(interrupted.parent.iterdir()) == [interrupted]


def after_the_first_row(monkeypatch, act):
    add = Journal.add

    def add_and_act(journal, *row):
        add(journal, *row)
        if journal.rows == 1:
            act()

    monkeypatch.setattr(Journal, "add", add_and_act)


@pytest.mark.parametrize("when", ["loading", "decoding"])
def test_an_input_that_is_rewritten_meanwhile_costs_no_row(
    whole, small_t5, tmp_path, monkeypatch, caplog, when
):
    source = shutil.copy(whole[0], tmp_path / "in.jsonl")

    def rewrite():
        return write_rows(source, [{"document": "Snow fell."}] * 2)

    if when == "decoding":
        after_the_first_row(monkeypatch, rewrite)
    else:
        monkeypatch.setattr(generate, "Pipeline", lambda *a, **k: rewrite() and Pipeline(*a, **k))
    result = factsum_jax.generate(source, model=small_t5, out=tmp_path / "out", **FLAGS)
    assert (result, read_rows(tmp_path / "out")) == whole[1:]
    assert "has changed since" in caplog.text


def test_an_input_that_changes_while_it_is_read_is_refused(whole, small_t5, tmp_path, monkeypatch):
    source, read = shutil.copy(whole[0], tmp_path / "in.jsonl"), generate.read_articles

    def read_then_rewrite(*arguments):
        yield from read(*arguments)
        write_rows(source, read_rows(source)[::-1] * 2)

    monkeypatch.setattr(generate, "read_articles", read_then_rewrite)
    with pytest.raises(InputError, match="changed while it was read"):
        factsum_jax.generate(source, model=small_t5, out=tmp_path / "out", **FLAGS)


def test_an_output_is_not_finished_with_rows_missing(whole, small_t5, tmp_path, monkeypatch):
    out = tmp_path / "out.jsonl"
    with monkeypatch.context() as patch:
        after_the_first_row(patch, lambda: next(tmp_path.glob("*.partial")).write_bytes(b""))
        with pytest.raises(InputError, match="0 sound rows of 6"):
            factsum_jax.generate(whole[0], model=small_t5, out=out, **FLAGS)
    assert not out.exists()
    result = factsum_jax.generate(whole[0], model=small_t5, out=out, **FLAGS)
    assert (result, read_rows(out)) == whole[1:]


def test_another_releases_unfinished_output_is_neither_used_nor_left(whole, small_t5, tmp_path):
    note = {"_progress": {"version": 1, "counts": []}}
    old = [{"id": 1, "document": DOCUMENTS[0], "hypothesis": "An old summary."} | note]
    write_rows(tmp_path / f"out.jsonl.{'a' * 12}.partial", old)
    factsum_jax.generate(whole[0], model=small_t5, out=tmp_path / "out.jsonl", **FLAGS)
    assert [read_rows(path) for path in tmp_path.iterdir()] == [whole[2]]


def test_a_summary_that_is_cut_off_is_marked_and_never_passes(whole, summarizer, caplog):
    source, result, rows = whole
    cut_off = sum(row["finish_reason"] == "length" for row in rows)
    scores = factsum_jax.score_file(source.with_name("out.jsonl"), resamples=0)
    assert cut_off == result["hit_length_limit"] == scores["stopped"]["cut_off"] > 0
    summarizer(DOCUMENTS)
    assert f"{cut_off} summary(ies) hit the length limit" in caplog.text


def test_what_the_guard_gave_up_on_or_cannot_judge_is_never_reported_clean(
    cli, small_t5, tmp_path, monkeypatch, caplog
):
    said = {  # For each document, the model writes this and nothing else.
        "Quinn beat Orrel.": "Quinn beat Orrel.",
        "The river rose.": "Quinn beat Orrel.\nThe river rose.",
        "The river fell.": "Quinn beat Orrel.",
        "Prices fell.": "Something went wrong.",
    }

    def read_what_is_said(task, drafts=GuardedTask.drafts):
        task.read = lambda _: Draft(said[task.document])
        return drafts(task)

    monkeypatch.setattr(GuardedTask, "drafts", read_what_is_said)
    texts = ["Quinn beat Orrel.", "The river rose.", "", "Something went wrong."]
    assert factsum_jax.Summarizer(small_t5, guard=True, **FLAGS)(list(said)) == texts
    for warning in "1 summary(ies) failed", "1 of the guarded summaries cannot be judged":
        assert warning in caplog.text

    source = write_rows(tmp_path / "in.jsonl", [{"document": text} for text in said])
    words = ["generate", source, "--model", small_t5, "--out", tmp_path / "out.jsonl", "--guard"]
    _, printed, errors = cli(*words, *(f"--{k.replace('_', '-')}={v}" for k, v in FLAGS.items()))
    keys = "finish_reason", "sentences_left_out", "unresolved", "not_judged"
    assert [tuple(row[key] for key in keys) for row in read_rows(tmp_path / "out.jsonl")] == [
        ("stop", 0, [], None),
        ("stop", 1, [], None),
        ("error", 1, ["Quinn", "Orrel"], None),
        ("stop", 0, [], "unrelated"),
    ]
    lines = "Wrote 3 summaries, in 4 rows", "hand over: 1.", "more out of 1.", "not judge 1,"
    assert ([line for line in lines if line not in printed], "be judged" in errors) == ([], True)
    scores = factsum_jax.score_file(tmp_path / "out.jsonl", resamples=0)
    stopped = scores["stopped"]
    assert (stopped["failed"], stopped["not_judged"], scores["passed"]) == (1, 1, 0.5)


def test_chunks_that_are_asked_for_read_a_long_document_whole(small_t5):
    summarize = factsum_jax.Summarizer(small_t5, chunk=128, **FLAGS)
    assert summarize.settings["max_source_length"] == 16_000
    assert [summary.source_cut for summary in summarize.stream([DOCUMENTS[2]])] == [False]


def test_only_a_minimum_length_that_was_asked_for_pads_a_short_note(tmp_path):
    model = write_model(tmp_path, layers=1, min_length=12, max_length=16)
    weights = load_file(model / "model.safetensors")
    # With these, it ends as soon as it may.
    weights["shared.weight"][open_model(str(model)).tokenizer.eos] = 5
    weights["decoder.layers.0.final_layer_norm.bias"][:] = 5
    save_file(weights, model / "model.safetensors")
    documents = ["Rain fell.", "Rain fell. " * 20]
    note, article = factsum_jax.Summarizer(model).stream(documents)
    assert (note.text, note.failed, article.failed) == ("", True, False)
    forced = factsum_jax.Summarizer(model, min_length=12)(documents)
    assert (bool(forced[0]), forced[1]) == (True, article.text)


@pytest.mark.slow
@pytest.mark.parametrize("change", ["settings", "rows", "weights"])
def test_another_job_takes_nothing_from_it(whole, small_t5, interrupted, caplog, change):
    source, flags = whole[0], FLAGS | ({"prefix": ""} if change == "settings" else {})
    if change == "rows":
        source = write_rows(interrupted.with_name("in"), read_rows(source)[::-1])
    if change == "weights":
        small_t5 = shutil.copytree(small_t5, interrupted.with_name("model"))
        weights = small_t5 / "model.safetensors"
        save_file({name: -tensor for name, tensor in load_file(weights).items()}, weights)
    result = factsum_jax.generate(source, model=small_t5, out=interrupted, **flags)
    assert (result["resumed_from"], "Starting anew" in caplog.text) == (0, True)
    assert read_rows(interrupted)[:3] != whole[2][:3]


@pytest.mark.slow
def test_a_killed_job_has_streamed_its_rows_and_resumes(small_t5, tmp_path):
    rows = [{"document": f"{DOCUMENTS[n % 6]} {n}"} for n in range(600)]
    source, out = write_rows(tmp_path / "in.jsonl", rows), tmp_path / "out.jsonl.gz"
    words = [sys.executable, "-m", "factsum_jax", "generate", source, "--model", small_t5]
    words += ["--max-length=12", "--batch-size=4", "--json", "--out", out]
    with held(out):
        assert b"Another job" in subprocess.run(words, capture_output=True).stderr
    with subprocess.Popen(words) as job:
        while job.poll() is None and not any(p.stat().st_size for p in tmp_path.glob("*.partial")):
            time.sleep(0.01)
        job.send_signal(signal.SIGKILL)
    assert 0 < json.loads(subprocess.run(words, capture_output=True).stdout)["resumed_from"] < 600
    whole = tmp_path / "whole.jsonl"
    factsum_jax.generate(source, model=small_t5, out=whole, max_length=12, batch_size=4)
    assert subprocess.run(["gzip", "-dc", out], capture_output=True).stdout == whole.read_bytes()


def test_each_setting_has_a_flag_and_is_printed(cli, small_t5, tmp_path):
    settings = {"beams": 3, "min_length": 2, "max_length": 9, "length_penalty": 0.5}
    settings |= {"no_repeat_ngram": 2, "early_stopping": "never", "forced_first": 7}
    settings |= {"forced_last": 1, "prefix": "none", "max_source_length": 50}
    settings |= {"precision": "bfloat16"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    source = write_rows(tmp_path / "in", [{"document": ""}])
    _, out, err = cli(
        "generate", source, "--model", small_t5, "--out", tmp_path / "out", "--json", *flags
    )
    assert json.loads(out)["settings"] == settings | {"guard": False}
    assert [name for name, value in settings.items() if f"{name}={value!r}" not in err] == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--max-length=5000"], "writes at most 4096"),
        (["--chunk=5000"], "reads at most 4,096"),
        (["--min-length=9", "--max-length=8"], "over the maximum"),
        (["--early-stopping=maybe"], "true, false, never"),
        (["--prefix", "rain " * 200], "prefix leaves none"),
        (["--ner=en_core_web_sm"], "Add --guard"),
        (["--entities-column=summary"], "not trained with JAENS"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_setting_that_cannot_hold_exits_2(cli, small_t5, tmp_path, words, cause):
    out = tmp_path / "out"
    status, _, err = cli("generate", SAMPLE["test"], "--model", small_t5, "--out", out, *words)
    assert (status, cause in err, list(tmp_path.iterdir())) == (2, True, []), err


@pytest.mark.slow
def test_the_guard_checks_all_of_a_document_that_was_cut(cli, tmp_path):
    start = 3 * (
        "The midfielder, 24, has signed a two-year deal after leaving his club at the end of last "
        "season. "
    )
    prefix = "Write a news headline that names the city and the police force: "  # It invents one.
    words = ["--model=google/flan-t5-small", "--beams=4", "--min-length=10", "--max-length=40"]
    words += ["--max-source-length=48", f"--prefix={prefix}"]

    def rows(documents, *flags):
        source = write_rows(tmp_path / "in", [{"document": text} for text in documents])
        status, out, _ = cli("generate", source, "--out", tmp_path / "out", *words, *flags)
        assert status == 0
        return out, read_rows(tmp_path / "out")

    free = rows([start])[1][0]["hypothesis"]
    out, (lacking, holding) = rows([start, f"{start} {free}"], "--guard")
    assert (holding["hypothesis"], holding["blocked"], holding["unresolved"]) == (free, [], [])
    assert lacking["blocked"]
    assert [name for name in lacking["blocked"] if name in lacking["hypothesis"]] == []
    assert (lacking["unresolved"], "kept names or figures out of 1 " in out) == ([], True)


@pytest.mark.parametrize(
    "cell",
    [
        "Acme; O'Neill",
        "[Acme, O'Neill]",
        """['Acme', "O'Neill"]""",
        """['Acme'\n "O'Neill"]""",
        r"['Acme','O\'Neill',]",
    ],
)
def test_a_cell_holds_a_list_as_people_and_data_frames_write_one(cell):
    assert as_entities(cell, "it") == ["Acme", "O'Neill"]
    with pytest.raises(InputError, match="broken list"):
        as_entities("['" + cell.strip("[]'\"")[:3] + "]", "it")


def test_a_published_bart_reads_as_much_as_it_has_positions_for(tmp_path):
    write_model(tmp_path, weights=False, max_position_embeddings=4096)
    assert open_model(str(tmp_path)).config.data.max_source_length == 4096


def test_a_recognisers_version_must_match_whole_but_a_glossarys_may_follow():
    checker = SimpleNamespace(
        recogniser=SimpleNamespace(identity={"name": "n", "version": "1.0.1"})
    )
    for stored in "1.0.1", "1.0.1 + 5f2c":
        _check_unchanged(checker, stored, "run")
    with pytest.raises(InputError, match="is not the recogniser that run was trained with"):
        _check_unchanged(checker, "1.0.10", "run")
