"""Rounds weights, activations and the KV cache to int8, for `Int8Backend` to multiply.

Each row of a weight, and each position of an activation, is scaled so that its largest entry is 127
and is then rounded. Activations are scaled as they come, so no calibration data is needed.
Both operands of a matmul over channels first go through `rotate`, which keeps their product.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int, Int8

from factsum_jax.kernels.reductions import row_max

SMALLEST_SCALE = 1e-30  # A row of zeros gets this one, so that a scale can be divided by.
_ROTATED_TOGETHER = 16  # More channels would cost more time, and gain little accuracy.


class Quantised(NamedTuple):
    """Stands for `values * scales`."""

    values: Int8[Array, "*rows columns"]
    scales: Float[Array, "*rows 1"]


def quantise(x: Float[Array, "*rows columns"]) -> Quantised:
    scales = jnp.maximum(row_max(jnp.abs(x)) / 127, SMALLEST_SCALE)
    return Quantised(jnp.round(x * (1 / scales)).astype(jnp.int8), scales)


def rotate(x: Float[Array, "*rows channels"]) -> Float[Array, "*rows channels"]:
    """Multiplies each group of channels by a Hadamard matrix, as in Ashkboos et al. 2024 (QuaRot).

    A few of a Transformer's channels are far larger than the others, and would set a scale that
    rounds those away. The rotation spreads them out. It keeps dot products, and is its own inverse.
    """
    size = math.gcd(x.shape[-1], _ROTATED_TOGETHER)
    # Entry (i, j) is -1 if the binary forms of i and j share an odd number of ones.
    hadamard = (-1.0) ** np.bitwise_count(np.arange(size)[:, None] & np.arange(size))
    return (x.reshape(-1, size) @ (hadamard / size**0.5).astype(x.dtype)).reshape(x.shape)


def rows_of(table: Any, ids: Int[Array, "..."]) -> Float[Array, "... columns"]:
    """Looks up rows in f32. A quantised table has been rotated, so that is undone."""
    rows = jax.tree.map(lambda x: jnp.take(x, ids, axis=0, mode="clip").astype(jnp.float32), table)
    return rotate(rows.values * rows.scales) if isinstance(rows, Quantised) else rows
