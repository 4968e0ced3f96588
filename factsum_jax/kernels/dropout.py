"""Dropout whose mask is a hash of each element's coordinates.

A hash is a few integer operations that fuse with their neighbours, where `jax.random` spends more
on the bits than attention does on its softmax. It also gives any block of a mask on demand, and
the same mask for a row whichever device or microbatch the row is in.
"""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, UInt32

Seeds = UInt32[Array, "batch"]


def skipped(seed: UInt32[Array, "..."], count: Array | int) -> UInt32[Array, "..."]:
    """The stream `seed` without its first `count` words."""
    return seed + jnp.asarray(count, jnp.uint32) * jnp.uint32(0x9E3779B9)


def fold(seed: UInt32[Array, "..."], index: Array | int) -> UInt32[Array, "..."]:
    """The `index`-th word of the stream `seed`: a Weyl sequence through MurmurHash3's finaliser."""
    word = skipped(seed, index + 1)
    word = (word ^ (word >> 16)) * jnp.uint32(0x85EBCA6B)
    word = (word ^ (word >> 13)) * jnp.uint32(0xC2B2AE35)
    return word ^ (word >> 16)


def keep_scale(seeds: Seeds, rate: float, *coordinates: Array) -> Float[Array, "batch ..."]:
    """0 where an element is dropped and 1 / (1 - rate) elsewhere, with an axis per coordinate."""
    words = seeds
    for indices in coordinates:
        words = fold(words[..., None], indices)
    return jnp.where(words >= jnp.uint32(rate * 2**32), 1 / (1 - rate), 0.0)


def dropout(
    x: Float[Array, "batch ..."], seeds: Seeds | None, rate: float
) -> Float[Array, "batch ..."]:
    if seeds is None or rate == 0:
        return x
    return x * keep_scale(seeds, rate, *(jnp.arange(size) for size in x.shape[1:]))
