"""Chooses the backend that a run trains or decodes with, and says why."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.typing import DTypeLike

from factsum_jax.console.errors import first_line
from factsum_jax.kernels.attention import (
    AttentionDropout,
    AttentionKernel,
    KeyValues,
    SegmentMask,
    plain_attention,
)
from factsum_jax.kernels.backend import Backend, FusedBackend
from factsum_jax.kernels.cpu_backends import CpuBackend, CpuDecodingBackend
from factsum_jax.kernels.device import Devices, are_absent, on_cpu, training_precision
from factsum_jax.kernels.gpu_attention import gpu_attention
from factsum_jax.kernels.tpu_attention import tpu_attention
from factsum_jax.settings.schema import Config

_FUSED_KERNELS: dict[str, tuple[AttentionKernel, str]] = {
    "gpu": (gpu_attention, "Pallas"),
    "tpu": (tpu_attention, "Splash"),
}
_MOST_ERROR = 0.03  # This is a share of a result's norm. Rounding to bf16 gives a tenth of it.


class AttentionNeeds(NamedTuple):
    """Says what a model asks of an attention kernel."""

    head_dims: Iterable[int]
    has_position_bias: bool


class Choice(NamedTuple):
    backend: Backend
    attention: str  # This completes the sentence "Attention is ...".
    holds_all_scores: bool = True  # Whether attention's memory grows with the square of a row.


def decoding_backend(precision: str) -> Backend:
    return (CpuDecodingBackend if on_cpu() else Backend)(jnp.dtype(precision))


def training_backend(config: Config, needs: AttentionNeeds, mesh: Mesh) -> Choice:
    """Chooses for this device. A fused kernel is used only if it passes a trial there."""
    choice = intended_backend(config, needs, Devices.here().platform, mesh)
    if isinstance(fused := choice.backend, FusedBackend) and not are_absent():
        for head_dim in needs.head_dims:
            if fault := _trial(fused.kernel, head_dim, config.regularization.attention_dropout):
                return Choice(
                    Backend(fused.dtype, mesh), f"plain, because the fused kernel {fault}"
                )
    return choice


def intended_backend(
    config: Config, needs: AttentionNeeds, platform: str, mesh: Mesh | None = None
) -> Choice:
    """Chooses for a platform that need not be here. No setting is given up for a kernel's sake."""
    dtype = jnp.dtype(training_precision(config.precision, platform))
    plain = CpuBackend(dtype, mesh, blockwise=False) if platform == "cpu" else Backend(dtype, mesh)
    if config.attention == "plain":
        return Choice(plain, "plain, as the config asks")
    if platform == "cpu":
        blockwise = CpuBackend(dtype, mesh, longest_source=config.data.max_source_length)
        return Choice(blockwise, "example by example", holds_all_scores=False)
    if platform not in _FUSED_KERNELS:
        return Choice(plain, f"plain, because there is no kernel for {platform}")
    kernel, name = _FUSED_KERNELS[platform]
    lacks = {
        "a relative position bias": needs.has_position_bias,
        "float32": dtype == jnp.float32,
        "dropout (regularization.attention_dropout=0 would allow it)": platform == "tpu"
        and config.regularization.attention_dropout > 0,
    }
    if missing := [what for what, is_needed in lacks.items() if is_needed]:
        return Choice(plain, f"plain, because the {name} kernel lacks {' and '.join(missing)}")
    fused = FusedBackend(dtype, mesh, kernel=kernel)
    return Choice(fused, f"fused, by the {name} kernel", holds_all_scores=False)


@cache
def _trial(kernel: AttentionKernel, head_dim: int, rate: float) -> str | None:
    """Compares a kernel's values and gradients with plain attention's. Returns any fault."""
    rows = np.repeat([1, 2, 0], [150, 90, 16]), np.repeat([1, 0], [200, 56])
    segments = jnp.array(rows, jnp.int32)
    random, real = np.random.RandomState(0), np.asarray(segments > 0)[:, None, :, None]
    *heads, d_output = (0.5 * random.randn(4, 2, 2, 256, head_dim)).astype(np.float32)
    mask = SegmentMask(segments, segments)
    drop = AttentionDropout(jnp.array([1, 2], jnp.uint32), rate)

    def results(attention: AttentionKernel, dtype: DTypeLike) -> list[np.ndarray]:
        function = jax.jit(lambda q, k, v: attention(q, KeyValues(k, v), mask, dtype, drop))
        output, backward = jax.vjp(function, *heads)
        return [np.asarray(x) * real for x in (output, *backward(d_output * real))]

    expected = results(plain_attention, jnp.float32)
    try:
        found = results(kernel, jnp.bfloat16)
    except Exception as error:  # Kernel compilers raise all kinds, on a device that is too old.
        return f"does not run here: {first_line(error)}"
    pairs = zip(found, expected, strict=True)
    agrees = all(np.linalg.norm(a - b) < _MOST_ERROR * np.linalg.norm(b) for a, b in pairs)
    return None if agrees else "disagrees with it on this device"
