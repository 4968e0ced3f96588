"""What depends on the hardware: precision, the form of attention, and the compiler's settings."""

import os
import time
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from factsum_jax.allocator import keep_freed_memory
from factsum_jax.models.mode import Mode
from factsum_jax.models.products import raw_product

_CPU_OPTIONS: dict[str, Any] = {
    # The kernel library for products alone: XLA's own reductions are quicker than the library's.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    "xla_cpu_prefer_vector_width": 512,
}


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def training_precision(wanted: str) -> str:
    """By default bf16, except on a CPU that would emulate it, which is slower than f32."""
    if wanted != "auto":
        return wanted
    info = Path("/proc/cpuinfo")
    flags = set(info.read_text().split()) if info.exists() else set()
    return "float32" if on_cpu() and not flags & {"avx512_bf16", "amx_bf16"} else "bfloat16"


def mode_for(precision: str) -> Mode:
    return Mode(jnp.dtype(precision), blockwise=on_cpu())


@cache
def compiler_options() -> dict[str, Any]:
    """Those of the CPU options that this release of XLA knows: they come and go."""
    known = {}
    for name, value in _CPU_OPTIONS.items() if on_cpu() else ():
        with suppress(jax.errors.JaxRuntimeError):
            jax.jit(jnp.negative).lower(0.0).compile({name: value})
            known[name] = value
    return known


@cache
def tune_process() -> None:
    """Settings that hold for the whole process. Call it before anything starts a thread."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        import platformdirs  # A bare accelerator image lacks it.

        cache_folder = platformdirs.user_cache_path("factsum") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(cache_folder))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        # Generation compiles many small programs, which the default would leave out.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
    # Asking JAX for its devices would start its threads.
    if not any(map(find_spec, ("jax_plugins", "libtpu"))):
        keep_freed_memory()


@cache
def product_rate(precision: str, size: int | None = None) -> float:
    """FLOP/s of a large matrix product on one device."""
    size, dtype = size or (1024 if on_cpu() else 8192), jnp.dtype(precision)
    multiply = jax.jit(lambda x: raw_product("ij,jk->ik", x, x, dtype))
    # A GPU runs hotter, and so slower, on numbers that vary.
    x, seconds = jnp.asarray(np.random.default_rng(0).normal(size=(size, size)), dtype), []
    for _ in range(12):
        start = time.perf_counter()
        multiply(x).block_until_ready()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)
