"""Chooses the backend that a run trains or decodes with, and says why."""

from collections.abc import Iterable
from functools import cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from factsum_jax.console.errors import InputError, first_line
from factsum_jax.kernels.attention import (
    AttentionDropout,
    AttentionKernel,
    BiasLine,
    Heads,
    KeyValues,
    SegmentMask,
    read_line,
)
from factsum_jax.kernels.backend import Backend, FusedBackend
from factsum_jax.kernels.cpu_backends import CpuBackend, CpuDecodingBackend, Int8Backend
from factsum_jax.kernels.cudnn_attention import cudnn_attention
from factsum_jax.kernels.device import Devices, are_absent, on_cpu, training_precision
from factsum_jax.kernels.pallas_attention import pallas_attention
from factsum_jax.kernels.tpu_attention import tpu_attention
from factsum_jax.settings.schema import Config


class _FusedKernel(NamedTuple):
    name: str
    function: AttentionKernel
    has_dropout: bool
    has_bias: bool


# A run takes the first of its platform's kernels that has all that it needs.
_FUSED_KERNELS = {
    "gpu": [
        _FusedKernel("cuDNN", cudnn_attention, has_dropout=False, has_bias=True),
        _FusedKernel("Pallas", pallas_attention, has_dropout=True, has_bias=True),
    ],
    "tpu": [_FusedKernel("Splash", tpu_attention, has_dropout=False, has_bias=False)],
}
_NO_DROPOUT = "regularization.attention_dropout=0"
_MOST_ERROR = 0.03  # This is a share of a result's norm. Rounding to bf16 gives a tenth of it.


class AttentionNeeds(NamedTuple):
    """Says what a model asks of an attention kernel."""

    head_dims: Iterable[int]
    has_position_bias: bool


class Choice(NamedTuple):
    backend: Backend
    attention: str  # This completes the sentence "Attention is ...".
    holds_all_scores: bool = True  # Whether attention's memory grows with the square of a row.
    cure: str | None = None  # With these settings, a plain form would give way to a fused kernel.


def decoding_backend(precision: str) -> Backend:
    if precision == "int8":
        if not on_cpu():
            raise InputError("int8 is for CPUs. Leave --precision out, or set JAX_PLATFORMS=cpu.")
        return Int8Backend()
    return (CpuDecodingBackend if on_cpu() else Backend)(jnp.dtype(precision))


def training_backend(config: Config, needs: AttentionNeeds, mesh: Mesh) -> Choice:
    """Chooses for this device. A fused kernel is used only if it passes a trial there."""
    choice = intended_backend(config, needs, Devices.here().platform, mesh)
    if isinstance(fused := choice.backend, FusedBackend) and not are_absent():
        rate = config.regularization.attention_dropout
        for head_dim in needs.head_dims:
            if fault := _trial(fused.kernel, head_dim, rate, needs.has_position_bias):
                why, cure = (
                    f"plain, because the fused kernel {fault}",
                    _NO_DROPOUT if rate else None,
                )
                return Choice(Backend(fused.dtype, mesh), why, cure=cure)
    return choice


def intended_backend(
    config: Config, needs: AttentionNeeds, platform: str, mesh: Mesh | None = None
) -> Choice:
    """Chooses for a platform that need not be here. No setting is given up for a kernel's sake."""
    dtype = jnp.dtype(training_precision(config.precision, platform))
    plain = CpuBackend(dtype, mesh, blockwise=False) if platform == "cpu" else Backend(dtype, mesh)
    if config.attention == "plain":
        return Choice(plain, "plain, as the config asks", cure="attention=auto")
    if platform == "cpu":
        blockwise = CpuBackend(dtype, mesh, longest_source=config.data.max_source_length)
        return Choice(blockwise, "example by example", holds_all_scores=False)
    if platform not in _FUSED_KERNELS:
        return Choice(plain, f"plain, because there is no kernel for {platform}")
    has_dropout = config.regularization.attention_dropout > 0
    for kernel in _FUSED_KERNELS[platform]:
        lacks = {  # Each goes with the setting that does without it.
            ("a relative position bias", ""): needs.has_position_bias and not kernel.has_bias,
            ("float32", "precision=bfloat16"): dtype == jnp.float32,
            ("dropout", _NO_DROPOUT): has_dropout and not kernel.has_dropout,
        }
        if not (missing := dict(pair for pair, is_lacking in lacks.items() if is_lacking)):
            fused = FusedBackend(dtype, mesh, kernel=kernel.function)
            return Choice(fused, f"fused, by the {kernel.name} kernel", holds_all_scores=False)
    cure = " and ".join(missing.values()) if all(missing.values()) else None
    return Choice(
        plain, f"plain, because the fused kernel lacks {' and '.join(missing)}", cure=cure
    )


@cache
def _trial(kernel: AttentionKernel, head_dim: int, rate: float, has_bias: bool) -> str | None:
    """Compares a kernel's values and gradients with plain attention's. Returns any fault."""
    rows = np.repeat([1, 2, 0], [150, 90, 16]), np.repeat([1, 0], [200, 56])
    segments = jnp.array(rows, jnp.int32)
    random, real = np.random.RandomState(0), np.asarray(segments > 0)[:, None, :, None]
    *heads, d_output = (0.5 * random.randn(4, 2, 2, 256, head_dim)).astype(np.float32)
    line = random.randn(2, 2 * 256 - 1).astype(np.float32) if has_bias else None
    drop = AttentionDropout(jnp.array([1, 2], jnp.uint32), rate)

    def results(backend: Backend, mask: SegmentMask) -> list[np.ndarray]:
        def attend(queries: Heads, keys: Heads, values: Heads, line: BiasLine) -> Heads:
            bias = None if line is None else backend.position_bias(partial(read_line, line), mask)
            return backend.attention(queries, KeyValues(keys, values), mask, drop, bias)

        output, backward = jax.vjp(jax.jit(attend), *heads, line)
        *d_heads, d_line = backward(d_output * real)
        return jax.device_get([*(x * real for x in (output, *d_heads)), *jax.tree.leaves(d_line)])

    for causal in False, True:
        mask = SegmentMask(segments, segments, causal)
        expected = results(Backend(), mask)
        try:
            found = results(FusedBackend(jnp.bfloat16, kernel=kernel), mask)
        except Exception as error:  # Kernel compilers raise all kinds, on a device that is too old.
            return f"does not run here: {first_line(error)}"
        pairs = zip(found, expected, strict=True)
        if not all(np.linalg.norm(a - b) < _MOST_ERROR * np.linalg.norm(b) for a, b in pairs):
            return "disagrees with it on this device"
    return None
