"""What depends on the hardware: precision, the form of attention, and the compiler's settings."""

import time
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from factsum_jax.kernels.allocator import keep_freed_memory
from factsum_jax.kernels.matmul import raw_product
from factsum_jax.kernels.startup import start_backend
from factsum_jax.models.mode import Mode
from factsum_jax.storage.compilation_cache import use_own_cache

_CPU_OPTIONS: dict[str, Any] = {
    # The kernel library for products alone: XLA's own reductions are quicker than the library's.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def training_precision(wanted: str) -> str:
    """By default bf16, except on a CPU that would emulate it, which is slower than f32."""
    if wanted != "auto":
        return wanted
    info = Path("/proc/cpuinfo")
    flags = set(info.read_text("utf-8").split()) if info.exists() else set()
    return "float32" if on_cpu() and not flags & {"avx512_bf16", "amx_bf16"} else "bfloat16"


def mode_for(precision: str) -> Mode:
    return Mode(jnp.dtype(precision), blockwise=on_cpu())


def compiler_options(deterministic: bool = False) -> dict[str, Any]:
    """With `deterministic`, a GPU avoids kernels whose sums depend on timing, as the others do."""
    if deterministic and jax.default_backend() == "gpu":
        return {"xla_gpu_deterministic_ops": True}
    return _cpu_options()


@cache
def _cpu_options() -> dict[str, Any]:
    """Those of the CPU options that this release of XLA knows: they come and go."""
    known = {}
    for name, value in _CPU_OPTIONS.items() if on_cpu() else ():
        with suppress(jax.errors.JaxRuntimeError):
            jax.jit(jnp.negative).lower(0.0).compile({name: value})
            known[name] = value
    return known


def start_jax() -> None:
    """Comes before a command's first use of a device, and after it has joined any other hosts."""
    tune_process()
    start_backend()


@cache
def tune_process() -> None:
    """Settings that hold for the whole process. Call it before anything starts a thread."""
    use_own_cache()
    # Asking JAX for its devices would start its threads.
    if not any(map(find_spec, ("jax_plugins", "libtpu"))):
        keep_freed_memory()


def matmul_rate(precision: str, size: int | None = None) -> float:
    """FLOP/s of a large matrix product on one device."""
    return _measured_rate(jnp.dtype(precision), size or (1024 if on_cpu() else 8192))


@cache
def _measured_rate(dtype: np.dtype, size: int) -> float:
    multiply = jax.jit(lambda x: raw_product("ij,jk->ik", x, x, dtype))
    # A GPU runs hotter, and so slower, on numbers that vary.
    x, seconds = jnp.asarray(np.random.default_rng(0).normal(size=(size, size)), dtype), []
    for _ in range(12):
        start = time.perf_counter()
        multiply(x).block_until_ready()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)
