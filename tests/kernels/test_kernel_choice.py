"""Which attention kernel a run gets, what its trial catches, and whole steps through it."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from factsum_jax.decoding.engine.engines import LoopEngine, prepared_model
from factsum_jax.decoding.engine.scheduler import decode
from factsum_jax.decoding.engine.worker import Task
from factsum_jax.decoding.search.settings import SearchSettings
from factsum_jax.distributed.mesh import data_mesh
from factsum_jax.kernels import choose, device
from factsum_jax.kernels.attention import plain_attention
from factsum_jax.kernels.backend import Backend
from factsum_jax.kernels.device import Devices
from factsum_jax.kernels.fused_backends import FusedBackend, RowCacheBackend
from factsum_jax.kernels.gpu import cudnn
from factsum_jax.kernels.planning.accelerators import devices_of
from factsum_jax.models.families.t5 import T5Config
from factsum_jax.models.sled import Chunking
from factsum_jax.pretrained.weights import initial_params
from factsum_jax.settings.keys import updated
from factsum_jax.settings.schema import Config
from factsum_jax.training.setup.automatic import resolve
from factsum_jax.training.setup.layout import training_mesh
from factsum_jax.training.trainer import Trainer
from tests.helpers import random_examples
from tests.kernels.helpers import BART, KERNELS, PLATFORM, T5, assert_near, choose_as_on

pytestmark = [
    pytest.mark.usefixtures("cudnn"),
    pytest.mark.skipif(PLATFORM == "tpu", reason="these are a GPU's kernels"),
]
NO_DROPOUT = {"regularization.attention_dropout": 0.0}
WITH_DROPOUT = updated(Config(), {"regularization.attention_dropout": 0.1})
CURE = "regularization.attention_dropout=0"


@pytest.mark.parametrize(
    ("name", "model", "changes", "said", "cure"),
    [
        ("cpu", T5Config(), {}, "example by example", None),
        ("h100", BART, {}, "fused, by the cuDNN", None),
        ("h100", T5Config(), {}, "fused, by the Pallas", None),
        ("h100", BART, NO_DROPOUT | {"deterministic": True}, "fused, by the whole-row", None),
        ("h100", BART, NO_DROPOUT | {"mesh.fsdp": 2}, "fused, by the cuDNN", None),
        ("h100", BART, {"deterministic": True}, "fused, by the Pallas", None),
        ("h100", BART, {"mesh.scan_layers": True}, "fused, by the Pallas", None),
        ("h100", BART, {"mesh.rematerialise": True}, "fused, by the Pallas", None),
        ("h100", BART, {"mesh.fsdp": 2}, "fused, by the Pallas", None),
        ("h100", BART, {"mesh.tensor": 2}, "fused, by the Pallas", None),
        ("h100", T5, NO_DROPOUT, "fused, by the whole-row", None),
        ("h100", T5, {"attention": "cudnn"}, "fused, by the cuDNN", None),
        ("h100", BART, {"attention": "pallas"}, "fused, by the Pallas", None),
        ("h100", BART, {"attention": "whole_row_cudnn"}, "fused, by the whole-row", None),
        ("h100", BART, {"attention": "cudnn", "mesh.fsdp": 2}, "fused, by the Pallas", None),
        ("a100-80gb", BART, {}, "fused, by the Pallas", None),
        ("a100-80gb", BART, NO_DROPOUT, "fused, by the whole-row cuDNN", None),
        ("a100-80gb", T5Config(head_dim=80), {}, "fused, by the whole-row cuDNN", None),
        ("a100-80gb", T5Config(head_dim=128), NO_DROPOUT, "fused, by the Pallas", None),
        ("h100", BART, {"attention": "plain"}, "plain, as the config asks", "attention=auto"),
        ("h100", T5Config(head_dim=136), {}, "lacks heads of this size", None),
        ("h100", T5Config(head_dim=80), {"deterministic": True}, "deterministic dropout", CURE),
        ("h100", BART, {"precision": "float32"}, "lacks float32", "precision=bfloat16"),
        ("v5e", BART, {"attention": "plain"}, "plain, as the config asks", None),
        ("v5e", T5Config(), {}, "lacks a relative position bias and dropout", None),
        ("v5e", BART, {}, "lacks dropout", CURE),
        ("v5e", BART, NO_DROPOUT, "fused, by the Splash", None),
        ("METAL", BART, {}, "no kernel for METAL", None),
    ],
)
def test_no_setting_is_dropped_for_a_kernel(name, model, changes, said, cure):
    devices = Devices(name) if name == "METAL" else devices_of(name, 1)
    choice = choose.intended_backend(updated(WITH_DROPOUT, changes), model.attention_needs, devices)
    assert said in choice.attention
    assert choice.cure == cure
    assert isinstance(choice.backend, FusedBackend) == said.startswith("fused")


@pytest.mark.parametrize("name", ["h100", "a100-80gb", "v5e"])
def test_the_default_method_is_fused_on_every_accelerator(name):
    choice = choose.intended_backend(Config(), BART.attention_needs, devices_of(name, 1))
    assert isinstance(choice.backend, FusedBackend)
    assert not choice.builtin_dropout


def broken(*_):
    return 1 / 0


def never_causal(queries, kv, mask, *others):
    return plain_attention(queries, kv, mask._replace(causal=False), *others)


def with_a_frozen_bias(*inputs):
    return KERNELS["Pallas"](*inputs[:-1], jax.lax.stop_gradient(inputs[-1]))


def with_another_mask_backwards(queries, kv, mask, dtype, drop, bias):
    """This is what a scan over layers, or a CUDA graph, would make of cuDNN's dropout."""
    forwards, backwards = (
        KERNELS["cuDNN"](queries, kv, mask, dtype, drop._replace(static_seed=seed), bias)
        for seed in (0, 1)
    )
    return backwards + jax.lax.stop_gradient(forwards - backwards)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "name", "kernel", "said"),
    [
        (BART, "Pallas", broken, "does not run here, in the encoder: division by zero"),
        (
            BART,
            "Pallas",
            lambda *it: plain_attention(*it[:-2]),
            "the encoder: its result is off by",
        ),
        (BART, "Pallas", lambda *it: plain_attention(*it) * jnp.nan, "its result is not finite"),
        (BART, "Pallas", never_causal, "in the decoder: its result is off"),
        (T5, "Pallas", with_a_frozen_bias, "its gradient for the bias is off by 100%"),
        (BART, "cuDNN", lambda *it: plain_attention(*it[:-2]), "the wrong share of the weights"),
        (BART, "cuDNN", lambda *it: plain_attention(*it), "the same weights at every step"),
        (BART, "cuDNN", with_another_mask_backwards, "another dropout mask than its result"),
    ],
)
def test_a_kernel_that_fails_its_trial_is_not_used(monkeypatch, model, name, kernel, said):
    choose_as_on(monkeypatch, "h100", dict.fromkeys(KERNELS, broken) | {name: kernel})
    choice = choose.training_backend(WITH_DROPOUT, model.attention_needs, data_mesh())
    assert not isinstance(choice.backend, FusedBackend)
    assert said in choice.attention.partition(f"The {name} kernel")[2].partition(". The ")[0]
    assert choice.cure == CURE


@pytest.mark.skipif(PLATFORM != "cpu", reason="only the stand-in is sure to leave NaN there")
def test_the_trial_sees_a_gradient_that_was_left_unwritten(monkeypatch):
    monkeypatch.setattr(cudnn, "_no_gradient_in_padding", lambda x, _: x)
    choose_as_on(
        monkeypatch, "h100", dict.fromkeys(KERNELS, broken) | {"cuDNN": partial(KERNELS["cuDNN"])}
    )
    choice = choose.training_backend(WITH_DROPOUT, BART.attention_needs, data_mesh())
    assert "its gradient for the keys is not finite" in choice.attention


def test_the_next_kernel_steps_in_and_the_run_says_why(monkeypatch):
    choose_as_on(monkeypatch, "h100", {"cuDNN": broken, "Pallas": broken})
    said = choose.training_backend(WITH_DROPOUT, BART.attention_needs, data_mesh()).attention
    assert said.startswith("fused, by the whole-row cuDNN kernel. The cuDNN kernel does not run")
    assert "The Pallas kernel does not run here" in said


def test_generation_says_why_its_attention_is_plain(monkeypatch, caplog):
    choose_as_on(monkeypatch, "a100-80gb", {"cuDNN": broken})
    assert type(choose.decoding_backend("bfloat16", BART.attention_needs)) is Backend
    assert "The cuDNN kernel does not run here, in the encoder: division by zero" in caplog.text


def trainer_for(model, changes, devices=1):
    common = {"batch.tokens": 512, "batch.source_row": 256, "batch.target_row": 48}
    config = resolve(updated(WITH_DROPOUT, common | changes), np.array([[140, 30]]))
    return Trainer(config, model, training_mesh(config.mesh, model, jax.devices()[:devices]))


def test_each_call_of_cudnns_dropout_has_its_own_seed_and_its_gradient_has_the_same(monkeypatch):
    choose_as_on(monkeypatch, "h100")
    monkeypatch.setattr(choose, "are_absent", lambda: True)
    model = replace(BART, encoder_layers=3, decoder_layers=2)
    trainer = trainer_for(model, {"precision": "bfloat16"})
    seeds = {"dot_product_attention_fwd_wrapper": [], "dot_product_attention_bwd_wrapper": []}

    def visit(jaxpr):
        for equation in jaxpr.eqns:
            seeds.get(equation.primitive.name, []).append(equation.params.get("seed"))
            for inner in jax.extend.core.jaxprs_in_params(equation.params):
                visit(inner)

    visit(trainer._step.trace(*trainer._usual_arguments()).jaxpr.jaxpr)
    forwards, backwards = seeds.values()
    assert len(set(forwards)) == len(forwards) == 3 + 2 * 2
    assert sorted(forwards) == sorted(backwards)


@pytest.mark.parametrize(("count", "room"), [(1, 4), (4, 4), (5, 8), (17, 32)])
def test_a_batch_has_room_for_the_examples_of_every_hosts_rows(monkeypatch, count, room):
    rows = [random_examples([(9, 2)] * count, 600)]
    if PLATFORM == "cpu":
        assert trainer_for(BART, {}).inputs(rows, 1).batch.most_examples is None
    choose_as_on(monkeypatch, "h100")
    monkeypatch.setattr(choose, "are_absent", lambda: True)
    trainer = trainer_for(BART, {"precision": "bfloat16"})
    assert trainer.inputs(rows, 1).batch.most_examples == room
    assert trainer.inputs([rows[0][:1]], 1, most_examples=count).batch.most_examples == room


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gpu", "model", "rate", "more", "kernel"),
    [
        ("a100-80gb", BART, 0.1, {}, "Pallas"),
        ("h100", BART, 0.0, {"mesh.fsdp": 2}, "cuDNN"),
        ("h100", T5, 0.1, {"mesh.tensor": 2}, "Pallas"),
        ("h100", T5, 0.0, {"attention": "cudnn"}, "cuDNN"),
        ("a100-80gb", T5, 0.0, {}, "whole-row cuDNN"),
    ],
)
def test_a_fused_bf16_step_follows_the_plain_f32_one(monkeypatch, gpu, model, rate, more, kernel):
    examples = random_examples([(100, 3), (9, 30), (140, 7), (40, 2), (120, 19)], 600)

    def step(changes, devices):
        trainer = trainer_for(model, changes | {"regularization.attention_dropout": rate}, devices)
        state = trainer.start(initial_params(model, [], 0, 600))
        state, metrics = trainer.update(state, [examples[:3], examples[3:]], 1)
        moments = np.concatenate([np.ravel(x) for x in jax.tree.leaves(state.optimizer[1][0].mu)])
        return trainer.attention_description, (float(metrics["loss"]), moments)

    if (devices := 1 + any(key.startswith("mesh") for key in more)) > jax.device_count():
        pytest.skip("needs two devices")
    expected = step({"precision": "float32", "attention": "plain"}, 1)[1]
    choose_as_on(monkeypatch, gpu)
    path, found = step({"precision": "bfloat16", "batch.microbatch_tokens": 256} | more, devices)
    assert path == f"fused, by the {kernel} kernel"
    assert_near(found, expected, 0.02)


@pytest.mark.skipif(PLATFORM != "cpu", reason="cuDNN itself has no f32, in which tokens are equal")
@pytest.mark.parametrize(("model", "chunking"), [(BART, None), (T5, Chunking(32, 4))])
def test_fused_decoding_with_joined_projections_writes_the_plain_tokens(
    monkeypatch, model, chunking
):
    monkeypatch.setattr(device, "CPU_TUNING", device.ACCELERATOR_TUNING)
    monkeypatch.setattr(LoopEngine, "USUAL_SOURCE", 64)  # So the cross caches have to grow.
    last, random = jax.devices()[-1], np.random.RandomState(0)
    search = SearchSettings(3, 2, 9, start=2, eos=1)
    sources = [random.randint(4, 600, length).tolist() for length in (5, 33, 9, 20, 100, 70)]

    def candidates(backend, joined):
        params = initial_params(model, [], 0, 600)
        noise = np.random.RandomState(0)  # Biases start at 0, and small weights ignore the source.
        params = jax.tree.map(lambda x: x + 0.1 * noise.randn(*x.shape).astype(x.dtype), params)
        prepared = prepared_model(model, params, backend, last, joined)
        engine = [LoopEngine(prepared, backend, last, 128)]
        return [task.candidates for task in decode(engine, search, map(Task, sources), 4, chunking)]

    expected = candidates(Backend(), joined=False)
    assert len({str(each) for each in expected}) == len(sources)
    assert candidates(RowCacheBackend(kernel=KERNELS["cuDNN"]), joined=True) == expected
