"""Runs XLA's GPU compiler for GPUs that are not here. It needs only the `cuda` extra."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any
from unittest.mock import patch

import jax
from jax._src.cudnn import fused_attention_stablehlo as cudnn
from jax.experimental import topologies

from factsum_jax.console.errors import InputError, first_line
from factsum_jax.kernels.device import standing_in
from factsum_jax.kernels.planning.accelerators import Chip, chip_of, devices_of, limits

_GPUS_IN_A_HOST = 8
_CUDNN = 9, 12  # The oldest that JAX's plugin installs.


@contextmanager
def absent_gpus(name: str, count: int) -> Iterator[list[jax.Device]]:
    """Yields compile-only devices for `count` GPUs of this name. They cannot run anything.

    Inside the block, kernels and defaults are chosen as they would be on those GPUs.
    """
    chip, hosts = chip_of(name), -(-count // _GPUS_IN_A_HOST)
    try:
        devices = topologies.get_topology_desc(
            name,
            "cuda",
            target_config=_description(name, chip),
            topology=f"1x{hosts}x{min(count, _GPUS_IN_A_HOST)}",
        ).devices[:count]
    except (NotImplementedError, RuntimeError) as error:
        raise InputError(
            f"XLA's compiler for GPUs is not here ({first_line(error)}). Install factsum with the "
            "extra [cuda], which needs Linux, but no GPU and no driver."
        ) from error
    with standing_in(devices_of(name, count)), answering_for(chip):
        yield devices


@contextmanager
def answering_for(chip: Chip) -> Iterator[None]:
    """Patches the version checks of JAX's cuDNN and Pallas code to answer as on `chip`."""

    def version(text: str) -> tuple[int, ...]:
        return tuple(map(int, text.split(".")))

    call_name = cudnn.get_custom_call_name
    answers: dict[str, Any] = {
        # Newer XLA passes calls that it knows to cuDNN, which fails with no GPU. So rename them.
        "get_custom_call_name": lambda *kind, **more: f"absent{call_name(*kind, **more)}",
        "check_cudnn_version": lambda: 10_000 * _CUDNN[0] + 100 * _CUDNN[1],
        "check_compute_capability": lambda least: chip.capability >= version(least),
        "is_cuda_compute_capability_equal": lambda other: chip.capability == version(other),
    }
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(cudnn, **answers))
        triton = import_module("jax.experimental.pallas.triton")
        if hasattr(triton, "get_gpu_info"):  # Pallas asks from JAX 0.11 on.
            info = triton.get_gpu_info_from_version(triton.GpuVersion[chip.family])
            registry = import_module(triton.GpuVersion.__module__).registry
            stack.enter_context(patch.dict(registry, cpu=lambda: info))
        yield


def _description(name: str, chip: Chip) -> str:
    """Writes XLA's `GpuTargetConfigProto` for a GPU. The constants hold for all of them."""
    major, minor = chip.capability
    features = "feature_extension: ACCELERATED_FEATURES" if major >= 9 else ""
    return f"""
        platform_name: "CUDA"
        device_description_str: "NVIDIA {name.upper()}"
        dnn_version_info {{ major: {_CUDNN[0]} minor: {_CUDNN[1]} }}
        gpu_device_info {{
            cuda_compute_capability {{ major: {major} minor: {minor} {features} }}
            core_count: {chip.cores}
            fpus_per_core: {chip.fpus_per_core}
            threads_per_core_limit: {chip.threads_per_core}
            clock_rate_ghz: {chip.gigahertz}
            device_memory_size: {int(limits(name, "float32")[0])}
            memory_bandwidth: {int(chip.terabytes_a_second * 1e12)}
            l2_cache_size: {chip.l2_mib * 2**20}
            shared_memory_per_core: {chip.shared_kib * 1024}
            shared_memory_per_block_optin: {(chip.shared_kib - 1) * 1024}
            shared_memory_per_block: 49152
            threads_per_block_limit: 1024
            threads_per_warp: 32
            registers_per_core_limit: 65536
            registers_per_block_limit: 65536
            block_dim_limit_x: 2147483647
            block_dim_limit_y: 65535
            block_dim_limit_z: 65535
        }}
    """
