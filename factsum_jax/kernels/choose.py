"""Chooses the backend that a run trains or decodes with, and says why."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax.sharding import Mesh

from factsum_jax.console.errors import InputError
from factsum_jax.kernels.attention import (
    AttentionKernel,
)
from factsum_jax.kernels.backend import Backend, FusedBackend
from factsum_jax.kernels.cpu_backends import CpuBackend, CpuDecodingBackend, Int8Backend
from factsum_jax.kernels.cudnn_attention import cudnn_attention
from factsum_jax.kernels.device import Devices, are_absent, on_cpu, training_precision
from factsum_jax.kernels.pallas_attention import pallas_attention
from factsum_jax.kernels.tpu_attention import tpu_attention
from factsum_jax.kernels.trial import fault_of
from factsum_jax.settings.schema import Config


class _FusedKernel(NamedTuple):
    name: str
    function: AttentionKernel
    has_dropout: bool
    has_bias: bool
    takes_heads_of: Callable[[int], bool]


# A run takes the first of its platform's kernels that has all that it needs, and passes its trial.
_FUSED_KERNELS = {
    "gpu": [
        # Before Hopper, cuDNN takes 128 channels, and 16 of them tell the examples apart.
        _FusedKernel("cuDNN", cudnn_attention, False, True, lambda size: size <= 112),
        _FusedKernel("Pallas", pallas_attention, True, True, lambda size: size.bit_count() == 1),
    ],
    "tpu": [_FusedKernel("Splash", tpu_attention, False, False, lambda _: True)],
}
_NO_DROPOUT = "regularization.attention_dropout=0"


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
    rate, fault = config.regularization.attention_dropout, None
    *fused, last = _choices(config, needs, Devices.here().platform, mesh)
    for choice in fused:
        trial = partial(_trial, choice.backend, rate, needs.has_position_bias, config.deterministic)
        if are_absent() or not (fault := next(filter(None, map(trial, needs.head_dims)), None)):
            return choice
    if fault:
        cure = _NO_DROPOUT if rate else None
        return last._replace(attention=f"plain, because the fused kernel {fault}", cure=cure)
    return last


def intended_backend(config: Config, needs: AttentionNeeds, platform: str) -> Choice:
    """Chooses for a platform that need not be here, as if every kernel passed its trial."""
    return _choices(config, needs, platform, None)[0]


def _choices(
    config: Config, needs: AttentionNeeds, platform: str, mesh: Mesh | None
) -> list[Choice]:
    """Lists the fused kernels that serve, and then a form that always does.

    No setting is given up for a kernel's sake.
    """
    dtype = jnp.dtype(training_precision(config.precision, platform))
    plain = CpuBackend(dtype, mesh, blockwise=False) if platform == "cpu" else Backend(dtype, mesh)
    if config.attention == "plain":
        by_itself = intended_backend(replace(config, attention="auto"), needs, platform)
        cure = None if by_itself.holds_all_scores else "attention=auto"
        return [Choice(plain, "plain, as the config asks", cure=cure)]
    if platform == "cpu":
        blockwise = CpuBackend(dtype, mesh, longest_source=config.data.max_source_length)
        return [Choice(blockwise, "example by example", holds_all_scores=False)]
    if platform not in _FUSED_KERNELS:
        return [Choice(plain, f"plain, because there is no kernel for {platform}")]
    fused, gaps, has_dropout = [], [], config.regularization.attention_dropout > 0
    for kernel in _FUSED_KERNELS[platform]:
        lacks = {  # Each goes with the setting that does without it.
            ("a relative position bias", ""): needs.has_position_bias and not kernel.has_bias,
            ("heads of this size", ""): not all(map(kernel.takes_heads_of, needs.head_dims)),
            ("float32", "precision=bfloat16"): dtype == jnp.float32,
            ("dropout", _NO_DROPOUT): has_dropout and not kernel.has_dropout,
        }
        gaps.append(dict(pair for pair, is_lacking in lacks.items() if is_lacking))
        if not gaps[-1]:
            backend = FusedBackend(dtype, mesh, kernel=kernel.function)
            fused.append(Choice(backend, f"fused, by the {kernel.name} kernel", False))
    # The message is about the kernel that is nearest to serving, by settings alone if any is.
    missing = min(gaps, key=lambda own: (not all(own.values()), len(own)))
    why = f"plain, because the fused kernel lacks {' and '.join(missing)}"
    cure = " and ".join(missing.values()) if all(missing.values()) else None
    return [*fused, Choice(plain, why, cure=cure)]


def _trial(
    backend: Backend, rate: float, has_bias: bool, deterministic: bool, head_dim: int
) -> str | None:
    return fault_of(replace(backend, mesh=None), head_dim, rate, has_bias, deterministic)
