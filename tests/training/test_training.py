import json
import shutil

import pytest
from filelock import FileLock

import factsum_jax
from factsum_jax import InputError
from factsum_jax.runs.folder import RunFolder
from tests.helpers import SAMPLE, read_rows, write_model


def curve(folder):
    return [(line["step"], line["loss"]) for line in read_rows(folder / "metrics.jsonl")]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, prepared, small_config):
    folder = tmp_path_factory.mktemp("run")
    return folder, factsum_jax.train(small_config, data=prepared, workdir=folder)


def test_a_run_logs_each_step_and_keeps_its_resolved_config(finished):
    folder, result = finished
    assert (result["step"], result["resumed_from"]) == (6, 0)
    assert [step for step, _ in curve(folder)] == [1, 2, 3, 4, 5, 6]
    assert result["validation_loss"] < result["initial_validation_loss"]
    assert json.loads((folder / "config.json").read_text())["batch"]["target_row"] > 0
    assert sorted(path.name for path in (folder / "checkpoints").iterdir()) == ["4", "6"]


def test_a_killed_run_resumes_to_the_same_losses(finished, prepared, small_config, tmp_path):
    folder = shutil.copytree(finished[0], tmp_path / "run")
    (folder / "checkpoints" / "6").rename(folder / "checkpoints" / "6.orbax-checkpoint-tmp")
    log = folder / "metrics.jsonl"
    log.write_text(log.read_text()[:-20])
    result = factsum_jax.train(small_config, data=prepared, workdir=folder)
    assert (result["resumed_from"], curve(folder)) == (4, curve(finished[0]))
    assert result["validation_loss"] == finished[1]["validation_loss"]


def test_a_run_is_extended_under_other_microbatches(finished, prepared, small_config, tmp_path):
    factsum_jax.train(small_config, data=prepared, workdir=tmp_path, overrides={"steps": 3})
    changes = {"batch.microbatch_tokens": 128, "checkpoint_every": 50}
    result = factsum_jax.train(small_config, data=prepared, workdir=tmp_path, overrides=changes)
    assert result["resumed_from"] == 3
    assert dict(curve(tmp_path)) == pytest.approx(dict(curve(finished[0])), rel=1e-5)


def test_a_finished_run_is_not_trained_again_even_from_its_own_config(finished, prepared):
    folder, first = finished
    again = factsum_jax.train(folder / "config.json", data=prepared, workdir=folder)
    assert again == first | {"resumed_from": 6}


@pytest.mark.parametrize(
    "change",
    [
        {"alpha": 0.3},
        {"seed": 1},
        {"jaens": True},
        {"filter": False},
        {"steps": 2},
        {"batch.tokens": 256},
    ],
    ids=str,
)
def test_a_folder_that_holds_a_different_run_is_left_alone(
    finished, prepared, small_config, change
):
    folder = finished[0]
    before = {path: path.read_bytes() for path in folder.glob("*.json*")}
    with pytest.raises(InputError, match=f"different run.*{next(iter(change))}"):
        factsum_jax.train(small_config, data=prepared, workdir=folder, overrides=change)
    assert {path: path.read_bytes() for path in folder.glob("*.json*")} == before


def test_other_data_is_a_different_run(finished, small_config, tmp_path):
    factsum_jax.prepare(SAMPLE["train"], out=tmp_path, config=small_config)
    with pytest.raises(InputError, match=r"different run.*training_rows"):
        factsum_jax.train(small_config, data=tmp_path, workdir=finished[0])


def test_a_model_folder_is_known_by_its_content(finished, prepared, small_config, tmp_path):
    moved = {"model": shutil.copytree(small_config["model"], tmp_path / "moved")}
    arguments = {"data": prepared, "workdir": finished[0], "overrides": moved}
    assert factsum_jax.train(small_config, **arguments)["resumed_from"] == 6
    weights = tmp_path / "moved" / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    with pytest.raises(InputError, match=r"different run.*model"):
        factsum_jax.train(small_config, **arguments)


def test_data_filtered_within_its_cut_cannot_be_cut_shorter(small_config, tmp_path):
    data, within = tmp_path / "data", {"data.filter_within_cut": True}
    factsum_jax.prepare(**SAMPLE, out=data, config=small_config, overrides=within)
    shorter = {"data.max_source_length": 16}
    with pytest.raises(InputError, match="filtered within 128 tokens"):
        factsum_jax.train(small_config, data=data, workdir=tmp_path / "run", overrides=shorter)


def test_data_from_another_tokenizer_is_refused(prepared, small_config, tmp_path):
    other = {"model": write_model(tmp_path / "other", vocab=500)}
    with pytest.raises(InputError, match=r"tokenizer.*Prepare it again"):
        factsum_jax.train(small_config, data=prepared, workdir=tmp_path / "run", overrides=other)
    assert not (tmp_path / "run").exists()


def test_a_folder_in_use_is_refused(prepared, small_config, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="Another job"):
        factsum_jax.train(small_config, data=prepared, workdir=tmp_path)


def test_a_diverged_run_stops_without_saving(prepared, small_config, tmp_path):
    with pytest.raises(InputError, match="diverged"):
        factsum_jax.train(
            small_config,
            data=prepared,
            workdir=tmp_path,
            overrides={"optimizer.learning_rate": 1e30},
        )
    assert RunFolder(tmp_path).last_step() == 0
