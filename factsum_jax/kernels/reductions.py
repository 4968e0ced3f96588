"""Reductions along the last axis, in a form that a CPU vectorises."""

import math
from functools import reduce

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float


def row_max(x: Float[Array, "*rows columns"]) -> Float[Array, "*rows 1"]:
    """With no gradient: it only keeps an exponential in range."""
    return reduce(jnp.maximum, _slices(jax.lax.stop_gradient(x))).max(-1, keepdims=True)


def row_sum(x: Float[Array, "*rows columns"]) -> Float[Array, "*rows 1"]:
    return reduce(jnp.add, _slices(x)).sum(-1, keepdims=True)


def log_softmax(x: Float[Array, "*rows columns"]) -> Float[Array, "*rows columns"]:
    shifted = x - row_max(x)
    return shifted - jnp.log(row_sum(jnp.exp(shifted)))


def top_k(x: Float[Array, "rows columns"], k: int) -> tuple[Array, Array]:
    """As `jax.lax.top_k`. The best `k` must lie in the `k` best columns of the stacked slices."""
    slices = _slices(x)
    if (width := slices[0].shape[-1]) < k:
        return jax.lax.top_k(x, k)
    _, columns = jax.lax.top_k(reduce(jnp.maximum, slices), k)
    places = jnp.sort((columns[..., None] + width * jnp.arange(len(slices))).reshape(len(x), -1))
    values, chosen = jax.lax.top_k(jnp.take_along_axis(x, places, -1), k)
    return values, jnp.take_along_axis(places, chosen, -1)


def _slices(x: Array) -> list[Array]:
    """XLA reduces a row one element at a time, but combines slices a vector at a time."""
    columns = x.shape[-1]
    most = 16 if columns >= 256 else 8 if columns >= 128 else 1  # A vector has 16 numbers.
    return jnp.split(x, math.gcd(columns, most) if jax.default_backend() == "cpu" else 1, axis=-1)
