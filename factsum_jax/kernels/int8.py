"""Rounds weights, activations and the KV cache to int8, for `Int8Backend` to multiply.

Each row of a weight, and each position of an activation, is scaled so that its largest entry is 127
and is then rounded. Activations are scaled as they come, so no calibration data is needed.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int, Int8

from factsum_jax.kernels.reductions import row_max


class Quantised(NamedTuple):
    """Stands for `values * scales`."""

    values: Int8[Array, "*rows columns"]
    scales: Float[Array, "*rows 1"]


def quantise(x: Float[Array, "*rows columns"]) -> Quantised:
    scales = jnp.maximum(row_max(jnp.abs(x)), 1e-30) / 127
    return Quantised(jnp.round(x * (1 / scales)).astype(jnp.int8), scales)


def rows_of(table: Any, ids: Int[Array, "..."]) -> Float[Array, "... columns"]:
    """Looks up rows in f32, whether or not the table is quantised."""
    rows = jax.tree.map(lambda x: jnp.take(x, ids, axis=0, mode="clip").astype(jnp.float32), table)
    return rows.values * rows.scales if isinstance(rows, Quantised) else rows
