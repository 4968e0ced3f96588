"""What earlier releases stored still opens. Each archive in `stored/` was made once."""

import json
import shutil

import pytest

import factsum_jax
from factsum_jax.entities.checker import RULES
from factsum_jax.pretrained.model import find_model
from factsum_jax.records.manifest import open_prepared
from factsum_jax.runs.folder import RunFolder
from factsum_jax.settings.keys import flatten
from factsum_jax.settings.presets import treatments
from factsum_jax.settings.schema import EARLIER_DATA
from tests.helpers import ROOT, SAMPLE, read_rows
from tests.stored.make import FILES

RELEASES = sorted((ROOT / "tests" / "stored").glob("[0-9]*.zip"))
LORA_RUNS = sorted((ROOT / "tests" / "stored").glob("lora-*.zip"))
SWEEPS = sorted((ROOT / "tests" / "stored").glob("sweep-*.zip"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path, json.loads((tmp_path / "expected.json").read_text())


def test_the_first_formats_are_kept():
    assert RELEASES[0].name == "1.zip"


def test_prepared_records_hold_what_was_prepared(stored):
    folder = stored[0]
    prepared, tokenizer = open_prepared(folder / "run" / "data"), find_model("model").tokenizer
    for split, name in FILES.items():
        for record, row in zip(prepared.split(split), read_rows(folder / name), strict=True):
            assert tokenizer.decode(record.unfiltered.summary) == row["summary"]
            assert row["document"].startswith(tokenizer.decode(record.source[1:50]))
            assert len(record.unfiltered.bio_tags) == len(record.source)
            if split != "train":
                assert (record.id, record.document) == (row["id"], row["document"])
    assert sum(record.filtered is not None for record in prepared.split("train")) == 26


def test_a_finished_run_does_no_work_again(stored, caplog):
    folder, expected = stored
    with caplog.at_level("INFO", "factsum_jax"):
        result = factsum_jax.run(**FILES, out="run", config=expected["config"])
    assert result["train"]["resumed_from"] == result["train"]["step"] == 200
    assert result["paper"] == json.loads((folder / "run" / "scores.json").read_text())["paper"]
    assert ("Skipping generating" in caplog.text, "Skipping scoring" in caplog.text) == (True, True)


@pytest.mark.parametrize("stored", RELEASES + LORA_RUNS, indirect=True, ids=lambda path: path.name)
def test_a_run_goes_on_with_its_weights_its_optimiser_and_its_place_in_the_data(stored):
    expected = stored[1]
    result = factsum_jax.train(expected["config"] | {"steps": 203}, data="run/data", workdir="run")
    assert result["loss"] == pytest.approx(expected["loss_three_steps_on"], rel=1e-4)


@pytest.mark.parametrize("model", ["run", "export"])
def test_a_model_writes_what_it_wrote(stored, model):
    shutil.rmtree("model")  # It needs nothing else.
    rows = read_rows(stored[0] / "run" / "outputs.jsonl")
    written = factsum_jax.Summarizer(model).stream(row["document"] for row in rows)
    assert [(s.text, s.entities) for s in written] == [
        (row["hypothesis"], row["entities"]) for row in rows
    ]


@pytest.mark.parametrize("stored", LORA_RUNS, indirect=True, ids=lambda path: path.name)
def test_a_lora_run_that_moved_with_its_base_model_exports_the_weights_that_it_had(stored):
    factsum_jax.export("run", out="export")
    config = stored[1]["config"] | {"model": "export", "lora.rank": 0, "steps": 1}
    found = factsum_jax.train(config, data="run/data", workdir="next")["initial_validation_loss"]
    last = read_rows(stored[0] / "run" / "metrics.jsonl")[-1]
    assert found == pytest.approx(last["validation_loss"], rel=1e-5)


@pytest.mark.parametrize("stored", RELEASES[:1], indirect=True)
def test_a_jaens_run_of_the_first_release_keeps_the_papers_form(stored):
    config = stored[1]["config"] | {"steps": 201}
    with pytest.raises(factsum_jax.InputError, match='jaens_form is "paper" there'):
        factsum_jax.train(config | {"jaens_form": "words"}, data="run/data", workdir="run")
    as_then = {f"data.{name}": value for name, value in EARLIER_DATA.items()}
    factsum_jax.prepare(**FILES, out="again", config="paper", overrides=config | as_then)
    runs = ("again", "run", "paper"), ("run/data", "as-before", "paper"), ("again", "new", "words")
    for data, workdir, form in runs:
        factsum_jax.train(
            config | {"steps": 201 if workdir == "run" else 1}, data=data, workdir=workdir
        )
        assert json.loads((stored[0] / workdir / "config.json").read_text())["jaens_form"] == form


@pytest.mark.parametrize("stored", SWEEPS, indirect=True, ids=lambda path: path.name)
def test_a_sweep_opens_and_goes_on_with_its_data_and_its_runs(stored):
    folder, expected = stored[0] / "sweep", stored[1]
    found = factsum_jax.sweep(workdir=folder, table_only=True)["arms"]
    assert [arm["status"] for arm in found] == ["finished", "unfinished"]
    before = flatten(expected["baseline"])
    assert {key: flatten(found[0]["test"])[key] for key in before} == pytest.approx(before)

    kept = {*folder.glob("runs/*/"), *folder.glob("prepared/*/")}
    for _ in range(2):  # The second time, it reads the description that this release wrote.
        result = factsum_jax.sweep(**expected["command"], workdir=folder, **FILES)
        assert [arm["status"] for arm in result["arms"]] == ["finished", "finished"]
        assert {*folder.glob("runs/*/"), *folder.glob("prepared/*/")} == kept
    last = read_rows(*folder.glob("runs/bio-*/metrics.jsonl"))[-1]
    assert last["loss"] == pytest.approx(expected["loss"], rel=1e-4)


def test_the_command_that_prepared_a_folder_finds_it_up_to_date(stored, caplog):
    with caplog.at_level("INFO", "factsum_jax"):
        factsum_jax.prepare(**FILES, out="run/data", config=stored[1]["config"])
    assert "Skipping preparation" in caplog.text


@pytest.mark.parametrize("stored", RELEASES[:1], indirect=True)
def test_a_folder_of_version_1_trains_by_the_method_that_it_serves(stored):
    factsum_jax.train({"model": "model", "steps": 1}, data="run/data", workdir="new")
    config = RunFolder(stored[0] / "new").config()
    assert (config.filter, config.alpha, treatments(config)) == (True, 0.15, [])


def test_a_tagger_finds_what_it_found(stored):
    folder, expected = stored
    documents = [row["document"] for row in read_rows(folder / FILES["test"])]
    found = [list(map(list, each)) for each in factsum_jax.Tagger("tagger").stream(documents)]
    assert (found, all(found)) == (expected["entities"], True)


def test_a_run_by_the_first_rules_of_strict_goes_on_with_its_own_data(
    tmp_path, small_config, caplog
):
    config = small_config | {"data": {"matcher": "strict"}, "steps": 2}
    factsum_jax.run(**SAMPLE, out=tmp_path, config=config)
    for name, where in ("data/manifest.json", lambda it: it), ("run.json", lambda it: it["inputs"]):
        stored = json.loads((tmp_path / name).read_text())
        assert where(stored).pop("rules") == RULES  # The first release did not note them.
        (tmp_path / name).write_text(json.dumps(stored))
    result = factsum_jax.run(**SAMPLE, out=tmp_path, config=config | {"steps": 3})
    assert (result["train"]["resumed_from"], "rules" in result["prepare"]) == (2, False)
    assert "version 1 of the matcher's rules" in caplog.text

    shutil.rmtree(tmp_path / "data")
    result = factsum_jax.run(**SAMPLE, out=tmp_path, config=config | {"steps": 4})
    assert (result["train"]["resumed_from"], result["prepare"]["rules"]) == (3, RULES)
    assert "not quite as it would have" in caplog.text
