import json
import shlex
from importlib.util import find_spec

import jax
import numpy as np
import pytest

import factsum_jax
from factsum_jax import InputError
from factsum_jax.pretrained.model import architecture_of, find_model
from factsum_jax.settings.presets import load_config
from factsum_jax.training.setup.automatic import resolve
from factsum_jax.training.setup.layout import training_mesh
from factsum_jax.training.trainer import Trainer


def test_the_presets_are_planned_with_no_network(monkeypatch):
    monkeypatch.setattr("factsum_jax.pretrained.model._folder", None)
    # transformers counts 139,420,416 and 406,291,456. We add the BIO head, and pad the vocabulary.
    for preset, width, published in (
        ("pretrain_base", 768, 139_420_416),
        ("xsum", 1024, 406_291_456),
    ):
        added = (width + 1) * (width + 3) + 39 * width + 50_304
        assert factsum_jax.plan(preset)["parameters"] == published + added
    assert 2.8e9 < factsum_jax.plan("pretrain_3b", count=8)["parameters"] < 3.2e9


def test_the_sizes_that_need_no_network_are_the_published_ones():
    assert architecture_of("facebook/bart-base") == find_model("facebook/bart-base").architecture


def test_more_devices_share_the_time_and_fsdp_the_state():
    one, eight = (factsum_jax.plan("xsum", count=n, overrides={"mesh.fsdp": n}) for n in (1, 8))
    assert one["memory"]["weights"] == 4 * one["parameters"]
    assert eight["memory"]["optimiser_state"] == pytest.approx(one["parameters"])
    assert eight["flops_per_step"] == one["flops_per_step"]
    assert one["seconds"] == pytest.approx(20_000 * one["flops_per_step"] / (0.4 * 989e12))
    assert 6 < one["seconds"] / eight["seconds"] < 6.5  # The layers run 4 times, not 3.


@pytest.mark.parametrize(
    "words",
    [
        "--config cnndm --accelerator 'NVIDIA L4' --config.batch.tokens=49152 "
        "--config.batch.microbatch_tokens=49152",
        "--config.model=scratch-3b --accelerator tpu_v4 --count 8",
    ],
)
def test_what_does_not_fit_is_given_settings_that_do(cli, words):
    status, out, _ = cli("plan", *shlex.split(words))
    assert status == 0
    assert all(word in out for word in ("does not fit", "Computed:", "Assumed:"))
    flags = out.partition("It would with ")[2].partition("\n")[0].split()
    assert json.loads(cli("plan", *shlex.split(words), *flags, "--json")[1])["fits"]


def test_what_cannot_fit_is_given_no_settings(cli):
    assert "Take more devices" in cli("plan", "--config.model=scratch-3b", "--accelerator=v5e")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"accelerator": "a100"}, "Choose one of.*a100-40gb"),
        ({"count": 0}, "at least 1"),
        ({"utilisation": 0}, "over 0"),
        ({"config": "pretrain_3b", "count": 12}, "has 8 devices, and there are 12"),
        ({"accelerator": "v5e", "compile": True}, "Only a GPU.*h100"),
        ({"data": "nowhere"}, "not prepared data"),
    ],
)
def test_a_plan_that_cannot_be_made_says_why(arguments, message):
    with pytest.raises(InputError, match=message):
        factsum_jax.plan(**arguments)


@pytest.mark.slow
def test_with_data_the_batch_and_the_steps_are_the_runs(prepared, small_config, tmp_path):
    changes = {"steps": None, "epochs": 1, "jaens": True}
    planned = factsum_jax.plan(small_config, overrides=changes, data=prepared, accelerator="cpu")
    factsum_jax.train(small_config, overrides=changes, data=prepared, workdir=tmp_path)
    chosen = json.loads((tmp_path / "config.json").read_text())
    assert planned["steps"] == chosen["steps"]
    assert planned["batch"]["target_row"] == chosen["batch"]["target_row"]


def test_the_default_microbatch_is_the_largest_that_leaves_room():
    def planned(accelerator, **batch):
        return factsum_jax.plan("xsum", accelerator=accelerator, overrides={"batch": batch})

    assert planned("h100")["batch"]["microbatches"] == 1
    large = planned("h100", tokens=128 * 1024)
    assert large["batch"]["microbatches"] == 1
    assert 0.7 * 80 < large["memory_per_device"] / 2**30 < 0.85 * 0.9 * 80
    small = planned("l4")
    assert small["memory_per_device"] <= 0.85 * small["memory_limit"]
    larger = planned("l4", microbatch_tokens=1024 * -(-32 // (small["batch"]["microbatches"] - 1)))
    assert larger["memory_per_device"] > 0.85 * small["memory_limit"]


@pytest.mark.slow
def test_a_run_fills_the_memory_that_its_device_reports(
    prepared, small_config, tmp_path, monkeypatch
):
    def microbatch(steps, memory):
        monkeypatch.setattr("factsum_jax.training.setup.fit.device_memory", lambda: memory)
        changes = {"steps": steps, "batch.tokens": 1024}
        factsum_jax.train(small_config, overrides=changes, data=prepared, workdir=tmp_path)
        return json.loads((tmp_path / "config.json").read_text())["batch"]["microbatch_tokens"]

    assert microbatch(1, memory=1) == 128
    assert microbatch(2, memory=10**12) == 128  # A resumed run keeps what still fits.


def test_plain_attention_comes_with_its_cost_and_its_cure():
    said = " ".join(factsum_jax.plan("xsum", accelerator="v5p")["assumed"])
    assert f"{8 * 16 * 1024**2 * 4 // 2**20:,} MiB" in said
    assert "regularization.attention_dropout=0 avoids that" in said


@pytest.mark.skipif(bool(find_spec("jax_plugins")), reason="the compiler may be here")
def test_compiling_names_the_extra_that_it_needs(cli, tmp_path):
    status, _, errors = cli("plan", "--config=tiny", "--hlo", tmp_path / "step.hlo")
    assert (status, "[cuda]" in errors, list(tmp_path.iterdir())) == (2, True, [])


def test_the_program_never_replaces_the_config(tmp_path):
    (config := tmp_path / "mine.json").write_text('{"model": "tiny"}')
    with pytest.raises(InputError, match="both an input and an output"):
        factsum_jax.plan(config, hlo=config)


@pytest.mark.slow
@pytest.mark.parametrize("unlikelihood", [0, 8])
def test_a_cpus_memory_is_near_its_compilers(unlikelihood):
    asked = {"model": "scratch-small", "data.max_source_length": 1024, "unlikelihood": unlikelihood}
    planned = factsum_jax.plan(asked, accelerator="cpu")
    rows = {key: planned["batch"][key] for key in ("source_row", "target_row")}
    config = resolve(load_config(asked | {"batch": rows}), np.ones((1, 2), int))
    model = architecture_of("scratch-small").with_head("dense")
    trainer = Trainer(config, model, training_mesh(config.mesh, model, jax.devices()[:1]))
    figures = trainer.compiled().memory_analysis()
    theirs = figures.argument_size_in_bytes + figures.temp_size_in_bytes
    assert planned["memory_per_device"] == pytest.approx(theirs, rel=0.15)
