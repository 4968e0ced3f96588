"""Runs either side of `benchmarks.matmuls`."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import serve

_ROWS = {"prefill": 896, "decoding": 32}  # One article's tokens, and eight articles' beams.
_INPUTS, _OUTPUTS, _KERNELS = 1024, 4096, 24

_Prepared = Callable[[np.ndarray, np.ndarray], Callable[[], Any]]


def _xla(x: np.ndarray, kernel: np.ndarray) -> Callable[[], Any]:
    import jax

    from factsum_jax.kernels.compiler import cpu_options
    from factsum_jax.kernels.cpu.backends import _times_transposed

    sums = np.int32 if x.dtype == np.int8 else np.float32
    multiply = partial(_times_transposed, partial(jax.numpy.einsum, preferred_element_type=sums))
    program = jax.jit(multiply, compiler_options=cpu_options())
    operands = jax.numpy.array(x), jax.numpy.array(kernel)
    return lambda: program(*operands).block_until_ready()


def _onednn(x: np.ndarray, kernel: np.ndarray) -> Callable[[], Any]:
    import torch

    rows, weights = torch.tensor(x), torch.tensor(kernel)
    if x.dtype == np.int8:
        return partial(torch._int_mm, rows, weights.T)
    return partial(torch.ops.mkldnn._linear_pointwise, rows, weights, None, "none", [], "")


def measure(library: str, precision: str) -> dict[str, Any]:
    """Returns the billions of operations a second for each number of rows."""
    from factsum_jax.kernels.cpu.allocator import keep_freed_memory

    keep_freed_memory()
    prepared: _Prepared = {"xla": _xla, "onednn": _onednn}[library]
    random, rates = np.random.default_rng(0), {}
    kernel = random.integers(-127, 128, (_OUTPUTS, _INPUTS)).astype(precision)
    for name, rows in _ROWS.items():
        x = random.integers(-127, 128, (rows, _INPUTS)).astype(precision)
        calls, seconds = [prepared(x, kernel) for _ in range(_KERNELS)], []
        for call in calls * 3:
            start = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - start)
        rates[name] = 2 * rows * kernel.size / np.median(seconds[_KERNELS:]) / 1e9
    return rates


if __name__ == "__main__":
    serve(measure)
