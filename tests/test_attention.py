"""Every fast form of attention against the plain one.

A kernel is compiled if its device is here, and interpreted on a CPU, where XLA stands in for cuDNN.
This file needs only what a bare accelerator image has: `benchmarks.accelerator` runs it there.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from factsum_jax.distributed.mesh import data_mesh
from factsum_jax.kernels import choose, cudnn_attention
from factsum_jax.kernels.attention import AttentionDropout, KeyValues, SegmentMask, plain_attention
from factsum_jax.kernels.backend import Backend, FusedBackend, on_each_device
from factsum_jax.kernels.cpu_attention import blockwise_attention
from factsum_jax.kernels.pallas_attention import pallas_attention
from factsum_jax.kernels.tpu_attention import tpu_attention
from factsum_jax.models.bart import BartConfig
from factsum_jax.models.t5 import T5Config
from factsum_jax.pretrained.weights import initial_params
from factsum_jax.settings.keys import updated
from factsum_jax.settings.schema import Config
from factsum_jax.training.automatic import resolve
from factsum_jax.training.layout import attention_needs, training_mesh
from factsum_jax.training.trainer import Trainer
from tests.helpers import random_examples

PLATFORM = jax.default_backend()
KERNELS = {
    "blockwise": blockwise_attention,
    "cuDNN": partial(
        cudnn_attention.cudnn_attention, implementation="cudnn" if PLATFORM == "gpu" else "xla"
    ),
    "Pallas": partial(pallas_attention, interpret=PLATFORM != "gpu"),
    "Splash": partial(tpu_attention, interpret=PLATFORM != "tpu"),
}
PLATFORMS = {"blockwise": "cpu", "cuDNN": "gpu", "Pallas": "gpu", "Splash": "tpu"}
SEEDS = np.array([5, 6], np.uint32)
SIZES = {"vocab": 600, "width": 128, "encoder_layers": 1, "decoder_layers": 1, "bio_head": True}
BART = BartConfig(**SIZES, encoder_heads=2, decoder_heads=2, encoder_mlp=64, decoder_mlp=64)
T5 = T5Config(**SIZES, heads=2, mlp=64, activation="gelu_new", gated=True)


def rows(length, *examples):
    return np.array(
        [np.repeat([*range(1, len(row) + 1), 0], [*row, length - sum(row)]) for row in examples],
        np.int32,
    )


# The first row's keys are full, so its padding sees nothing. The second's end in empty tiles.
KEYS, QUERIES = rows(400, [200, 30, 170], [90]), rows(150, [20, 120, 5], [3])


def attend(kernel, q, k, v, queries, keys, rate, dtype=jnp.float32, bias=None):
    drop = AttentionDropout(SEEDS, rate)
    return kernel(q, KeyValues(k, v), SegmentMask(queries, keys), jnp.dtype(dtype), drop, bias)


def results(function, queries, keys, *others, head_dim=16):
    """The values on all but padding, and the gradients."""
    random, real = np.random.RandomState(0), (queries > 0)[:, None, :, None]
    sides = queries, keys, keys, queries
    *heads, d_mixed = (0.5 * random.randn(len(x), 2, x.shape[1], head_dim) for x in sides)

    @jax.jit
    def both(d_mixed, *inputs):
        mixed, backward = jax.vjp(function, *inputs)
        return mixed * real, *backward(d_mixed * real)

    return both(d_mixed, *heads, *others)


def assert_near(found, expected, share):
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert np.linalg.norm(a - b) <= share * np.linalg.norm(b)


def skip_unless_it_runs(name, dtype):
    if PLATFORM not in ("cpu", PLATFORMS[name]):
        pytest.skip("it is for another device")
    if PLATFORM != "cpu" and name != "Pallas" and dtype == "float32":
        pytest.skip("it multiplies in bf16 there, and is never chosen for f32")


@pytest.mark.parametrize(
    ("name", "rate"), [*((name, 0.0) for name in KERNELS), ("blockwise", 0.3), ("Pallas", 0.3)]
)
@pytest.mark.parametrize(("dtype", "share"), [("float32", 2e-6), ("bfloat16", 1e-2)])
def test_a_kernel_equals_the_plain_form_on_packed_rows(name, rate, dtype, share):
    skip_unless_it_runs(name, dtype)
    packed = partial(attend, queries=QUERIES, keys=KEYS, rate=rate)
    found = results(partial(packed, KERNELS[name], dtype=dtype), QUERIES, KEYS)
    expected = results(partial(packed, plain_attention), QUERIES, KEYS)
    assert_near(found, expected, share)
    jax.tree.map(partial(np.testing.assert_allclose, atol=2 * share), found, expected)


def self_attention(backend, segments, causal, rate):
    """Takes a table of biases by distance too, or None."""
    mask = SegmentMask(segments, segments, causal)

    def function(q, k, v, table):
        def by_distance(distances):
            return None if table is None else table[jnp.clip(distances + 100, 0, 199)].T

        drop, bias = AttentionDropout(SEEDS, rate), backend.position_bias(by_distance, mask)
        return backend.attention(q, KeyValues(k, v), mask, drop, bias)

    return function


TABLE = np.random.RandomState(1).randn(200, 2).astype(np.float32)
ODD_ROWS = rows(203, [70, 3, 130], [1, 90])


@pytest.mark.parametrize(
    ("name", "rate", "causal", "table", "at_a_time"),
    [
        ("Pallas", 0.3, False, TABLE, None),
        ("Pallas", 0.3, True, TABLE, None),
        ("cuDNN", 0.0, True, None, None),
        ("cuDNN", 0.0, False, TABLE, 1024),
        ("cuDNN", 0.0, False, TABLE, 80),
        ("cuDNN", 0.0, True, TABLE, 80),
        ("Splash", 0.0, True, None, None),
    ],
)
def test_a_kernel_has_the_plain_forms_bias_and_causal_mask(
    monkeypatch, name, rate, causal, table, at_a_time
):
    dtype, share = ("float32", 4e-6) if PLATFORM == "cpu" else ("bfloat16", 1e-2)
    skip_unless_it_runs(name, dtype)
    monkeypatch.setattr(cudnn_attention, "_QUERIES_AT_A_TIME", at_a_time)
    found, expected = (
        results(self_attention(backend, ODD_ROWS, causal, rate), ODD_ROWS, ODD_ROWS, table)
        for backend in (FusedBackend(jnp.dtype(dtype), kernel=KERNELS[name]), Backend())
    )
    assert_near(found, expected, share)


def test_cudnn_tells_apart_a_row_of_examples_of_one_token():
    skip_unless_it_runs("cuDNN", "bfloat16")
    segments = rows(300, [1] * 300, [1] * 299)
    q, k, v = 3 * np.random.RandomState(0).randn(3, 2, 2, 300, 12).astype(jnp.bfloat16)
    found = attend(KERNELS["cuDNN"], q, k, v, segments, segments, 0.0, "bfloat16")
    np.testing.assert_array_equal(found, v)


@pytest.mark.skipif(PLATFORM != "cpu", reason="needs simulated devices")
@pytest.mark.parametrize("name", ["blockwise", "Pallas"])
def test_rows_and_heads_on_other_devices_drop_the_same_weights(name):
    config = updated(Config(), {"mesh.tensor": 2})
    kernel = on_each_device(KERNELS[name], training_mesh(config.mesh, BART, jax.devices()[:4]))
    packed = partial(attend, queries=QUERIES, keys=KEYS, rate=0.3)
    found = results(partial(packed, kernel), QUERIES, KEYS)
    expected = results(partial(packed, plain_attention), QUERIES, KEYS)
    assert_near(found, expected, 2e-6)


NO_DROPOUT = {"regularization.attention_dropout": 0.0}


@pytest.mark.parametrize(
    ("platform", "model", "changes", "said", "cure"),
    [
        ("cpu", T5Config(), {}, "example by example", None),
        ("gpu", BART, {}, "fused, by the Pallas", None),
        ("gpu", T5Config(), {}, "fused, by the Pallas", None),
        ("gpu", BART, NO_DROPOUT, "fused, by the cuDNN", None),
        ("gpu", T5Config(), NO_DROPOUT, "fused, by the cuDNN", None),
        ("gpu", BART, {"attention": "plain"}, "plain, as the config asks", "attention=auto"),
        ("gpu", T5Config(head_dim=128), NO_DROPOUT, "fused, by the Pallas", None),
        ("gpu", T5Config(head_dim=120), {}, "lacks heads of this size", None),
        ("tpu", BART, {"attention": "plain"}, "plain, as the config asks", None),
        ("gpu", T5Config(head_dim=80), {}, "lacks dropout", "regularization.attention_dropout=0"),
        ("gpu", BART, {"precision": "float32"}, "lacks float32", "precision=bfloat16"),
        ("tpu", T5Config(), {}, "lacks a relative position bias and dropout", None),
        ("tpu", BART, {}, "lacks dropout", "regularization.attention_dropout=0"),
        ("tpu", BART, NO_DROPOUT, "fused, by the Splash", None),
        ("METAL", BART, {}, "no kernel for METAL", None),
    ],
)
def test_no_setting_is_dropped_for_a_kernel(platform, model, changes, said, cure):
    choice = choose.intended_backend(updated(Config(), changes), attention_needs(model), platform)
    assert said in choice.attention
    assert choice.cure == cure
    assert isinstance(choice.backend, FusedBackend) == said.startswith("fused")


def use_kernels(monkeypatch, kernels):
    """Has the choice go as on a GPU, with these functions for its kernels."""
    real, listed = choose._choices, choose._FUSED_KERNELS["gpu"]
    replaced = [kernel._replace(function=kernels[kernel.name]) for kernel in listed]
    monkeypatch.setitem(choose._FUSED_KERNELS, "gpu", replaced)
    monkeypatch.setattr(choose, "_choices", lambda *it: real(*it[:2], "gpu", *it[3:]))


def never_causal(queries, kv, mask, *others):
    return plain_attention(queries, kv, mask._replace(causal=False), *others)


def with_a_frozen_bias(*inputs):
    return KERNELS["Pallas"](*inputs[:-1], jax.lax.stop_gradient(inputs[-1]))


@pytest.mark.parametrize(
    ("model", "kernel", "said"),
    [
        (BART, lambda *inputs: 1 / 0, "does not run here: division by zero"),
        (BART, lambda *inputs: plain_attention(*inputs[:-2]), "disagrees"),
        (BART, lambda *inputs: plain_attention(*inputs) * jnp.nan, "disagrees"),
        (BART, never_causal, "disagrees"),
        (T5, with_a_frozen_bias, "disagrees"),
    ],
)
def test_a_kernel_that_fails_its_trial_is_not_used(monkeypatch, model, kernel, said):
    use_kernels(monkeypatch, KERNELS | {"Pallas": kernel})
    choice = choose.training_backend(Config(), attention_needs(model), data_mesh())
    assert not isinstance(choice.backend, FusedBackend)
    assert said in choice.attention
    assert choice.cure == "regularization.attention_dropout=0"


def test_our_kernel_steps_in_when_cudnn_fails(monkeypatch):
    skip_unless_it_runs("Pallas", "bfloat16")
    use_kernels(monkeypatch, KERNELS | {"cuDNN": lambda *_: 1 / 0})
    config = updated(Config(), NO_DROPOUT)
    assert "Pallas" in choose.training_backend(config, attention_needs(BART), data_mesh()).attention


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "rate", "mesh"),
    [(BART, 0.1, {}), (BART, 0.0, {"mesh.fsdp": 2}), (T5, 0.1, {"mesh.tensor": 2}), (T5, 0.0, {})],
)
def test_a_fused_bf16_step_follows_the_plain_f32_one(monkeypatch, model, rate, mesh):
    if PLATFORM == "cpu":
        use_kernels(monkeypatch, KERNELS)
    elif PLATFORM == "tpu" and (rate or model is T5):
        pytest.skip("Splash has no dropout and no bias")
    examples = random_examples([(100, 3), (9, 30), (140, 7), (40, 2), (120, 19)], 600)
    common = {"batch.tokens": 512, "batch.source_row": 256, "batch.target_row": 48}
    common["regularization.attention_dropout"] = rate

    def step(changes, devices):
        lengths = np.array([[140, 30]])
        config = resolve(updated(Config(), common | changes), lengths)
        trainer = Trainer(config, model, training_mesh(config.mesh, model, devices))
        state = trainer.start(initial_params(model, [], 0, 600))
        state, metrics = trainer.update(state, [examples[:3], examples[3:]], 1)
        moments = np.concatenate([np.ravel(x) for x in jax.tree.leaves(state.optimizer[1][0].mu)])
        return trainer.attention_description, (float(metrics["loss"]), moments)

    mesh, devices = (mesh, 2) if mesh and jax.device_count() > 1 else ({}, 1)
    in_two = {"precision": "bfloat16", "batch.microbatch_tokens": 256}
    path, found = step(in_two | mesh, jax.devices()[:devices])
    assert path.startswith("fused")
    plain = {"precision": "float32", "attention": "plain"}
    assert_near(found, step(plain, jax.devices()[:1])[1], 0.02)
