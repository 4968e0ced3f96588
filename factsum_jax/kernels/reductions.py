"""Reduces along the last axis, in the form that is quickest on this device."""

import math
from functools import reduce

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from factsum_jax.kernels.device import on_cpu

# The largest block size in `_in_best_blocks`. `top_k` sorts the blocks' maxima and then the best
# blocks' values, and this size keeps both sorts short for a row as long as a vocabulary.
_NEIGHBOURS = 128


def row_max(x: Float[Array, "*rows columns"]) -> Float[Array, "*rows 1"]:
    """Returns each row's maximum with no gradient, since it only keeps an exponential in range."""
    return reduce(jnp.maximum, _slices(jax.lax.stop_gradient(x))).max(-1, keepdims=True)


def row_sum(x: Float[Array, "*rows columns"]) -> Float[Array, "*rows 1"]:
    return reduce(jnp.add, _slices(x)).sum(-1, keepdims=True)


def log_softmax(x: Float[Array, "*rows columns"]) -> Float[Array, "*rows columns"]:
    shifted = x - row_max(x)
    return shifted - jnp.log(row_sum(jnp.exp(shifted)))


def top_k(x: Float[Array, "rows columns"], k: int) -> tuple[Array, Array]:
    """Returns what `jax.lax.top_k` does, but sorts far fewer values.

    With a row cut into groups, its best `k` values lie in the `k` groups with the best maxima.
    """
    if (places := (_in_best_strides if on_cpu() else _in_best_blocks)(x, k)) is None:
        return jax.lax.top_k(x, k)
    values, chosen = jax.lax.top_k(jnp.take_along_axis(x, places, -1), k)
    return values, jnp.take_along_axis(places, chosen, -1)


def _in_best_strides(x: Array, k: int) -> Array | None:
    """Does what `_in_best_blocks` does, for strided groups: i, i + width, i + 2 * width..."""
    slices = _slices(x)
    if (width := slices[0].shape[-1]) < k:
        return None
    _, offsets = jax.lax.top_k(reduce(jnp.maximum, slices), k)
    return jnp.sort((offsets[..., None] + width * jnp.arange(len(slices))).reshape(len(x), -1))


def _in_best_blocks(x: Array, k: int) -> Array | None:
    """Cuts each row into blocks, and picks the `k` blocks with the largest maxima.

    Returns their column indices in ascending order, or None if there are fewer than `k` blocks.
    """
    size = math.gcd(x.shape[-1], _NEIGHBOURS)
    if x.shape[-1] // size < k:
        return None
    _, blocks = jax.lax.top_k(x.reshape(len(x), -1, size).max(-1), k)
    return (size * jnp.sort(blocks)[..., None] + jnp.arange(size)).reshape(len(x), -1)


def _slices(x: Array) -> list[Array]:
    """Cuts the last axis into equal slices on a CPU, for the caller to combine elementwise.

    On a CPU, XLA vectorises an elementwise op but not a reduction. Other devices get one slice.
    """
    columns = x.shape[-1]
    if not on_cpu() or columns < 128:
        return [x]
    # Prefer slices 32 wide: XLA fuses a reduction of up to 32 into the loop that combines them.
    fits = columns <= 32 * 32 and columns % 32 == 0
    return jnp.split(x, columns // 32 if fits else math.gcd(columns, 16), axis=-1)
