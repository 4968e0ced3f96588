"""Chooses the backend that a run trains or decodes with, and says why."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax.sharding import Mesh

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.kernels.backend import Backend
from factsum_jax.kernels.cpu.backends import CpuBackend, CpuDecodingBackend, Int8Backend
from factsum_jax.kernels.device import Devices, are_absent, on_cpu, training_precision
from factsum_jax.kernels.fused import FusedKernel, decoding_kernel, training_kernels
from factsum_jax.kernels.needs import AttentionNeeds
from factsum_jax.kernels.trial import Trial, fault_of
from factsum_jax.settings.schema import Config

_NO_DROPOUT = "regularization.attention_dropout=0"


class Choice(NamedTuple):
    backend: Backend
    attention: str  # This completes the sentence "Attention is ...".
    holds_all_scores: bool = True  # Whether attention's memory grows with the square of a row.
    cure: str | None = None  # With these settings, a plain form would give way to a fused kernel.
    kernel: FusedKernel | None = None
    own_dropout: bool = False  # Whether the kernel drops weights by masks of its own.


def decoding_backend(precision: str, needs: AttentionNeeds) -> Backend:
    """Chooses for this device. A fused kernel is used only if it passes a trial there."""
    if precision == "int8":
        if not on_cpu():
            raise InputError("int8 is for CPUs. Leave --precision out, or set JAX_PLATFORMS=cpu.")
        return Int8Backend()
    dtype = jnp.dtype(precision)
    if on_cpu():
        return CpuDecodingBackend(dtype)
    if (kernel := decoding_kernel(Devices.here())) and not _gaps(kernel, needs, dtype):
        backend = kernel.backend(dtype, kernel=kernel.function)
        if not (fault := _fault(backend, needs, for_training=False)):
            return backend
        log.warning(f"Attention is plain, and slower. The {kernel.name} kernel {fault}.")
    return Backend(dtype)


def training_backend(config: Config, needs: AttentionNeeds, mesh: Mesh) -> Choice:
    """Chooses for this device. A fused kernel is used only if it passes a trial there."""
    rate, faults = config.regularization.attention_dropout, ""
    *fused, chosen = _choices(config, needs, Devices.here(), mesh)
    for choice in fused:
        use = {"rate": rate, "own_dropout": choice.own_dropout}
        fault = _fault(choice.backend, needs, deterministic=config.deterministic, **use)
        if not (fault and choice.kernel):
            return choice._replace(attention=choice.attention + faults)
        faults += f". The {choice.kernel.name} kernel {fault}"
    if faults:
        why = f"plain, because no fused kernel passed its trial{faults}"
        return chosen._replace(attention=why, cure=_NO_DROPOUT if rate else None)
    return chosen


def intended_backend(config: Config, needs: AttentionNeeds, devices: Devices) -> Choice:
    """Chooses for devices that need not be here, as if every kernel passed its trial."""
    return _choices(config, needs, devices, None)[0]


def _choices(
    config: Config, needs: AttentionNeeds, devices: Devices, mesh: Mesh | None
) -> list[Choice]:
    """Lists the fused kernels that serve, and then a form that always does.

    No setting is given up for a kernel's sake.
    """
    platform = devices.platform
    dtype = jnp.dtype(training_precision(config.precision, platform))
    plain = CpuBackend(dtype, mesh, blockwise=False) if platform == "cpu" else Backend(dtype, mesh)
    if config.attention == "plain":
        by_itself = intended_backend(replace(config, attention="auto"), needs, devices)
        cure = None if by_itself.holds_all_scores else "attention=auto"
        return [Choice(plain, "plain, as the config asks", cure=cure)]
    if platform == "cpu":
        blockwise = CpuBackend(dtype, mesh, longest_source=config.data.max_source_length)
        return [Choice(blockwise, "example by example", holds_all_scores=False)]
    has_dropout = config.regularization.attention_dropout > 0
    kernels = training_kernels(
        devices, has_dropout, needs.has_position_bias or config.deterministic
    )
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
            own_dropout=has_dropout and kernel.dropout == "own",
        )
        for kernel in kernels
        if not gaps[kernel]
    ]
    # The message is about the kernel that is nearest to serving, by settings alone if any is.
    missing = min(gaps.values(), key=lambda own: (not all(own.values()), len(own)))
    why = f"plain, because the fused kernel lacks {' and '.join(missing)}"
    cure = " and ".join(missing.values()) if all(missing.values()) else None
    return [*fused, Choice(plain, why, cure=cure)]


def _gaps(kernel: FusedKernel, needs: AttentionNeeds, dtype: jnp.dtype) -> dict[str, str]:
    """Maps each thing that a kernel lacks to the setting that does without it, if there is one."""
    lacks = {
        ("a relative position bias", ""): needs.has_position_bias and not kernel.has_bias,
        ("heads of this size", ""): not all(map(kernel.takes_heads_of, needs.head_dims)),
        ("float32", "precision=bfloat16"): dtype == jnp.float32,
    }
    return dict(pair for pair, is_lacking in lacks.items() if is_lacking)


def _dropout_gaps(kernel: FusedKernel, config: Config) -> dict[str, str]:
    """Finds what keeps a kernel's dropout from serving, as `_gaps` does.

    cuDNN's masks go by how often a call has run. So a resumed run would get other masks, and so
    would the gradient of a scan, which meets the layers in reverse. They are also the same on each
    device, and so for the heads that tensor parallelism has spread out.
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
    """Runs a kernel's trial for each size of head. Devices that are not here can run none."""
    trials = (Trial(size, needs.has_position_bias, **use) for size in needs.head_dims)
    faults = (fault_of(replace(backend, mesh=None), trial) for trial in trials)
    return None if are_absent() else next(filter(None, faults), None)
