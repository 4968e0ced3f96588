"""Multiplies a few rows by a KV cache on a CPU, in one pass over the cache and on every core.

XLA's own matmul first copies the cache into blocks, which pays only for many rows. In some releases
it also leaves a batch of small matmuls to one core.
"""

import math

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from factsum_jax.kernels.matmul import unfused

_MOST_TERMS = 32  # A longer sum in one loop runs out of registers.


def streaming_matmul(
    x: Float[Array, "batch heads rows inner"], cached: Float[Array, "batch heads inner columns"]
) -> Float[Array, "batch heads rows columns"]:
    """Computes `x @ cached` as sums of scaled rows of `cached`, group by group."""
    inner = x.shape[-1]
    terms = math.gcd(inner, _MOST_TERMS if inner > 64 else _MOST_TERMS // 2)
    by_group = x.reshape(*x.shape[:3], -1, terms).swapaxes(2, 3)
    return unfused(_group_sums, by_group, cached).sum(2)


def _group_sums(
    x: Float[Array, "batch heads groups rows terms"],
    cached: Float[Array, "batch heads inner columns"],
) -> Float[Array, "batch heads groups rows columns"]:
    """Writes each group's sum out term by term, so that XLA vectorises along the columns."""
    terms = x.shape[-1]
    cached = cached.reshape(*x.shape[:3], terms, -1)
    pairs = zip(jnp.split(x, terms, -1), jnp.split(cached, terms, -2), strict=True)
    sums = [scale * row for scale, row in pairs]
    while len(sums) > 1:  # Summing as a tree lets the additions run in parallel.
        sums = list(map(jnp.add, sums[::2], sums[1::2]))
    return sums[0]
