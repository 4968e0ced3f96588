"""Chooses the backend that a run trains or decodes with, and says why."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax.sharding import Mesh

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.kernels.backend import Backend
from factsum_jax.kernels.cpu.backends import CpuBackend, CpuDecodingBackend, Int8Backend
from factsum_jax.kernels.cpu.machine import has_avx512
from factsum_jax.kernels.device import Devices, are_absent, on_cpu, training_precision
from factsum_jax.kernels.fused import FusedKernel, decoding_kernel, training_kernels
from factsum_jax.kernels.needs import AttentionNeeds
from factsum_jax.kernels.trial import Trial, fault_of
from factsum_jax.settings.schema import Config

_NO_DROPOUT = "regularization.attention_dropout=0"


class Choice(NamedTuple):
    backend: Backend
    attention: str  # Completes the sentence "Attention is ...".
    holds_all_scores: bool = True  # Whether attention's memory grows with the square of a row.
    cure: str | None = None  # If attention is plain, the settings that would allow a fused kernel.
    kernel: FusedKernel | None = None
    builtin_dropout: bool = False  # Whether the kernel's built-in dropout replaces ours.


def decoding_backend(precision: str, needs: AttentionNeeds) -> Backend:
    """Returns the backend to decode with here. A fused kernel must first pass its trial."""
    if precision == "int8":
        if not on_cpu():
            raise InputError("int8 is for CPUs. Leave --precision out, or set JAX_PLATFORMS=cpu.")
        return Int8Backend()
    dtype = jnp.dtype(precision)
    if on_cpu():
        # With AVX-512, XLA's matmul reads a KV cache in place, and so beats `streaming_matmul`.
        return CpuDecodingBackend(dtype, streams=not has_avx512())
    if (kernel := decoding_kernel(Devices.here())) and not _gaps(kernel, needs, dtype):
        backend = kernel.backend(dtype, kernel=kernel.function)
        if not (fault := _fault(backend, needs, for_training=False)):
            return backend
        log.warning(f"Attention is plain, and slower. The {kernel.name} kernel {fault}.")
    return Backend(dtype)


def training_backend(config: Config, needs: AttentionNeeds, mesh: Mesh) -> Choice:
    """Returns the backend to train with here. A fused kernel must first pass its trial."""
    rate, faults = config.regularization.attention_dropout, ""
    *fused, chosen = _choices(config, needs, Devices.here(), mesh)
    for choice in fused:
        use = {"rate": rate, "builtin_dropout": choice.builtin_dropout}
        fault = _fault(choice.backend, needs, deterministic=config.deterministic, **use)
        if not (fault and choice.kernel):
            return choice._replace(attention=choice.attention + faults)
        faults += f". The {choice.kernel.name} kernel {fault}"
    if faults:
        why = f"plain, because no fused kernel passed its trial{faults}"
        return chosen._replace(attention=why, cure=_NO_DROPOUT if rate else None)
    return chosen


def intended_backend(config: Config, needs: AttentionNeeds, devices: Devices) -> Choice:
    """Returns what `training_backend` would on `devices`, if every kernel passed its trial."""
    return _choices(config, needs, devices, None)[0]


def _choices(
    config: Config, needs: AttentionNeeds, devices: Devices, mesh: Mesh | None
) -> list[Choice]:
    """Lists the fused kernels that support the config as it is, best first, and then a fallback."""
    platform = devices.platform
    dtype = jnp.dtype(training_precision(config.precision, platform))
    plain = CpuBackend(dtype, mesh, blockwise=False) if platform == "cpu" else Backend(dtype, mesh)
    if config.attention == "plain":
        automatic = intended_backend(replace(config, attention="auto"), needs, devices)
        cure = None if automatic.holds_all_scores else "attention=auto"
        return [Choice(plain, "plain, as the config asks", cure=cure)]
    if platform == "cpu":
        blockwise = CpuBackend(dtype, mesh, longest_source=config.data.max_source_length)
        return [Choice(blockwise, "example by example", holds_all_scores=False)]
    has_dropout = config.regularization.attention_dropout > 0
    holds_score_gradients = needs.has_position_bias or config.deterministic
    kernels = training_kernels(devices, has_dropout, holds_score_gradients)
    kernels.sort(key=lambda kernel: kernel.key != config.attention)
    if not kernels:
        return [Choice(plain, f"plain, because there is no kernel for {platform}")]
    gaps = {k: _gaps(k, needs, dtype) | _dropout_gaps(k, config) for k in kernels}
    fused = [
        Choice(
            kernel.backend(dtype, mesh, kernel=kernel.function),
            f"fused, by the {kernel.name} kernel",
            holds_all_scores=False,
            kernel=kernel,
            builtin_dropout=has_dropout and kernel.dropout == "builtin",
        )
        for kernel in kernels
        if not gaps[kernel]
    ]
    # Explain the kernel that lacks the least, preferring one that other settings would allow.
    missing = min(gaps.values(), key=lambda lacks: (not all(lacks.values()), len(lacks)))
    why = f"plain, because the fused kernel lacks {' and '.join(missing)}"
    cure = " and ".join(missing.values()) if all(missing.values()) else None
    return [*fused, Choice(plain, why, cure=cure)]


def _gaps(kernel: FusedKernel, needs: AttentionNeeds, dtype: jnp.dtype) -> dict[str, str]:
    """Maps each needed feature that a kernel lacks to the setting that avoids it, or to ""."""
    lacks = {
        ("a relative position bias", ""): needs.has_position_bias and not kernel.has_bias,
        ("heads of this size", ""): not all(map(kernel.takes_heads_of, needs.head_dims)),
        ("float32", "precision=bfloat16"): dtype == jnp.float32,
    }
    return dict(pair for pair, is_lacking in lacks.items() if is_lacking)


def _dropout_gaps(kernel: FusedKernel, config: Config) -> dict[str, str]:
    """Returns the first reason why a kernel's dropout cannot be used, in the form of `_gaps`.

    cuDNN's masks depend on how often a call has run. So a resumed run would get other masks, and so
    would a scan's backward pass, which visits the layers in reverse. Every device also draws the
    same masks, so under tensor parallelism different heads would share one.
    """
    if not config.regularization.attention_dropout or kernel.dropout == "ours":
        return {}
    lacks = {
        "dropout": kernel.dropout is None,
        "deterministic dropout": config.deterministic,
        "dropout in a scan over the layers": config.mesh.scans_layers,
        "dropout under tensor parallelism": config.mesh.tensor > 1,
    }
    return next(({gap: _NO_DROPOUT} for gap, is_lacking in lacks.items() if is_lacking), {})


def _fault(backend: Backend, needs: AttentionNeeds, **use: Any) -> str | None:
    """Returns a kernel's first fault over all head sizes. Planning runs no trial."""
    trials = (Trial(size, needs.has_position_bias, **use) for size in needs.head_dims)
    faults = (fault_of(replace(backend, mesh=None), trial) for trial in trials)
    return None if are_absent() else next(filter(None, faults), None)
