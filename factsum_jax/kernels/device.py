"""Says which precision and batch sizes suit a device, and measures how fast it multiplies."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import loky
import numpy as np

from factsum_jax.kernels.cpu.allocator import release_freed_memory
from factsum_jax.kernels.cpu.machine import has_bf16, host_memory
from factsum_jax.kernels.matmul import cast_einsum

# Training may fill this share of a device's memory. On a GPU, NCCL and the driver need the rest.
TRAINING_SHARE = 0.9
_MOST_WORKERS = 16  # Each needs the GIL to dispatch its layers, so many more would queue for it.


class Tuning(NamedTuple):
    """Holds the defaults that depend on the kind of device. These values are an accelerator's."""

    microbatch_tokens: int = 8192  # Source positions per device in a default update.
    source_row: int = 1024  # Longer rows pack better, but a kernel may attend across a whole row.
    log_every: int = 10
    checkpoint_every: int = 1000
    queues_steps: bool = True  # Asynchronous dispatch. On a CPU, each queued step takes memory.
    decoding_precision: str = "bfloat16"
    decodes_in_a_loop: bool = True  # One compiled loop. Calls from Python would leave a GPU idle.


ACCELERATOR_TUNING = Tuning()
CPU_TUNING = Tuning(
    microbatch_tokens=2048,
    source_row=2048,
    log_every=1,
    checkpoint_every=100,
    queues_steps=False,
    decoding_precision="float32",
    decodes_in_a_loop=False,
)


class Devices(NamedTuple):
    """Describes the devices that a run is set up for, which this machine need not have."""

    platform: str  # As JAX calls it: "cpu", "gpu" or "tpu".
    number: int = 1
    memory: int | None = None  # The bytes that a step may fill on one device, if known.
    capability: tuple[int, ...] = ()  # An NVIDIA GPU's compute capability, such as (9, 0).

    @classmethod
    def here(cls) -> "Devices":
        """Returns JAX's devices, or inside `standing_in`, the ones that it was given."""
        absent = _absent.get()
        return absent or cls(jax.default_backend(), jax.device_count(), None, _capability())

    @property
    def tuning(self) -> Tuning:
        return CPU_TUNING if self.platform == "cpu" else ACCELERATOR_TUNING

    @property
    def batch_tokens(self) -> int:
        """Returns the default source positions per update. CPU devices count as one."""
        return self.tuning.microbatch_tokens * (1 if self.platform == "cpu" else self.number)


_absent: ContextVar[Devices | None] = ContextVar("absent", default=None)


def _capability() -> tuple[int, ...]:
    version = getattr(jax.local_devices()[0], "compute_capability", "")  # AMD's is not a number.
    return tuple(int(part) for part in version.split(".") if part.isdecimal())


@contextmanager
def standing_in(devices: Devices) -> Iterator[None]:
    """Makes `Devices.here()` return `devices` inside the block, to plan for other hardware."""
    before = _absent.set(devices)
    try:
        yield
    finally:
        _absent.reset(before)


def are_absent() -> bool:
    """Says whether programs are being compiled for devices that are not here."""
    return _absent.get() is not None


def device_memory() -> int | None:
    """Returns the bytes that JAX may use on one of this host's devices. A CPU does not say."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def host_device() -> jax.Device:
    """Returns this host's CPU, or else its first device if JAX_PLATFORMS leaves the CPU out."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return jax.local_devices()[0]


def on_cpu() -> bool:
    return Devices.here().platform == "cpu"


def release_device_memory() -> None:
    """Gives the memory of deleted arrays back to the system. An accelerator's stays in its pool."""
    if on_cpu():
        release_freed_memory()


def training_precision(wanted: str, platform: str) -> str:
    """Resolves "auto" to bf16, except on a CPU that would emulate it, which is slower than f32."""
    if wanted != "auto":
        return wanted
    is_emulated = platform == "cpu" and not has_bf16()
    return "float32" if is_emulated else "bfloat16"


def decoding_rows(beams: int, longest_source: int, row_bytes: int | None = None) -> int:
    """Returns how many articles a worker decodes at once. A CPU nears full speed at 32 beams.

    Past 4,096 source tokens the batch shrinks, so that the KV cache grows no further. It is made 2
    or 4 times larger if its rows, at `row_bytes` each, fit in 25% of an accelerator's memory.
    """
    usual = min(max(32 // beams, 4), 16) if on_cpu() else 32
    rows = max(usual * 4096 // max(longest_source, 4096), 1)
    room = (device_memory() or 0) // 4 // row_bytes if row_bytes else 0
    return next((n for n in (4 * rows, 2 * rows) if n <= room), rows)


def workers_per_device(batch_bytes: int) -> int:
    """Returns how many batches of this size a device decodes at once.

    One batch keeps an accelerator busy. On a CPU, a step's operations are too brief to share among
    many cores, so each pair of cores gets a batch, within a third of the memory that weights
    and any training state leave. Two cores get two, so that neither waits for Python.
    """
    if not on_cpu():
        return 1
    by_cores = max(loky.cpu_count() // 2, min(loky.cpu_count(), 2))
    spare = host_memory() - sum(array.nbytes for array in jax.live_arrays())
    return max(min(by_cores, spare // 3 // batch_bytes, _MOST_WORKERS), 1)


def matmul_rate(precision: str, size: int | None = None) -> float:
    """Measures the FLOP/s of a large matmul on one device."""
    return _measured_rate(jnp.dtype(precision), size or (1024 if on_cpu() else 8192))


@cache
def _measured_rate(dtype: np.dtype, size: int) -> float:
    multiply = jax.jit(lambda x: cast_einsum("ij,jk->ik", x, x, dtype))
    # Constant inputs would overstate the rate: a GPU draws more power on real data, and throttles.
    x, seconds = jnp.asarray(np.random.default_rng(0).normal(size=(size, size)), dtype), []
    for _ in range(12):
        start = time.perf_counter()
        multiply(x).block_until_ready()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)
