import json
import shlex

import pytest

import factsum_jax
from benchmarks.plan import compare
from factsum_jax import InputError
from factsum_jax.pretrained.model import architecture_of, find_model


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
        "--config xsum --accelerator 'NVIDIA L4'",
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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "accelerator", "count"),
    [
        ({"model": "scratch-small"}, "cpu", 1),
        ({"model": "scratch-small", "mesh.tensor": 2, "batch.tokens": 32768}, "h100", 2),
        ({"model": "google-t5/t5-small", "mesh.fsdp": 4}, "h100", 4),
    ],
)
def test_the_memory_is_near_the_compilers(changes, accelerator, count):
    assert compare(None, changes, accelerator, count)["ratio"] == pytest.approx(1, abs=0.15)
