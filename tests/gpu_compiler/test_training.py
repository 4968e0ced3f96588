"""The train step, compiled for H100s that are not here. `make test-gpu-compiler` runs this."""

import json
import re
from dataclasses import replace

import pytest

import factsum_jax
from factsum_jax.commands import plan
from factsum_jax.kernels import compiler, fused
from factsum_jax.kernels.planning.program_costs import bytes_moved, kernels_of
from factsum_jax.pretrained.model import architecture_of

BART, T5 = "facebook/bart-base", "google/flan-t5-base"
KERNELS = {0.0: "__cudnn$fmha", 0.1: "triton"}  # These are for where cuDNN's dropout cannot serve.


@pytest.fixture
def shallow(monkeypatch, tmp_path):
    """Plans a real model with one layer in each stack. Gives the figures and the program."""

    def of(name):
        return replace(architecture_of(name), encoder_layers=1, decoder_layers=1)

    def planned(model, rate, count=1, gpu="h100", **changes):
        changes |= {"model": model, "regularization.attention_dropout": rate}
        hlo = tmp_path / "step.hlo"
        return factsum_jax.plan(
            overrides=changes, accelerator=gpu, count=count, hlo=hlo
        ), hlo.read_text()

    monkeypatch.setattr(plan, "architecture_of", of)
    return planned


def formula_over_compiler(result):
    return result["memory_per_device"] / result["compiled"]["memory_per_device"]


def test_the_papers_step_keeps_within_its_traffic_and_memory(tmp_path):
    result = factsum_jax.plan("xsum", hlo=tmp_path / "step.hlo")
    compiled = result["compiled"]
    assert result["batch"] == {"rows": 32, "source_row": 1024, "target_row": 128, "microbatches": 1}
    # A matmul's traffic hides behind its arithmetic. Any other kernel's costs time.
    others = [k for k in kernels_of((tmp_path / "step.hlo").read_text()) if not k.flops]
    # cuDNN leaves padding unwritten, so 24 attentions write two gradients once more.
    by_adam, cleared = 4 * 7 * result["parameters"], 24 * 2 * (32 * 1024 * 1024 * 2)
    assert by_adam < bytes_moved(others) - cleared < 97.4e9
    assert compiled["temporaries"] < 16 * 2**30
    assert compiled["least_seconds_per_step"] > result["flops_per_step"] / 989e12
    assert formula_over_compiler(result) == pytest.approx(1, abs=0.1)
    assert compiled["collectives"] == {}


@pytest.mark.parametrize(("model", "rate"), [(BART, 0.0), (T5, 0.1)])
def test_two_hosts_shard_the_step_and_keep_attention_fused(shallow, model, rate):
    result, program = shallow(model, rate, 16, mesh={"fsdp": 4, "tensor": 2})
    assert KERNELS[rate] in program
    assert {"all-gather", "all-reduce", "reduce-scatter"} == {*result["compiled"]["collectives"]}
    # Weights are gathered, and the batch never is.
    assert result["compiled"]["collectives"]["all-gather"]["bytes"] < 4 * result["parameters"]
    assert formula_over_compiler(result) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("model", [BART, T5])
def test_on_hopper_cudnn_gets_offsets_and_dropout_outside_any_cuda_graph(
    shallow, monkeypatch, tmp_path, model
):
    dumped = {"xla_dump_to": str(tmp_path / "dump")}
    monkeypatch.setattr(compiler, "_WITHOUT_A_GPU", compiler._WITHOUT_A_GPU | dumped)
    calls = [
        line
        for line in shallow(model, 0.1, attention="cudnn")[1].splitlines()
        if "__cudnn$fmha" in line
    ]
    assert len(calls) == 6
    for call in calls:
        assert "Dropout" in call
        assert re.search(r'"max_seg_per_batch": ?4', call)
        assert re.search(r"= \(bf16\[\d+,12,\d+,64\]", call)  # No channels are added.
    (options,) = (tmp_path / "dump").glob("*train_step*debug_options")
    in_graphs = re.findall(r"xla_gpu_enable_command_buffer: (\w+)", options.read_text())
    assert sorted(in_graphs) == ["CUBLAS", "CUBLASLT", "FUSION"]


def test_an_a100_has_a_fused_path_that_needs_only_cudnn(shallow, monkeypatch):
    monkeypatch.setattr(fused, "PALLAS", fused.PALLAS._replace(takes_heads_of=lambda _: False))
    result, program = shallow(BART, 0.1, gpu="a100-80gb")
    assert "whole-row cuDNN" in str(result["assumed"])
    assert (program.count("SoftmaxDropout"), "pallas_call" in program) == (6, False)


@pytest.mark.parametrize("rate", KERNELS)
def test_t5s_memory_is_linear_in_the_length_of_a_row(shallow, rate):
    def temporaries(length):
        batch = {"tokens": 2 * length, "source_row": length, "target_row": 128}
        result, program = shallow(T5, rate, batch=batch)
        assert KERNELS[rate] in program
        return result["compiled"]["temporaries"]

    assert temporaries(8192) < 2 * temporaries(4096)


def test_lora_on_chunks_is_sharded_and_needs_memory_in_proportion_to_the_source(shallow):
    def temporaries(length):
        long = {"max_source_length": length, "chunk": 512}
        batch = {"tokens": 4 * length * 5 // 4, "source_row": length * 5 // 4, "target_row": 128}
        result, program = shallow(
            T5, 0.0, 4, data=long, batch=batch, lora={"rank": 16}, mesh={"fsdp": 4}
        )
        assert KERNELS[0.0] in program
        assert formula_over_compiler(result) == pytest.approx(1, abs=0.2)
        return result["compiled"]["temporaries"]

    assert temporaries(16_384) < 4 * temporaries(4096)


def test_replicas_reduce_each_gradient_once_however_many_microbatches(shallow):
    batch = {"tokens": 8 * 4096, "microbatch_tokens": 1024}
    result, _ = shallow(BART, 0.1, 8, batch=batch)
    assert result["batch"]["microbatches"] == 4
    reduced = result["compiled"]["collectives"]["all-reduce"]["bytes"]
    assert reduced == pytest.approx(4 * result["parameters"], rel=0.01)


def test_the_command_labels_its_figures_and_goes_by_the_compiler(cli, monkeypatch):
    words = "plan", "--config=tiny", "--accelerator=a100-40gb", "--compile"
    status, out, _ = cli(*words)
    assert status == 0
    assert all(text in out for text in ("By the compiler", "at least", "None is measured"))
    monkeypatch.setattr(plan, "step_memory", lambda *_: {"weights": 10**12})
    assert json.loads(cli(*words, "--json")[1])["fits"]
