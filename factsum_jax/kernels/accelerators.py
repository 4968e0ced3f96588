"""Lists the devices that a run can be planned for, by their makers' figures."""

from typing import NamedTuple

import psutil

from factsum_jax.console.errors import InputError
from factsum_jax.kernels.device import matmul_rate, on_cpu

CPU = "cpu"
_GPU_SHARE = 0.75  # What JAX takes, unless XLA_PYTHON_CLIENT_MEM_FRACTION says otherwise.
_OTHER_SHARE = 0.9


class Accelerator(NamedTuple):
    gib: float
    usable: float  # The share of that memory that a step may fill.
    bfloat16: float  # Peak TFLOP/s, without sparsity.
    float32: float
    platform: str = "gpu"


def _tpu(gib: float, teraflops: float) -> Accelerator:
    in_f32 = teraflops / 6  # It takes six passes.
    return Accelerator(gib, _OTHER_SHARE, teraflops, in_f32, "tpu")


_KNOWN = {
    "l4": Accelerator(22.5, _GPU_SHARE, 121, 30),
    "a100-40gb": Accelerator(40, _GPU_SHARE, 312, 19.5),
    "a100-80gb": Accelerator(80, _GPU_SHARE, 312, 19.5),
    "h100": Accelerator(79.6, _GPU_SHARE, 989, 67),
    "h200": Accelerator(140, _GPU_SHARE, 989, 67),
    "v4": _tpu(32, 275),
    "v5e": _tpu(16, 197),
    "v5p": _tpu(95, 459),
    "v6e": _tpu(32, 918),
}


def usual_name(name: str) -> str:
    """Turns a name such as "TPU v5e" or "nvidia-h100" into the one in the table."""
    words = name.lower().replace("_", " ").replace("-", " ").split()
    usual = "-".join(word for word in words if word not in ("nvidia", "tpu"))
    if usual not in (names := [*_KNOWN, CPU] if on_cpu() else list(_KNOWN)):
        raise InputError(f"There are no figures for {name!r}. Choose one of: {', '.join(names)}.")
    return usual


def platform_of(name: str) -> str:
    """Returns JAX's name for an accelerator's platform."""
    return CPU if name == CPU else _KNOWN[name].platform


def limits(name: str, precision: str) -> tuple[float, float, float]:
    """Returns a device's bytes, those that a step may fill, and its FLOP/s. A CPU is this one."""
    if name == CPU:
        memory = psutil.virtual_memory().total
        return memory, _OTHER_SHARE * memory, matmul_rate(precision)
    device = _KNOWN[name]
    memory = device.gib * 2**30
    return memory, device.usable * memory, getattr(device, precision) * 1e12
