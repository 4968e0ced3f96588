"""Times each form of attention on a real batch: a layer's three kinds, forward and backward."""

import timeit
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks.accelerator.profiles import traced
from benchmarks.accelerator.rows import HEAD_DIM, arithmetic, masks_of, needed_scores
from benchmarks.harness import serve, show
from factsum_jax.console.errors import first_line
from factsum_jax.kernels.attention import AttentionDropout, KeyValues, SegmentMask, plain_attention
from factsum_jax.kernels.compiler import compiler_options
from factsum_jax.kernels.device import Devices
from factsum_jax.kernels.fused import training_kernels
from factsum_jax.kernels.startup import start_jax


def measure(records: str, rows: int, small: bool, trace: str | None) -> dict[str, Any]:
    start_jax()
    masks = list(masks_of(Path(records), rows).values())
    heads, calls = (1, 1) if small else (16, 20)
    show({"arithmetic over what the examples need": arithmetic(masks)})
    needed = 12 * heads * HEAD_DIM * sum(map(needed_scores, masks))
    forms = {k.name: (k.function, k.dropout) for k in training_kernels(Devices.here())}
    forms["plain"], programs = (plain_attention, "ours"), []
    for rate, (name, (kernel, dropout)) in product((0.0, 0.1), forms.items()):
        if dropout or not rate:
            try:
                program = _program(kernel, rate, dropout == "builtin", masks, heads)
                seconds = min(timeit.repeat(partial(_wait, program, calls), number=1, repeat=3))
            except Exception as error:  # The others are still timed.
                show({f"{name}, dropout {rate}": first_line(error)})
                continue
            ms, teraflops = 1e3 * seconds / calls, needed * calls / seconds / 1e12
            show({f"{name}, dropout {rate}": {"ms": ms, "needed_teraflops": teraflops}})
            programs.append(program)
    with traced(trace):
        for program in programs if trace else ():
            _wait(program, 1)
    return {}


def _program(
    kernel: Callable, rate: float, builtin_dropout: bool, masks: list[SegmentMask], heads: int
) -> Callable[[], Any]:
    """Returns a jitted forward and backward pass over `masks`, in a QKV projection's layout."""

    def layer(segments: list, seeds: Array, inputs: list) -> list:
        results = []
        for mask, ids, (d_output, *rows) in zip(masks, segments, inputs, strict=True):

            def attend(*rows: Array, mask: SegmentMask = mask, ids: tuple = ids) -> Array:
                queries, *kv = (x.swapaxes(1, 2) for x in rows)
                mask = mask._replace(queries=ids[0], keys=ids[1])
                drop = AttentionDropout(seeds, rate, static_seed=0)
                return kernel(queries, KeyValues(*kv), mask, jnp.bfloat16, drop).swapaxes(1, 2)

            output, backward = jax.vjp(attend, *rows)
            results.append((output, backward(d_output)))
        return results

    def normal(segments: Array) -> np.ndarray:
        shape = *segments.shape, heads, HEAD_DIM
        return (0.3 * random.standard_normal(shape, np.float32)).astype(jnp.bfloat16)

    random, seeds = np.random.default_rng(0), np.arange(len(masks[0].queries), dtype=np.uint32)
    inputs = [[normal(x) for x in (m.queries, m.queries, m.keys, m.keys)] for m in masks]
    options = compiler_options(cudnn_dropout=builtin_dropout and rate > 0)
    program = jax.jit(layer, compiler_options=options)
    return partial(program, *jax.device_put(([mask[:2] for mask in masks], seeds, inputs)))


def _wait(program: Callable[[], Any], calls: int) -> None:
    for _ in range(calls - 1):
        program()
    jax.block_until_ready(program())


if __name__ == "__main__":
    serve(measure)
