"""Lists the devices that a run can be planned for, with their makers' specifications."""

from typing import NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.kernels.cpu.machine import host_memory
from factsum_jax.kernels.device import TRAINING_SHARE, Devices, matmul_rate, on_cpu
from factsum_jax.kernels.planning.program_costs import Speeds

CPU = "cpu"
# An H100's best kernels are known to reach these shares of its peak FLOP/s and bandwidth.
_MATMUL_SHARE, _BANDWIDTH_SHARE = 700 / 989, 2.7 / 3.352


class Chip(NamedTuple):
    """Holds what XLA's compiler needs to know of a GPU."""

    family: str  # As Pallas calls it.
    capability: tuple[int, int]
    cores: int  # Streaming multiprocessors.
    fpus_per_core: int
    threads_per_core: int
    shared_kib: int  # Per core.
    l2_mib: int
    gigahertz: float
    terabytes_a_second: float


_L4 = Chip("L4", (8, 9), 58, 128, 1536, 100, 48, 2.04, 0.3)
_A100 = Chip("A100", (8, 0), 108, 64, 2048, 164, 40, 1.41, 2.039)
_H100 = Chip("H100", (9, 0), 132, 128, 2048, 228, 50, 1.98, 3.352)


class Accelerator(NamedTuple):
    gib: float
    bfloat16: float  # Peak TFLOP/s, without sparsity.
    float32: float
    chip: Chip | None = None  # A TPU has none.


def _tpu(gib: float, teraflops: float) -> Accelerator:
    return Accelerator(gib, teraflops, teraflops / 6)  # An f32 matmul takes six bf16 passes.


_KNOWN = {
    "l4": Accelerator(22.5, 121, 30, _L4),
    "a100-40gb": Accelerator(40, 312, 19.5, _A100._replace(terabytes_a_second=1.555)),
    "a100-80gb": Accelerator(80, 312, 19.5, _A100),
    "h100": Accelerator(79.6, 989, 67, _H100),
    "h200": Accelerator(140, 989, 67, _H100._replace(terabytes_a_second=4.8)),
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
        raise InputError(
            f"There are no specifications for {name!r}. Choose one of: {', '.join(names)}."
        )
    return usual


def devices_of(name: str, count: int) -> Devices:
    """Returns `Devices` for `count` accelerators of this name."""
    if name != CPU and (chip := _KNOWN[name].chip):
        return Devices("gpu", count, capability=chip.capability)
    return Devices(CPU if name == CPU else "tpu", count)


def peak_of(device_kind: str) -> float | None:
    """Returns the peak TFLOP/s in bf16 of a device that JAX calls by this name, if it is known."""
    words = device_kind.lower().replace("-", " ").split()
    known = (device for name, device in _KNOWN.items() if name.partition("-")[0] in words)
    is_cut_down = "h100" in words and {"pcie", "nvl"}.intersection(words)
    return None if is_cut_down else next((device.bfloat16 for device in known), None)


def chip_of(name: str) -> Chip:
    """Returns a GPU's description for the compiler. Refuses any other device."""
    if name == CPU or (chip := _KNOWN[name].chip) is None:
        gpus = ", ".join(gpu for gpu, device in _KNOWN.items() if device.chip)
        raise InputError(
            f"Only a GPU can be compiled for, and {name} is none. Choose from: {gpus}."
        )
    return chip


def best_speeds(name: str, precision: str) -> Speeds:
    """Returns the rates that a GPU's best kernels are taken to reach."""
    flops, bandwidth = limits(name, precision)[2], 1e12 * chip_of(name).terabytes_a_second
    return Speeds(_MATMUL_SHARE * flops, _BANDWIDTH_SHARE * bandwidth)


def limits(name: str, precision: str) -> tuple[float, float, float]:
    """Returns a device's memory in bytes, the part that a step may fill, and its FLOP/s."""
    if name == CPU:
        memory: float = host_memory()
        return memory, TRAINING_SHARE * memory, matmul_rate(precision)
    device = _KNOWN[name]
    memory = device.gib * 2**30
    return memory, TRAINING_SHARE * memory, getattr(device, precision) * 1e12
