"""Gives the options that XLA compiles our programs with on this device."""

from contextlib import suppress
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp

from factsum_jax.kernels.device import Devices, are_absent, host_device

_CPU_OPTIONS: dict[str, Any] = {
    # Use YNNPACK for matmuls only: XLA's reductions are quicker than that library's.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    "xla_cpu_prefer_vector_width": 512,
}
_WITHOUT_A_GPU: dict[str, Any] = {
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,  # No kernel can be timed, so every matmul goes to cuBLAS.
    "xla_gpu_mock_custom_calls": True,  # cuDNN's attention becomes a call that does nothing.
}


def compiler_options(
    deterministic: bool = False, cudnn_dropout: bool = False, no_dot_merging: bool = False
) -> dict[str, Any]:
    """Returns options for `jax.jit`. With `deterministic`, a GPU's sums do not depend on timing."""
    if (platform := Devices.here().platform) != "gpu":
        return cpu_options() if platform == "cpu" else {}
    options: dict[str, Any] = {"xla_gpu_deterministic_ops": True} if deterministic else {}
    if cudnn_dropout:  # Keep cuDNN out of CUDA graphs, which would replay one dropout mask.
        options["xla_gpu_enable_command_buffer"] = "FUSION,CUBLAS,CUBLASLT"
    if no_dot_merging:  # Merging matmuls that share an input costs extra copies.
        options["xla_gpu_dot_merger_threshold_mb"] = 0
    return options | (_WITHOUT_A_GPU if are_absent() else {})


@cache
def cpu_options() -> dict[str, Any]:
    """Returns the `_CPU_OPTIONS` that this release of XLA accepts, since its flags come and go."""
    known = {}
    for name, value in _CPU_OPTIONS.items():
        with suppress(jax.errors.JaxRuntimeError), jax.default_device(host_device()):
            jax.jit(jnp.negative).lower(0.0).compile({name: value})
            known[name] = value
    return known
