"""Every fast form of attention against the plain one.

A kernel is compiled if its device is here, and interpreted on a CPU. This file needs only what a
bare accelerator image has: `benchmarks.accelerator` runs it there.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from factsum_jax.distributed.mesh import data_mesh
from factsum_jax.kernels import choose
from factsum_jax.kernels.attention import AttentionDropout, KeyValues, SegmentMask, plain_attention
from factsum_jax.kernels.backend import FusedBackend, on_each_device
from factsum_jax.kernels.cpu_attention import blockwise_attention
from factsum_jax.kernels.gpu_attention import gpu_attention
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
    "cpu": blockwise_attention,
    "gpu": partial(gpu_attention, interpret=PLATFORM != "gpu"),
    "tpu": partial(tpu_attention, interpret=PLATFORM != "tpu"),
}
SEEDS = np.array([5, 6], np.uint32)
SIZES = {"vocab": 600, "width": 128, "encoder_layers": 1, "decoder_layers": 1, "bio_head": True}
BART = BartConfig(**SIZES, encoder_heads=2, decoder_heads=2, encoder_mlp=64, decoder_mlp=64)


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


@pytest.mark.parametrize(
    ("name", "rate"), [("cpu", 0.0), ("cpu", 0.3), ("gpu", 0.0), ("gpu", 0.3), ("tpu", 0.0)]
)
@pytest.mark.parametrize(("dtype", "share"), [("float32", 2e-6), ("bfloat16", 1e-2)])
def test_a_kernel_equals_the_plain_form_on_packed_rows(name, rate, dtype, share):
    if PLATFORM not in ("cpu", name):
        pytest.skip("it is for another device")
    if name == PLATFORM == "tpu" and dtype == "float32":
        pytest.skip("Splash multiplies in bf16 there, and is never chosen for f32")
    packed = partial(attend, queries=QUERIES, keys=KEYS, rate=rate)
    found = results(partial(packed, KERNELS[name], dtype=dtype), QUERIES, KEYS)
    expected = results(partial(packed, plain_attention), QUERIES, KEYS)
    assert_near(found, expected, share)
    jax.tree.map(partial(np.testing.assert_allclose, atol=2 * share), found, expected)


@pytest.mark.skipif(PLATFORM != "cpu", reason="needs simulated devices")
@pytest.mark.parametrize("name", ["cpu", "gpu"])
def test_rows_and_heads_on_other_devices_drop_the_same_weights(name):
    config = updated(Config(), {"mesh.tensor": 2})
    kernel = on_each_device(KERNELS[name], training_mesh(config.mesh, BART, jax.devices()[:4]))
    packed = partial(attend, queries=QUERIES, keys=KEYS, rate=0.3)
    found = results(partial(packed, kernel), QUERIES, KEYS)
    expected = results(partial(packed, plain_attention), QUERIES, KEYS)
    assert_near(found, expected, 2e-6)


@pytest.mark.parametrize(
    ("platform", "model", "changes", "said"),
    [
        ("cpu", T5Config(), {}, "example by example"),
        ("gpu", BART, {}, "fused, by the Pallas"),
        ("gpu", BART, {"attention": "plain"}, "plain, as the config asks"),
        ("gpu", BART, {"precision": "float32"}, "lacks float32"),
        ("gpu", T5Config(), {}, "lacks a relative position bias"),
        ("tpu", T5Config(), {}, "lacks a relative position bias and dropout"),
        ("tpu", BART, {}, "lacks dropout (regularization.attention_dropout=0"),
        ("tpu", BART, {"regularization.attention_dropout": 0.0}, "fused, by the Splash"),
        ("METAL", BART, {}, "no kernel for METAL"),
    ],
)
def test_no_setting_is_dropped_for_a_kernel(platform, model, changes, said):
    choice = choose.intended_backend(updated(Config(), changes), attention_needs(model), platform)
    assert said in choice.attention
    assert isinstance(choice.backend, FusedBackend) == said.startswith("fused")


def use_kernel(monkeypatch, kernel):
    real = choose.intended_backend
    monkeypatch.setitem(choose._FUSED_KERNELS, "gpu", (kernel, "Pallas"))
    monkeypatch.setattr(choose, "intended_backend", lambda *it: real(*it[:2], "gpu", *it[3:]))


@pytest.mark.parametrize(
    ("kernel", "said"),
    [
        (lambda *inputs: 1 / 0, "does not run here: division by zero"),
        (lambda *inputs: plain_attention(*inputs[:-1]), "disagrees"),
        (lambda *inputs: plain_attention(*inputs) * jnp.nan, "disagrees"),
    ],
)
def test_a_kernel_that_fails_its_trial_is_not_used(monkeypatch, kernel, said):
    use_kernel(monkeypatch, kernel)
    choice = choose.training_backend(Config(), attention_needs(BART), data_mesh())
    assert not isinstance(choice.backend, FusedBackend)
    assert said in choice.attention


@pytest.mark.slow
def test_a_fused_bf16_step_follows_the_plain_f32_one(monkeypatch):
    if PLATFORM == "cpu":
        use_kernel(monkeypatch, KERNELS["gpu"])
    examples = random_examples([(100, 3), (9, 30), (140, 7), (40, 2), (120, 19)], 600)
    common = {"batch.tokens": 512, "batch.source_row": 256, "batch.target_row": 48}
    common["regularization.attention_dropout"] = 0.1 * (PLATFORM != "tpu")

    def step(**changes):
        lengths = np.array([[140, 30]])
        config = resolve(updated(Config(), common | changes), lengths)
        trainer = Trainer(config, BART, training_mesh(config.mesh, BART, jax.devices()[:1]))
        state = trainer.start(initial_params(BART, [], 0, 600))
        state, metrics = trainer.update(state, [examples[:3], examples[3:]], 1)
        moments = np.concatenate([np.ravel(x) for x in jax.tree.leaves(state.optimizer[1][0].mu)])
        return trainer.attention_description, (metrics["loss"], moments)

    path, found = step(precision="bfloat16")
    assert path.startswith("fused")
    assert_near(found, step(precision="float32", attention="plain")[1], 0.02)
