"""Tries a fused attention kernel against the plain form, on the device that is to run it."""

from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from factsum_jax.console.errors import first_line
from factsum_jax.kernels.attention import (
    AttentionDropout,
    BiasLine,
    KeyValues,
    SegmentMask,
    read_line,
)
from factsum_jax.kernels.backend import Backend
from factsum_jax.kernels.compiler import compiler_options

_MOST_ERROR = 0.03  # This is a share of a result's norm. Rounding to bf16 gives a tenth of it.
_SOURCES: Any = np.array(
    [np.repeat([1, 2, 0], [150, 90, 16]), np.repeat([1, 0], [200, 56])], np.int32
)
_TARGETS: Any = np.array([np.repeat([1, 2, 0], [20, 30, 6]), np.repeat([1, 0], [40, 16])], np.int32)


@cache
def fault_of(
    backend: Backend, head_dim: int, rate: float, has_bias: bool, deterministic: bool
) -> str | None:
    """Compares values and gradients in a model's three kinds of attention. Returns any fault."""
    for mask, is_biased in (
        (SegmentMask(_SOURCES, _SOURCES), has_bias),
        (SegmentMask(_TARGETS, _TARGETS, causal=True), has_bias),
        (SegmentMask(_TARGETS, _SOURCES), False),
    ):
        results = partial(_results, mask, head_dim, rate, is_biased, deterministic)
        expected = results(Backend())
        try:
            found = results(backend)
        except Exception as error:  # Kernel compilers raise all kinds, on a device that is too old.
            return f"does not run here: {first_line(error)}"
        pairs = zip(found, expected, strict=True)
        if not all(np.linalg.norm(a - b) < _MOST_ERROR * np.linalg.norm(b) for a, b in pairs):
            return "disagrees with it on this device"
    return None


def _results(
    mask: SegmentMask,
    head_dim: int,
    rate: float,
    has_bias: bool,
    deterministic: bool,
    backend: Backend,
) -> list[np.ndarray]:
    """Returns the output on all but padding, and every gradient, for fixed random inputs."""
    random, (queries, keys) = np.random.RandomState(0), (x.shape[1] for x in mask[:2])
    shapes = [(2, 2, length, head_dim) for length in (queries, queries, keys, keys)]
    d_output, *heads = (0.5 * random.randn(*shape).astype(np.float32) for shape in shapes)
    line = random.randn(2, 2 * queries - 1).astype(np.float32) if has_bias else None

    def both(segments: tuple[Array, Array], d_output: Array, *inputs: object) -> list[Array]:
        own = SegmentMask(*segments, mask.causal)
        drop = AttentionDropout(jnp.array([1, 2], jnp.uint32), rate)

        def attend(heads: list[Array], line: BiasLine) -> Array:
            bias = None if line is None else backend.position_bias(partial(read_line, line), own)
            output = backend.attention(heads[0], KeyValues(*heads[1:]), own, drop, bias)
            return output * (own.queries > 0)[:, None, :, None]

        output, backward = jax.vjp(attend, *inputs)
        return jax.tree.leaves((output, backward(d_output)))

    program = jax.jit(both, compiler_options=compiler_options(deterministic))
    return jax.device_get(program(mask[:2], d_output, heads, line))
