"""Attention example by example, for CPUs.

No scores are computed between the examples of a packed row, and none are kept for the gradient.
FlashAttention's small tiles would take nearly twice as long: their products are too brief to share
among cores.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from factsum_jax.kernels.cpu_blocks import Block, Segments, over_blocks
from factsum_jax.kernels.dropout import Seeds, keep_scale
from factsum_jax.kernels.matmul import narrow, raw_product
from factsum_jax.kernels.reductions import row_max, row_sum
from factsum_jax.models.mode import Mode

BLOCK = 128  # So few queries are better off all at once.
MASKED = -1e30  # Finite, so that a query which sees nothing gives no NaN.

_Heads = Float[Array, "batch heads length head_dim"]
_Scores = Float[Array, "heads queries keys"]
# For the largest block's queries, and for keys from a window before the first of them.
_Band = Float[Array, "heads queries twice_window"] | None


class _Constants(NamedTuple):
    dtype: DTypeLike
    rate: float
    longest: int | None


def attend_blockwise(
    queries: Float[Array, "batch heads queries head_dim"],
    keys: Float[Array, "batch heads keys head_dim"],
    values: Float[Array, "batch heads keys head_dim"],
    query_segments: Segments,
    key_segments: Segments,
    mode: Mode,
    bias: _Band = None,
) -> Float[Array, "batch heads queries head_dim"]:
    """Equals `attention.attend` on all but padding, dropout included."""
    constants = _Constants(mode.dtype, mode.attention_dropout, mode.longest_source)
    layout = query_segments, key_segments, mode.seeds
    return _attend(constants, layout, bias, queries, keys, values)


def _stored(x: Array, dtype: DTypeLike) -> Array:
    """As integers, or XLA would widen bf16 for the loop and narrow each block again."""
    return x if dtype == jnp.float32 else narrow(x, dtype).view(jnp.uint16)


def _masked(scores: _Scores, block: Block, bias: _Band) -> _Scores:
    if bias is not None:
        scores += jax.lax.dynamic_slice(bias, _in_band(block, bias), scores.shape)
    return jnp.where(block.visible, scores, MASKED)


def _in_band(block: Block, bias: Array) -> tuple[int, int, Array]:
    return 0, 0, bias.shape[-1] // 2 + block.keys.start - block.queries.start


def _dropped(weights: _Scores, block: Block, seeds: Seeds | None, rate: float) -> _Scores:
    if seeds is None or rate == 0:
        return weights
    coordinates = jnp.arange(len(weights)), block.queries.positions(), block.keys.positions()
    return weights * keep_scale(seeds[block.queries.row], rate, *coordinates)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attend(constants: _Constants, layout: tuple, bias: _Band, *heads: _Heads) -> _Heads:
    return _forward(constants, layout, bias, *heads)[0]


@partial(jax.jit, static_argnums=0)  # Traced once for all layers.
def _forward(
    constants: _Constants, layout: tuple, bias: _Band, *heads: _Heads
) -> tuple[_Heads, tuple]:
    (dtype, rate, longest), (query_segments, key_segments, seeds) = constants, layout
    queries, keys, values = (_stored(x, dtype) for x in heads)
    product = partial(raw_product, dtype=dtype)

    def visit(block: Block, sums: tuple) -> tuple:
        query = block.queries.of(queries).view(dtype)
        key, value = (block.keys.of(x).view(dtype) for x in (keys, values))
        scores = _masked(product("hqd,hkd->hqk", query, key), block, bias)
        peak = row_max(scores)
        weights = jnp.exp(scores - peak)
        total = row_sum(weights)
        mixed = product("hqk,hkd->hqd", _dropped(weights, block, seeds, rate), value) / total
        parts = (jnp.where(block.own, x, 0) for x in (mixed, peak + jnp.log(total)))
        return tuple(map(block.queries.add, sums, parts))

    zeros = jnp.zeros(queries.shape), jnp.zeros((*queries.shape[:-1], 1))
    mixed, log_totals = over_blocks(query_segments, key_segments, longest, visit, zeros)
    return mixed, (layout, bias, queries, keys, values, mixed, log_totals)


@partial(jax.jit, static_argnums=0)
def _backward(
    constants: _Constants, saved: tuple, d_mixed: _Heads
) -> tuple[None, _Band, _Heads, _Heads, _Heads]:
    layout, bias, queries, keys, values, mixed, log_totals = saved
    (dtype, rate, longest), (query_segments, key_segments, seeds) = constants, layout
    product = partial(raw_product, dtype=dtype)
    expected, d_mixed = (d_mixed * mixed).sum(-1, keepdims=True), _stored(d_mixed, dtype)

    def visit(block: Block, sums: tuple) -> tuple:
        d_bias, d_queries, d_keys, d_values = sums
        query, d_out = (block.queries.of(x).view(dtype) for x in (queries, d_mixed))
        key, value = (block.keys.of(x).view(dtype) for x in (keys, values))
        scores = _masked(product("hqd,hkd->hqk", query, key), block, bias)
        # Other blocks' queries get weights of 0.
        log_total = jnp.where(block.own, block.queries.of(log_totals), -MASKED)
        weights = jnp.exp(scores - log_total)
        kept = _dropped(weights, block, seeds, rate)
        d_scores = kept * product("hqd,hkd->hqk", d_out, value)
        d_scores -= weights * block.queries.of(expected)
        if bias is not None:
            summed = jax.lax.dynamic_slice(d_bias, _in_band(block, bias), scores.shape) + d_scores
            d_bias = jax.lax.dynamic_update_slice(d_bias, summed, _in_band(block, bias))
        # A product that sums over its first operand's rows would rule out the bf16 kernels.
        query_t, d_out_t = jax.lax.optimization_barrier((query.mT, d_out.mT))
        return (
            d_bias,
            block.queries.add(d_queries, product("hqk,hkd->hqd", d_scores, key)),
            block.keys.add(d_keys, product("hdq,hqk->hdk", query_t, d_scores), axis=3),
            block.keys.add(d_values, product("hdq,hqk->hdk", d_out_t, kept), axis=3),
        )

    turned = jnp.zeros(keys.shape).mT
    zeros = jax.tree.map(jnp.zeros_like, bias), jnp.zeros(queries.shape), turned, turned
    sums = over_blocks(query_segments, key_segments, longest, visit, zeros)
    d_bias, d_queries, d_keys, d_values = sums
    return None, d_bias, d_queries, d_keys.mT, d_values.mT


_attend.defvjp(_forward, _backward)
