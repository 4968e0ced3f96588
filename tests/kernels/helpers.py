"""The attention kernels as this machine can run them, and two models that are wide enough."""

from functools import partial

import jax
import numpy as np
import pytest

from factsum_jax.kernels import choose, fused
from factsum_jax.kernels.cpu.attention import blockwise_attention
from factsum_jax.kernels.planning.accelerators import devices_of
from factsum_jax.models.families.bart import BartConfig
from factsum_jax.models.families.t5 import T5Config

PLATFORM = jax.default_backend()
KERNELS = {
    "blockwise": blockwise_attention,
    "cuDNN": fused.PACKED.function,
    "whole-row cuDNN": fused.WHOLE_ROWS.function,
    "Pallas": partial(fused.PALLAS.function, interpret=PLATFORM != "gpu"),
    "Splash": partial(fused.SPLASH.function, interpret=PLATFORM != "tpu"),
}
SIZES = {"vocab": 600, "width": 128, "encoder_layers": 1, "decoder_layers": 1, "bio_head": True}
BART = BartConfig(**SIZES, encoder_heads=2, decoder_heads=2, encoder_mlp=64, decoder_mlp=64)
T5 = T5Config(**SIZES, heads=2, mlp=64, activation="gelu_new", gated=True)


def assert_near(found, expected, share):
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert np.linalg.norm(a - b) <= share * np.linalg.norm(b)


def skip_unless_it_runs(name, dtype):
    if PLATFORM not in ("cpu", {"blockwise": "cpu", "Splash": "tpu"}.get(name, "gpu")):
        pytest.skip("it is for another device")
    if PLATFORM != "cpu" and name != "Pallas" and dtype == "float32":
        pytest.skip("it multiplies in bf16 there, and is never chosen for f32")


def choose_as_on(monkeypatch, gpu, replaced=None):
    """Has the kernels be chosen as on that GPU. Those that are `replaced` get other functions."""
    devices, functions, real = devices_of(gpu, 1), KERNELS | (replaced or {}), choose._choices
    for constant in "PACKED", "WHOLE_ROWS", "PALLAS":
        kernel = getattr(fused, constant)
        monkeypatch.setattr(fused, constant, kernel._replace(function=functions[kernel.name]))
    monkeypatch.setattr(choose, "_choices", lambda *it: real(*it[:2], devices, *it[3:]))
    monkeypatch.setattr(choose, "decoding_kernel", lambda _: fused.decoding_kernel(devices))
    monkeypatch.setattr(choose, "on_cpu", lambda: False)
