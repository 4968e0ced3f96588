"""LoRA trains adapters on a frozen model, and stores only those."""

import json
import shutil
from dataclasses import replace

import jax
import numpy as np
import pytest
from flax import nnx
from safetensors.numpy import load_file, save_file

import factsum_jax
from factsum_jax import InputError
from factsum_jax.decoding.loading import model_files, open_model
from factsum_jax.kernels.attention import plain_attention
from factsum_jax.kernels.backend import Backend
from factsum_jax.kernels.fused_backends import JoinedBackend
from factsum_jax.models.architecture import Lora
from factsum_jax.models.build import abstract_model
from factsum_jax.models.lora import merged, split_trained
from factsum_jax.models.mode import Mode
from factsum_jax.pretrained.model import find_model
from factsum_jax.records.batches import collate
from factsum_jax.records.packing import Shape
from factsum_jax.runs.weights import at_commit, first_weights
from factsum_jax.settings.keys import flatten
from factsum_jax.settings.presets import load_config
from factsum_jax.sweeps.arms import expand
from factsum_jax.training.setup.automatic import resolve
from tests.helpers import SAMPLE, outcome, random_examples, read_rows

BATCH = collate([random_examples([(20, 30), (9, 30)], 12)], Shape(1, 32, 64), 0)


def logits(architecture, params, backend):
    graph = abstract_model(architecture)[0]
    return jax.jit(lambda p: nnx.merge(graph, p)(BATCH.source, BATCH.target, Mode(backend))[0])(
        params
    )


@pytest.mark.parametrize("name", ["small_model", "small_t5"])
def test_adapters_start_as_no_change_and_equal_their_merged_weights(request, name):
    model = find_model(str(request.getfixturevalue(name)))
    plain, adapted = model.architecture, replace(model.architecture, lora=Lora(3, 5.0, (7,)))
    before, params = (first_weights(model, a, load_config(None)) for a in (plain, adapted))
    start = logits(plain, before, Backend())
    np.testing.assert_allclose(logits(adapted, params, Backend()), start, atol=1e-5)

    trained, frozen = split_trained(params, adapted.lora)
    random = np.random.RandomState(0)
    moved = jax.tree.map(lambda x: x + 0.1 * random.randn(*x.shape).astype(np.float32), trained)
    params = nnx.merge_state(frozen, moved)
    wanted = logits(plain, merged(params, adapted.lora), Backend())
    assert np.abs(wanted - start).max() > 0.1
    # A fused backend joins the layers of queries, keys and values, and so their adapters too.
    for backend in [Backend(), JoinedBackend(kernel=plain_attention)][
        : 1 + (name == "small_model")
    ]:
        np.testing.assert_allclose(logits(adapted, params, backend), wanted, atol=2e-5)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, small_config, prepared):
    folder = tmp_path_factory.mktemp("lora")
    shutil.copytree(small_config["model"], folder / "base")
    config = flatten(small_config) | {"model": str(folder / "base"), "lora.rank": 2, "jaens": True}
    config |= {"steps": 4}
    factsum_jax.train(config, data=prepared, workdir=folder / "run")
    return folder, config


def test_only_adapters_the_head_and_the_separator_are_trained_or_stored(trained):
    folder, _ = trained
    for item in "params", "optimizer":
        stored = json.loads((folder / f"run/checkpoints/4/{item}/_METADATA").read_text())
        names = [name for name in stored["tree_metadata"] if "count" not in name]
        parts = [
            {"adapter", "bio_head", "new_rows"} & {*n.replace("'", ".").split(".")} for n in names
        ]
        assert all(parts)
        assert len(set().union(*parts)) == 3
    factsum_jax.export(folder / "run", out=folder / "merged")
    before, after = (load_file(folder / name / "model.safetensors") for name in ("base", "merged"))
    np.testing.assert_array_equal(after["model.shared.weight"][:600], before.pop("shared.weight"))
    for name, tensor in before.items():
        is_adapted = name.endswith(("proj.weight", "fc1.weight", "fc2.weight"))
        change = after[f"model.{name}"] - tensor
        assert (
            np.linalg.matrix_rank(change, 1e-6) if is_adapted else change.any()
        ) == 2 * is_adapted
    table = after["model.shared.weight"]
    assert len(table) == 601
    assert np.abs(table[:600] - table[600]).max(1).min() > 1e-4


def test_a_resumed_run_equals_one_that_never_stopped(trained, prepared, tmp_path):
    folder, config = trained
    shutil.copytree(folder / "run", tmp_path / "run")
    shutil.rmtree(tmp_path / "run/checkpoints/4")
    assert factsum_jax.train(config, data=prepared, workdir=tmp_path / "run")["resumed_from"] == 2
    assert outcome(tmp_path / "run") == outcome(folder / "run")
    with pytest.raises(InputError, match=r"lora\.rank is 2 there and 0 here"):
        factsum_jax.train(config | {"lora.rank": 0}, data=prepared, workdir=tmp_path / "run")


def test_a_base_model_that_is_missing_changed_or_moved(trained, prepared, tmp_path, monkeypatch):
    folder, config = trained
    for name in "run", "base":
        shutil.copytree(folder / name, tmp_path / name)
    run, wanted = tmp_path / "run", outcome(folder / "run")

    def point_to(place):
        assert factsum_jax.train(config | {"model": place}, data=prepared, workdir=run)["step"] == 4

    monkeypatch.chdir(tmp_path)
    point_to("base")
    monkeypatch.chdir(folder / "run")  # From here, the config's path leads nowhere.
    assert outcome(run) == wanted
    moved = (tmp_path / "base").rename(tmp_path / "moved")
    with pytest.raises(InputError, match=r"needs its base model, base\. .*base is missing"):
        factsum_jax.Summarizer(run)
    point_to(str(moved))
    assert outcome(run) == wanted
    tensors = load_file(moved / "model.safetensors")
    save_file(tensors | {"shared.weight": -tensors["shared.weight"]}, moved / "model.safetensors")
    with pytest.raises(InputError, match="moved has changed"):
        factsum_jax.export(run, out=tmp_path / "out")
    with pytest.raises(InputError, match=r"model is .a folder with the hash"):
        point_to(str(moved))


def test_a_hub_model_is_taken_at_the_commit_that_the_run_began_from(monkeypatch):
    model = find_model("facebook/bart-base")
    monkeypatch.setattr("factsum_jax.runs.weights.find_model", lambda name: name)
    assert at_commit(model, model.commit) is model
    assert at_commit(replace(model, name="a/b@main"), "abc") == "a/b@abc"


def test_an_adapter_is_kept_apart_from_whole_models(trained, cli, tmp_path):
    run = trained[0] / "run"
    assert cli("export", "--model", run, "--out", tmp_path, "--adapter")[0] == 0
    assert not {"config.json", "model.safetensors"} & {path.name for path in tmp_path.iterdir()}
    described = json.loads((tmp_path / "adapter_config.json").read_text())
    assert (described["r"], described["base_model_name_or_path"]) == (2, None)
    held = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert str(trained[0].parent).encode() not in held
    with pytest.raises(InputError, match="holds an adapter"):
        factsum_jax.export(run, out=tmp_path)
    with pytest.raises(InputError, match="is a LoRA adapter"):
        open_model(str(tmp_path))


@pytest.mark.parametrize(
    ("settings", "rate"),
    [
        ({}, 1e-3),
        ({"optimizer.learning_rate": 2e-4}, 2e-4),
        ({"optimizer.learning_rate": 3e-5}, 3e-5),
        ({"optimizer.learning_rate": 2e-4, "lora.learning_rate": 3e-5}, 3e-5),
    ],
)
def test_loras_rate_is_its_own_unless_the_user_gives_one(settings, rate):
    config = resolve(load_config({"lora.rank": 4} | settings), np.array([[8, 4]]))
    assert config.lora.learning_rate == rate


@pytest.mark.parametrize("base", [{}, {"lora.learning_rate": 0.5}])
def test_each_arm_of_a_sweep_over_the_rate_gets_its_own(base):
    rates = [1e-5, 3e-5, 1e-4]
    arms = expand("none", {"optimizer.learning_rate": rates}, load_config({"lora.rank": 4} | base))
    assert [resolve(a.config, np.array([[8, 4]])).lora.learning_rate for a in arms] == rates


def test_no_output_replaces_the_base_model(trained, prepared, tmp_path, caplog):
    folder, config = trained
    factsum_jax.export(folder / "run", out=(base := tmp_path / "base"))
    config = config | {"model": base, "steps": 1, "optimizer.head_rate_factor": 3}
    factsum_jax.train(config, data=prepared, workdir=tmp_path / "run")
    assert "optimizer.head_rate_factor has no effect under LoRA" in caplog.text
    with pytest.raises(InputError, match="is the base model that"):
        factsum_jax.export(tmp_path / "run", out=base)
    assert base / "model.safetensors" in set(model_files(tmp_path / "run"))


def test_a_plan_counts_no_gradient_or_optimiser_state_for_frozen_weights():
    full, lora = (factsum_jax.plan({"lora.rank": rank}) for rank in (0, 16))
    adapters = 16 * 6 * ((4 + 8) * 2 * 768 + 2 * 2 * (768 + 3072))
    assert lora["parameters"] - full["parameters"] == adapters
    assert lora["trained_parameters"] == adapters + 769 * (768 + 3)
    assert lora["memory"]["optimiser_state"] == 8 * lora["trained_parameters"]
    assert 2 / 3 < lora["flops_per_step"] / full["flops_per_step"] < 3 / 4


def test_max_norm_cannot_act_on_frozen_layers():
    with pytest.raises(InputError, match="LoRA freezes"):
        factsum_jax.plan({"lora.rank": 4, "optimizer": {"max_norm": 1, "max_norm_layers": "all"}})


@pytest.mark.slow
def test_a_sweep_compares_ranks_of_a_random_model(tmp_path):
    options = {"vary": {"lora.rank": [0, 2]}, "arms": "none", "overrides": {"steps": 2}}
    assert factsum_jax.sweep("tiny", workdir=tmp_path, **SAMPLE, **options)["failed"] == 0
    full, lora = sorted(tmp_path.glob("runs/*"))
    first = [read_rows(run / "metrics.jsonl")[0]["initial_validation_loss"] for run in (full, lora)]
    assert first[0] == pytest.approx(first[1], rel=1e-6)
    for run, cause in (full, "has no adapter"), (lora, "random model"):
        with pytest.raises(InputError, match=cause):
            factsum_jax.export(run, out=tmp_path / "out", adapter=True)
