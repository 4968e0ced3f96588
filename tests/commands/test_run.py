"""The whole job, on a corpus that a small model can learn by heart."""

import json
import shutil

import pytest

import factsum_jax
from factsum_jax.decoding.loading import open_model
from factsum_jax.decoding.pipeline import Pipeline
from tests.helpers import read_rows, write_model, write_rows, write_t5

CITIES = ["Paris", "Berlin", "London", "Madrid"]
PAIRS = [
    {"document": f"The river in {city} rose on day {day}.", "summary": f"Floods hit {city}."}
    for day in range(6)
    for city in CITIES
]
INVENTED = {"document": "The river rose.", "summary": "Floods hit Tokyo."}
TEST = [
    {"id": "007", **PAIRS[2]},
    {"id": 7, **PAIRS[0]},
    {"id": "", "document": " ", "summary": "Nothing."},
    PAIRS[1],
    {"id": 7, **INVENTED},
]


@pytest.fixture(scope="module")
def job(tmp_path_factory, small_config):
    folder = tmp_path_factory.mktemp("job")
    settings = {"steps": 200, "jaens": True, "alpha": 0.5, "checkpoint_every": 200}
    settings |= {"model": write_model(folder / "model"), "evaluation.every": 200}
    settings |= {
        "optimizer.learning_rate": 0.01,
        "regularization.dropout": 0,
        "decoding.max_length": 20,
    }
    arguments = {
        "train": write_rows(folder / "train.jsonl", [*PAIRS, INVENTED]),
        "validation": write_rows(folder / "validation.jsonl", PAIRS[:4]),
        "test": write_rows(folder / "test.jsonl", TEST),
        "config": small_config,
        "overrides": settings,
        "out": folder / "run",
    }
    return arguments, factsum_jax.run(**arguments)


def again(job, tmp_path, overrides=None, **changes):
    arguments = job[0] | {"out": shutil.copytree(job[0]["out"], tmp_path / "run")} | changes
    arguments["overrides"] = arguments["overrides"] | (overrides or {})
    watched = ["data/manifest.json", "metrics.jsonl", "outputs.jsonl", "scores.json"]
    before = [(arguments["out"] / name).stat().st_mtime_ns for name in watched]
    result = factsum_jax.run(**arguments)
    after = [(arguments["out"] / name).stat().st_mtime_ns for name in watched]
    return result, [name for name, a, b in zip(watched, before, after, strict=True) if a != b]


def test_it_learns_to_list_tag_and_summarise(job):
    arguments, result = job
    rows = read_rows(arguments["out"] / "outputs.jsonl")
    assert [row["id"] for row in rows] == ["007", 7, "", 4, 7]
    assert [(row["entities"], row["hypothesis"]) for row in rows[:4]] == [
        (["London"], "Floods hit London."),
        (["Paris"], "Floods hit Paris."),
        ([], ""),
        (["Berlin"], "Floods hit Berlin."),
    ]
    assert "Tokyo" not in rows[4]["hypothesis"]
    assert result["train"]["bio_f1"] == 1
    assert (result["n"], result["generate"]["empty_documents"]) == (5, 1)
    assert result["paper"] == json.loads((arguments["out"] / "scores.json").read_text())["paper"]


def test_run_again_does_nothing(job, tmp_path):
    result, rewritten = again(job, tmp_path)
    assert (rewritten, result["paper"], result["train"]["resumed_from"]) == (
        [],
        job[1]["paper"],
        200,
    )


def test_new_decoding_settings_rerun_only_decoding_and_scoring(job, tmp_path):
    result, rewritten = again(job, tmp_path, {"decoding.max_length": 5})
    assert (rewritten, result["generate"]["hit_length_limit"]) == (
        ["outputs.jsonl", "scores.json"],
        4,
    )


def test_a_new_test_file_trains_nothing(job, tmp_path):
    result, rewritten = again(job, tmp_path, test=write_rows(tmp_path / "new.jsonl", PAIRS[:2]))
    assert (result["n"], "metrics.jsonl" in rewritten) == (2, False)


def test_new_validation_rows_keep_the_users_files_and_drop_the_old_figures(job, tmp_path):
    arguments = job[0] | {"out": shutil.copytree(job[0]["out"], tmp_path / "run")}
    mine = write_rows(tmp_path / "run" / "data" / "mine.jsonl", PAIRS[:3])
    result = factsum_jax.run(**arguments | {"validation": mine})
    assert (read_rows(mine), result["prepare"]["splits"]["validation"]["pairs"]) == (PAIRS[:3], 3)
    assert not [name for name in result["train"] if "validation" in name]


def test_weights_that_are_trained_again_generate_again(job, tmp_path):
    arguments = job[0] | {"out": shutil.copytree(job[0]["out"], tmp_path / "run")}
    shutil.rmtree(tmp_path / "run" / "checkpoints")
    other = arguments | {"overrides": arguments["overrides"] | {"optimizer.learning_rate": 0}}
    with pytest.raises(factsum_jax.InputError, match="different run"):
        factsum_jax.run(**other)
    (tmp_path / "run" / "metrics.jsonl").unlink()
    assert factsum_jax.run(**other)["first_outputs"] != job[1]["first_outputs"]


def test_a_preparation_that_is_not_the_runs_own_is_left_alone(job, prepared, tmp_path):
    shutil.copytree(prepared, tmp_path / "data")
    with pytest.raises(factsum_jax.InputError, match="different preparation"):
        factsum_jax.run(**job[0] | {"out": tmp_path})


def test_the_test_set_is_filtered_on_request(job, tmp_path):
    result, _ = again(job, tmp_path, {"evaluation.filter": True})
    assert (result["n"], result["test_filtered"], job[1]["test_filtered"]) == (4, True, False)


def test_other_training_data_is_refused_before_anything_is_replaced(job, tmp_path):
    with pytest.raises(factsum_jax.InputError, match="different run"):
        again(job, tmp_path, train=write_rows(tmp_path / "new.jsonl", PAIRS[1:]))
    manifest = json.loads((tmp_path / "run" / "data" / "manifest.json").read_text())
    assert manifest | {"filter": True, "repair": False} == job[1]["prepare"]


def test_a_moved_run_generates_alone_whatever_the_batch_size(job, cli, tmp_path):
    arguments, out = job[0], tmp_path / "out.jsonl"
    moved = shutil.copytree(arguments["out"], tmp_path / "moved", ignore=lambda *_: ["data"])
    model = arguments["overrides"]["model"]
    hidden = model.rename(tmp_path / "hidden")
    try:
        status, *_ = cli(
            "generate", arguments["test"], "--model", moved, "--out", out, "--batch-size=3"
        )
    finally:
        hidden.rename(model)
    assert status == 0
    assert read_rows(out) == read_rows(arguments["out"] / "outputs.jsonl")


def test_a_given_list_chooses_what_the_summary_is_about(job, cli, tmp_path):
    document = "The river in Paris rose on day 1."
    cells = ["Madrid", ["Berlin"], "['London']", None, ""]
    source = write_rows(tmp_path / "in.jsonl", [{"document": document, "About": c} for c in cells])
    words = ["generate", source, "--model", job[0]["out"], "--out", tmp_path / "out"]
    assert cli(*words, "--entities-column", "about")[0] == 0
    listed = [row["entities"] for row in read_rows(tmp_path / "out")]
    assert listed == [["Madrid"], ["Berlin"], ["London"], ["Paris"], ["Paris"]]
    status, _, err = cli(*words, "--entities-column", "topic")
    assert (status, 'no "topic"' in err) == (2, True)


def test_the_guard_keeps_a_learned_name_out_of_the_list_and_the_summary(job):
    documents = ["The river in Oslo rose on day 1.", PAIRS[0]["document"]]
    free, guarded = (
        list(factsum_jax.Summarizer(job[0]["out"], guard=guard).stream(documents))
        for guard in (False, True)
    )
    (invented,) = free[0].entities
    assert (invented in CITIES, free[0].text) == (True, f"Floods hit {invented}.")
    assert invented in guarded[0].blocked
    assert guarded[0].failed or factsum_jax.check(documents[0], guarded[0].text).supported
    assert not [
        city for city in CITIES if city in " ".join([guarded[0].text, *guarded[0].entities])
    ]
    assert guarded[1] == free[1]


def test_an_export_is_the_same_bytes_each_time_and_writes_the_same_text(job, cli, tmp_path):
    arguments, folders = job[0], [tmp_path / "first", tmp_path / "second"]
    for folder in *folders, folders[0]:
        assert cli("export", "--model", arguments["out"], "--out", folder)[0] == 0
    first, second = ({path.name: path.read_bytes() for path in f.iterdir()} for f in folders)
    assert first == second
    for said in b"step 200", b"guard", b"JAENS's decoding rules", b'rpartition("<summary>")':
        assert said in first["README.md"]
    factsum_jax.generate(arguments["test"], model=folders[0], out=tmp_path / "out")
    assert read_rows(tmp_path / "out") == read_rows(arguments["out"] / "outputs.jsonl")


def test_training_from_an_export_keeps_the_separator_that_it_learned(job, tmp_path):
    arguments, folder = job[0], tmp_path / "export"
    factsum_jax.export(arguments["out"], out=folder)
    overrides = arguments["overrides"] | {"model": folder, "steps": 1}
    result = factsum_jax.run(**arguments | {"out": tmp_path / "run", "overrides": overrides})
    learned = job[1]["train"]["validation_loss"]
    assert result["train"]["initial_validation_loss"] == pytest.approx(learned, rel=1e-4)


def test_the_export_of_a_greedy_run_keeps_the_settings_that_beams_would_use(job, tmp_path):
    run = shutil.copytree(job[0]["out"], tmp_path / "run")
    config = json.loads((run / "config.json").read_text()) | {"jaens": False}
    config["decoding"] |= {"beams": 1, "length_penalty": 2, "entity_budget": 0}
    (run / "config.json").write_text(json.dumps(config))
    factsum_jax.export(run, out=tmp_path / "export")
    assert Pipeline(tmp_path / "export").search == Pipeline(run).search


def test_a_run_and_its_export_force_only_a_minimum_length_that_was_asked_for(job, tmp_path):
    def minimums(run):
        factsum_jax.export(run, out=(export := tmp_path / "export"))
        theirs = json.loads((export / "generation_config.json").read_text())["min_length"]
        ours = [open_model(str(folder)) for folder in (run, export)]
        return theirs, [(m.config.decoding.min_length, m.forces_min_length) for m in ours]

    run = shutil.copytree(job[0]["out"], tmp_path / "automatic")
    config = json.loads((run / "config.json").read_text())
    config["decoding"]["min_length"] = 5  # Training once chose one from the references.
    (run / "config.json").write_text(json.dumps(config))
    assert minimums(run) == (0, [(5, False)] * 2)
    factsum_jax.train(
        job[0]["config"],
        overrides=job[0]["overrides"] | {"decoding.min_length": 6},
        data=run / "data",
        workdir=run,
    )
    assert minimums(run) == (6, [(6, True)] * 2)


def test_an_export_overwrites_nothing_else(job, small_model, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(factsum_jax.InputError, match="something else"):
        factsum_jax.export(job[0]["out"], out=tmp_path)
    with pytest.raises(factsum_jax.InputError, match="not a run"):
        factsum_jax.export(small_model, out=tmp_path / "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_run_that_was_stored_without_the_newer_keys_is_still_up_to_date(job, tmp_path):
    newer = {"family", "prefix", "early_stopping", "forced_first", "forced_last", "guard"}
    old = shutil.copytree(job[0]["out"], tmp_path / "old")
    for path in [*old.glob("*.json"), old / "data" / "manifest.json"]:
        if path.name not in ("tokenizer.json", "scores.json"):
            stored = json.loads(
                path.read_text(),
                object_hook=lambda keys: {
                    k: 2 if k == "min_length" else v  # Such a run always had one.
                    for k, v in keys.items()
                    if k.split(".")[-1] not in newer
                },
            )
            path.write_text(json.dumps(stored))
    result, rewritten = again((job[0] | {"out": old},), tmp_path)
    assert (rewritten, result["paper"]) == ([], job[1]["paper"])


@pytest.mark.slow
@pytest.mark.parametrize("tied", [False, True])
def test_a_t5_learns_the_same_job(job, tmp_path, tied):
    model = write_t5(tmp_path / "t5", tie_word_embeddings=tied)
    overrides = job[0]["overrides"] | {"model": model, "steps": 400}
    result = factsum_jax.run(**job[0] | {"overrides": overrides, "out": tmp_path / "run"})
    assert [(row["entities"], row["hypothesis"]) for row in result["first_outputs"][:2]] == [
        (["London"], "Floods hit London."),
        (["Paris"], "Floods hit Paris."),
    ]
    assert (result["train"]["bio_f1"], result["generate"]["settings"]["prefix"]) == (1, "sum up: ")
