"""Computes attention example by example, for CPUs.

No scores are computed between the examples of a packed row, and none are kept for the gradient.
FlashAttention's small tiles would take nearly twice as long: their matmuls are too brief to share
among cores.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from factsum_jax.kernels.attention import (
    MASKED,
    NO_DROPOUT,
    AttentionDropout,
    Heads,
    KeyValues,
    SegmentMask,
)
from factsum_jax.kernels.cpu.blocks import Block, over_blocks
from factsum_jax.kernels.dropout import Seeds, keep_scale
from factsum_jax.kernels.matmul import cast_einsum
from factsum_jax.kernels.reductions import row_max, row_sum

FEW_QUERIES = 128  # Plain attention is faster for a row of up to this many queries.

_Scores = Float[Array, "heads queries keys"]
# The position bias near the diagonal, from which each block's bias is sliced.
_Band = Float[Array, "heads queries twice_window"] | None


class _BlockOptions(NamedTuple):
    dtype: DTypeLike
    rate: float
    longest: int | None


def blockwise_attention(
    queries: Heads,
    kv: KeyValues,
    mask: SegmentMask,
    dtype: DTypeLike,
    drop: AttentionDropout = NO_DROPOUT,
    bias: _Band = None,
    longest: int | None = None,
) -> Heads:
    """Equals `plain_attention` on all but padding, dropout included."""
    layout = mask.queries, mask.keys, drop.seeds
    return _attend(_BlockOptions(dtype, drop.rate, longest), layout, bias, queries, *kv)


def _masked(scores: _Scores, block: Block, bias: _Band) -> _Scores:
    if bias is not None:
        scores += jax.lax.dynamic_slice(bias, _in_band(block, bias), scores.shape)
    return jnp.where(block.visible, scores, MASKED)


def _in_band(block: Block, bias: Array) -> tuple[Array | int, ...]:
    offset = bias.shape[-1] // 2 + block.keys.start - block.queries.start
    return block.queries.first_head, 0, offset


def _dropped(weights: _Scores, block: Block, seeds: Seeds | None, rate: float) -> _Scores:
    if seeds is None or rate == 0:
        return weights
    heads = block.queries.first_head + jnp.arange(len(weights))
    coordinates = heads, block.queries.positions(), block.keys.positions()
    return weights * keep_scale(seeds[block.queries.row], rate, *coordinates)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attend(options: _BlockOptions, layout: tuple, bias: _Band, *heads: Heads) -> Heads:
    return _forward(options, layout, bias, *heads)[0]


@partial(jax.jit, static_argnums=0)  # Traced once for all layers.
def _forward(
    options: _BlockOptions, layout: tuple, bias: _Band, *heads: Heads
) -> tuple[Heads, tuple]:
    (dtype, rate, longest), (query_segments, key_segments, seeds) = options, layout
    queries, keys, values = (x.astype(dtype) for x in heads)
    dot = partial(cast_einsum, dtype=dtype)

    def visit(block: Block, sums: tuple) -> tuple:
        query = block.queries.of(queries)
        key, value = (block.keys.of(x) for x in (keys, values))
        scores = _masked(dot("hqd,hkd->hqk", query, key), block, bias)
        peak = row_max(scores)
        weights = jnp.exp(scores - peak)
        total = row_sum(weights)
        output = dot("hqk,hkd->hqd", _dropped(weights, block, seeds, rate), value) / total
        parts = (jnp.where(block.is_member, x, 0) for x in (output, peak + jnp.log(total)))
        return tuple(map(block.queries.add, sums, parts))

    zeros = jnp.zeros(queries.shape), jnp.zeros((*queries.shape[:-1], 1))
    output, logsumexps = over_blocks(
        query_segments, key_segments, queries.shape[1], longest, visit, zeros
    )
    return output, (layout, bias, queries, keys, values, output, logsumexps)


@partial(jax.jit, static_argnums=0)
def _backward(
    options: _BlockOptions, saved: tuple, d_output: Heads
) -> tuple[None, _Band, Heads, Heads, Heads]:
    layout, bias, queries, keys, values, output, logsumexps = saved
    (dtype, rate, longest), (query_segments, key_segments, seeds) = options, layout
    dot = partial(cast_einsum, dtype=dtype)
    delta = (d_output * output).sum(-1, keepdims=True)  # This is D in the FlashAttention paper.
    d_output = d_output.astype(dtype)

    def visit(block: Block, sums: tuple) -> tuple:
        d_bias, d_queries, d_keys, d_values = sums
        query, d_out = (block.queries.of(x) for x in (queries, d_output))
        key, value = (block.keys.of(x) for x in (keys, values))
        scores = _masked(dot("hqd,hkd->hqk", query, key), block, bias)
        # Other blocks' queries get weights of 0.
        logsumexp = jnp.where(block.is_member, block.queries.of(logsumexps), -MASKED)
        weights = jnp.exp(scores - logsumexp)
        kept = _dropped(weights, block, seeds, rate)
        d_scores = kept * dot("hqd,hkd->hqk", d_out, value)
        d_scores -= weights * block.queries.of(delta)
        if bias is not None:
            summed = jax.lax.dynamic_slice(d_bias, _in_band(block, bias), scores.shape) + d_scores
            d_bias = jax.lax.dynamic_update_slice(d_bias, summed, _in_band(block, bias))
        # XLA's bf16 kernels cannot contract the first operand's leading axis, so transpose first.
        query_t, d_out_t = jax.lax.optimization_barrier((query.mT, d_out.mT))
        return (
            d_bias,
            block.queries.add(d_queries, dot("hqk,hkd->hqd", d_scores, key)),
            block.keys.add(d_keys, dot("hdq,hqk->hdk", query_t, d_scores), axis=3),
            block.keys.add(d_values, dot("hdq,hqk->hdk", d_out_t, kept), axis=3),
        )

    transposed = jnp.zeros(keys.shape).mT
    zeros = jax.tree.map(jnp.zeros_like, bias), jnp.zeros(queries.shape), transposed, transposed
    sums = over_blocks(query_segments, key_segments, queries.shape[1], longest, visit, zeros)
    d_bias, d_queries, d_keys, d_values = sums
    return None, d_bias, d_queries, d_keys.mT, d_values.mT


_attend.defvjp(_forward, _backward)
