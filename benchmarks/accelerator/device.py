"""Starts JAX, and says which device and package versions are measured."""

import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import jax

from benchmarks.accelerator.profiles import device_gb
from benchmarks.harness import serve
from factsum_jax.kernels.device import host_device
from factsum_jax.kernels.planning.accelerators import peak_of
from factsum_jax.kernels.startup import start_jax

_PACKAGES = "jax", "flax", "torch", "transformers", "nvidia-cudnn-cu13", "nvidia-cudnn-cu12"


def measure() -> dict[str, Any]:
    start_jax()
    device, versions = jax.devices()[0], {"python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    # A tagger works like this, and must not make JAX take the device's memory.
    jax.jit(jax.numpy.negative)(jax.device_put(1.0, host_device())).block_until_ready()
    return {
        "platform": device.platform,
        "kind": device.device_kind,
        "count": jax.device_count(),
        "peak_teraflops": peak_of(device.device_kind),
        "gb_taken_by_work_on_the_cpu": device_gb("pool_bytes"),
        "versions": versions,
    }


if __name__ == "__main__":
    serve(measure)
