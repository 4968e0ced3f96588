"""Computes dropout with a mask that is a hash of each element's coordinates.

A hash is a few integer operations that XLA fuses, while `jax.random`'s bits would cost more than
attention's softmax. It also gives any block of a mask on demand, and the same mask for a row
whichever device or microbatch the row is in.
"""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, UInt32

Seeds = UInt32[Array, "batch"]


def skip_ahead(seed: UInt32[Array, "..."], count: Array | int) -> UInt32[Array, "..."]:
    """Returns the seed of the same random stream, without its first `count` words."""
    return seed + jnp.asarray(count, jnp.uint32) * jnp.uint32(0x9E3779B9)


def fold(seed: UInt32[Array, "..."], index: Array | int) -> UInt32[Array, "..."]:
    """Returns word number `index` of a seed's random stream, much as `jax.random.fold_in` would.

    The stream is a Weyl sequence that goes through MurmurHash3's finaliser.
    """
    word = skip_ahead(seed, index + 1)
    word = (word ^ (word >> 16)) * jnp.uint32(0x85EBCA6B)
    word = (word ^ (word >> 13)) * jnp.uint32(0xC2B2AE35)
    return word ^ (word >> 16)


def keep_scale(seeds: Seeds, rate: float, *coordinates: Array) -> Float[Array, "batch ..."]:
    """Returns the mask, with an axis for each coordinate: 0 if dropped, or else 1 / (1 - rate)."""
    words = seeds
    for indices in coordinates:
        words = fold(words[..., None], indices)
    return jnp.where(words >= jnp.uint32(rate * 2**32), 1 / (1 - rate), 0.0)


def dropout(
    x: Float[Array, "batch ..."], seeds: Seeds | None, rate: float
) -> Float[Array, "batch ..."]:
    """Applies dropout to each row of `x` by that row's seed, in f32. No seeds means no dropout."""
    x = x.astype(jnp.float32)
    if seeds is None or rate == 0:
        return x
    return x * keep_scale(seeds, rate, *(jnp.arange(size) for size in x.shape[1:]))
