"""Attention block by block, for CPUs: the FlashAttention recurrence in plain JAX.

A block of scores stays in the cache, and blocks in which no query and key share a segment are
never computed, so a long packed row costs little more than its examples would alone.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float, Int

from factsum_jax.models.dropout import Seeds, keep_scale
from factsum_jax.models.mode import Mode
from factsum_jax.models.products import narrow, raw_product
from factsum_jax.models.reductions import row_max, row_sum

BLOCK = 128
MASKED = -1e30  # Finite, so that a query which sees nothing gives no NaN.

_Blocks = Float[Array, "blocks batch heads block head_dim"]
_Tile = Float[Array, "batch heads block block"]
# A tile for each distance between a query's block and a key's, from the furthest back.
_Bias = Float[Array, "offsets heads block block"] | None


class _Layout(NamedTuple):
    query_segments: Int[Array, "blocks batch block"]
    key_segments: Int[Array, "blocks batch block"]
    seeds: Seeds | None

    def key_range(self, i: Array) -> tuple[Array, Array]:
        """The key blocks that query block `i` needs in any row, as a start and a stop."""
        segments = self.query_segments[i]
        low = jnp.where(segments > 0, segments, jnp.iinfo(segments.dtype).max).min(-1)[:, None]
        high = segments.max(-1)[:, None]
        needed = ((self.key_segments >= low) & (self.key_segments <= high)).any((1, 2))
        start = needed.argmax()
        return start, jnp.where(needed.any(), len(needed) - needed[::-1].argmax(), start)

    def offset(self, i: Array, j: Array) -> Array:
        return j - i + len(self.query_segments) - 1

    def masked(self, scores: _Tile, bias: _Bias, i: Array, j: Array) -> _Tile:
        visible = self.query_segments[i][:, None, :, None] == self.key_segments[j][:, None, None, :]
        biased = scores if bias is None else scores + bias[self.offset(i, j)]
        return jnp.where(visible, biased, MASKED)

    def drop(self, tile: _Tile, i: Array, j: Array, rate: float) -> _Tile:
        if self.seeds is None or rate == 0:
            return tile
        heads, within = jnp.arange(tile.shape[1]), jnp.arange(BLOCK)
        return tile * keep_scale(self.seeds, rate, heads, i * BLOCK + within, j * BLOCK + within)


def attend_blockwise(
    queries: Float[Array, "batch heads queries head_dim"],
    keys: Float[Array, "batch heads keys head_dim"],
    values: Float[Array, "batch heads keys head_dim"],
    query_segments: Int[Array, "batch queries"],
    key_segments: Int[Array, "batch keys"],
    mode: Mode,
    bias: _Bias = None,
) -> Float[Array, "batch heads queries head_dim"]:
    """Equals `attention.attend` on all but padding, dropout included."""
    layout = _Layout(_cut(query_segments, 1), _cut(key_segments, 1), mode.seeds)
    blocks = (_cut(x, 2) for x in (queries, keys, values))
    mixed = _attend(mode.dtype, mode.attention_dropout, layout, bias, *blocks)
    batch, heads, length, head_dim = queries.shape
    return jnp.moveaxis(mixed, 0, 2).reshape(batch, heads, -1, head_dim)[:, :, :length]


def _cut(x: Array, axis: int) -> Array:
    """Into blocks along a new first axis. The last is filled up with zeros, which mean padding."""
    x = jnp.pad(x, [(0, -size % BLOCK * (i == axis)) for i, size in enumerate(x.shape)])
    return jnp.moveaxis(x.reshape(*x.shape[:axis], -1, BLOCK, *x.shape[axis + 1 :]), axis, 0)


def _stored(x: Array, dtype: DTypeLike) -> Array:
    """As integers, or XLA would widen bf16 for the loop and narrow each block again."""
    x = narrow(x, dtype)
    return x.view(f"uint{8 * x.dtype.itemsize}")


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _attend(
    dtype: DTypeLike, rate: float, layout: _Layout, bias: _Bias, *blocks: _Blocks
) -> _Blocks:
    return _forward(dtype, rate, layout, bias, *blocks)[0]


def _forward(
    dtype: DTypeLike, rate: float, layout: _Layout, bias: _Bias, *blocks: _Blocks
) -> tuple[_Blocks, tuple]:
    queries, keys, values = (_stored(x, dtype) for x in blocks)

    def query_block(i: Array) -> tuple[Array, Array]:
        query = queries[i].view(dtype)

        def key_block(j: Array, running: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            peak, total, mixed = running
            scores = raw_product("bhqd,bhkd->bhqk", query, keys[j].view(dtype), dtype)
            scores = layout.masked(scores, bias, i, j)
            new_peak = jnp.maximum(peak, row_max(scores))
            weights, decay = jnp.exp(scores - new_peak), jnp.exp(peak - new_peak)
            kept = layout.drop(weights, i, j, rate)
            return (
                new_peak,
                total * decay + row_sum(weights),
                mixed * decay + raw_product("bhqk,bhkd->bhqd", kept, values[j].view(dtype), dtype),
            )

        column = jnp.ones((*query.shape[:-1], 1))
        start = (MASKED * column, column, jnp.zeros(query.shape))
        peak, total, mixed = jax.lax.fori_loop(*layout.key_range(i), key_block, start)
        return mixed / total, peak + jnp.log(total)

    mixed, log_totals = jax.lax.map(query_block, jnp.arange(len(queries)))
    return mixed, (layout, bias, queries, keys, values, mixed, log_totals)


def _backward(
    dtype: DTypeLike, rate: float, saved: tuple, d_mixed: _Blocks
) -> tuple[None, _Bias, _Blocks, _Blocks, _Blocks]:
    layout, bias, queries, keys, values, mixed, log_totals = saved
    product = partial(raw_product, dtype=dtype)

    def query_block(d_shared: tuple, i: Array) -> tuple[tuple, Array]:
        query, d_out, log_total = queries[i].view(dtype), d_mixed[i], log_totals[i]
        expected = (d_out * mixed[i]).sum(-1, keepdims=True)
        # Transposed once for all key blocks. Left to each product, it would rule out bf16 kernels.
        query_t, d_out_t = (narrow(x, dtype).swapaxes(-1, -2) for x in (query, d_out))

        def key_block(j: Array, sums: tuple) -> tuple:
            d_query, (d_keys, d_values, d_bias) = sums
            scores = product("bhqd,bhkd->bhqk", query, keys[j].view(dtype))
            weights = jnp.exp(layout.masked(scores, bias, i, j) - log_total)
            kept = layout.drop(weights, i, j, rate)
            d_scores = (
                kept * product("bhqd,bhkd->bhqk", d_out, values[j].view(dtype)) - weights * expected
            )
            return d_query + product("bhqk,bhkd->bhqd", d_scores, keys[j].view(dtype)), (
                d_keys.at[j].add(product("bhdq,bhqk->bhdk", query_t, d_scores)),
                d_values.at[j].add(product("bhdq,bhqk->bhdk", d_out_t, kept)),
                None if bias is None else d_bias.at[layout.offset(i, j)].add(d_scores.sum(0)),
            )

        (first, stop), start = layout.key_range(i), (jnp.zeros(query.shape), d_shared)
        d_query, d_shared = jax.lax.fori_loop(first, stop, key_block, start)
        return d_shared, d_query

    zeros = jnp.zeros(keys.shape).swapaxes(-1, -2)
    (d_keys, d_values, d_bias), d_queries = jax.lax.scan(
        query_block, (zeros, zeros, jax.tree.map(jnp.zeros_like, bias)), jnp.arange(len(queries))
    )
    return None, d_bias, d_queries, d_keys.swapaxes(-1, -2), d_values.swapaxes(-1, -2)


_attend.defvjp(_forward, _backward)
