"""Implements FlashAttention 2 (Dao 2023) for packed rows, as Pallas kernels for NVIDIA's GPUs.

cuDNN's kernel, as JAX offers it, has neither segment ids nor dropout. These skip the tiles that
hold no query and key of one example, and drop the very weights that the plain form would.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental import pallas as pl
from jax.typing import DTypeLike
from jaxtyping import Float, Int

from factsum_jax.kernels.attention import (
    MASKED,
    NO_DROPOUT,
    AttentionDropout,
    Bias,
    Heads,
    KeyValues,
    SegmentMask,
    Segments,
    pad_to_multiple,
    segment_bounds,
)
from factsum_jax.kernels.dropout import fold, keep_scale

_TILE = 64

_Rows = Float[Array, "batch length heads head_dim"]
_Tile = Float[Array, "tile tile"]


class _KernelOptions(NamedTuple):
    rate: float
    interpret: bool


class _Layout(NamedTuple):
    """Holds arrays outside a kernel. Inside one, it holds references to one row of each."""

    query_segments: Any
    key_segments: Any
    seed: Any


def gpu_attention(
    queries: Heads,
    kv: KeyValues,
    mask: SegmentMask,
    dtype: DTypeLike,
    drop: AttentionDropout = NO_DROPOUT,
    bias: Bias = None,
    interpret: bool = False,
) -> Heads:
    """Equals `plain_attention` on all but padding, dropout included. It takes no bias."""
    if bias is not None:
        raise ValueError("The Pallas attention kernel takes no bias.")
    seeds = jnp.zeros(len(queries), jnp.uint32) if drop.seeds is None else drop.seeds
    options = _KernelOptions(0.0 if drop.seeds is None else drop.rate, interpret)
    query_segments, key_segments = (pad_to_multiple(x, 1, _TILE) for x in (mask.queries, mask.keys))
    layout = _Layout(query_segments, key_segments, seeds[:, None])
    # The swaps undo those that made the heads, so neither is ever carried out.
    rows = (pad_to_multiple(x.swapaxes(1, 2).astype(dtype), 1, _TILE) for x in (queries, *kv))
    output = _attend(options, layout, *rows)
    return output[:, : queries.shape[2]].swapaxes(1, 2).astype(jnp.float32)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attend(options: _KernelOptions, layout: _Layout, *rows: _Rows) -> _Rows:
    return _forward(options, layout, *rows)[0]


def _forward(options: _KernelOptions, layout: _Layout, *rows: _Rows) -> tuple[_Rows, tuple]:
    batch, length, heads, _ = rows[0].shape
    outputs = rows[0], jnp.zeros((batch, heads, length))
    reach = _reach(layout.query_segments, layout.key_segments)
    output, logsumexps = _launch(_forward_kernel, options, outputs, layout, reach, *rows)
    return output, (layout, rows, output, logsumexps)


def _backward(options: _KernelOptions, saved: tuple, d_output: _Rows) -> tuple[_Rows | None, ...]:
    layout, rows, output, logsumexps = saved
    expected = (d_output.astype(jnp.float32) * output).sum(-1).swapaxes(1, 2)
    inputs = *rows, d_output, logsumexps, expected
    of_queries, of_keys = _reach(*layout[:2]), _reach(layout.key_segments, layout.query_segments)
    return (
        None,
        *_launch(_query_gradient_kernel, options, rows[:1], layout, of_queries, *inputs),
        *_launch(_kv_gradient_kernel, options, rows[1:], layout, of_keys, *inputs),
    )


_attend.defvjp(_forward, _backward)


def _reach(own: Segments, other: Segments) -> tuple[Int[Array, "batch tiles"], ...]:
    """Gives, for each tile of one side, the range of the other side's tiles that it meets."""
    first, end = (x.reshape(len(x), -1, _TILE) for x in segment_bounds(other, own))
    real = own.reshape(first.shape) > 0
    first = first.min(-1, where=real, initial=other.shape[1])
    return first // _TILE, -(-end.max(-1, where=real, initial=0) // _TILE)


def _launch(kernel: Callable, options: _KernelOptions, like: tuple, *inputs: Any) -> tuple:
    """Runs a kernel once for each row, head and output tile. It sees that row and head whole."""
    from jax.experimental.pallas.triton import CompilerParams  # JAX means to retire this backend.

    def part(x: Array) -> pl.BlockSpec:
        if x.ndim == 2:
            return pl.BlockSpec((None, x.shape[1]), lambda _, row, head: (row, 0))
        if x.ndim == 3:
            return pl.BlockSpec((None, None, x.shape[2]), lambda _, row, head: (row, head, 0))
        shape = None, x.shape[1], None, x.shape[3]
        return pl.BlockSpec(shape, lambda _, row, head: (row, 0, head, 0))

    batch, length, heads, _ = like[0].shape
    return pl.pallas_call(
        partial(kernel, options.rate),
        tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in like),
        grid=(length // _TILE, batch, heads),
        in_specs=jax.tree.map(part, inputs),
        out_specs=jax.tree.map(part, like),
        compiler_params=CompilerParams(num_warps=4, num_stages=2),
        interpret=options.interpret,
    )(*inputs)


def _forward_kernel(rate: float, layout: _Layout, reach: tuple, *refs: Any) -> None:
    queries, keys, values, output, logsumexps = refs
    i, seed = pl.program_id(0), _head_seed(layout)
    query = queries[_at(i)]

    def visit(j: Array, running: tuple) -> tuple:
        peak, total, summed = running
        scores = _scores(layout, query, keys[_at(j)], i, j)
        new_peak = jnp.maximum(peak, scores.max(1))
        weights, decay = jnp.exp(scores - new_peak[:, None]), jnp.exp(peak - new_peak)
        added = _dot(_dropped(weights, seed, rate, i, j), values[_at(j)])
        return new_peak, total * decay + weights.sum(1), summed * decay[:, None] + added

    start = jnp.full(_TILE, MASKED, jnp.float32), jnp.ones(_TILE), jnp.zeros(query.shape)
    peak, total, summed = jax.lax.fori_loop(reach[0][i], reach[1][i], visit, start)
    output[_at(i)] = (summed / total[:, None]).astype(output.dtype)
    logsumexps[_at(i)] = peak + jnp.log(total)


def _query_gradient_kernel(rate: float, layout: _Layout, reach: tuple, *refs: Any) -> None:
    queries, keys, values, d_output, logsumexps, expected, d_queries = refs
    i, seed = pl.program_id(0), _head_seed(layout)
    of_queries = [x[_at(i)] for x in (queries, d_output, logsumexps, expected)]

    def visit(j: Array, d_query: Array) -> Array:
        key, value = keys[_at(j)], values[_at(j)]
        return d_query + _dot(_gradients(layout, seed, rate, i, j, key, value, *of_queries)[1], key)

    d_query = jax.lax.fori_loop(reach[0][i], reach[1][i], visit, jnp.zeros(of_queries[0].shape))
    d_queries[_at(i)] = d_query.astype(d_queries.dtype)


def _kv_gradient_kernel(rate: float, layout: _Layout, reach: tuple, *refs: Any) -> None:
    queries, keys, values, d_output, logsumexps, expected, d_keys, d_values = refs
    j, seed = pl.program_id(0), _head_seed(layout)
    key, value = keys[_at(j)], values[_at(j)]

    def visit(i: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        query, d_out, *rest = (x[_at(i)] for x in (queries, d_output, logsumexps, expected))
        kept, d_scores = _gradients(layout, seed, rate, i, j, key, value, query, d_out, *rest)
        return sums[0] + _dot(d_scores.T, query), sums[1] + _dot(kept.T, d_out)

    sums = jax.lax.fori_loop(reach[0][j], reach[1][j], visit, (jnp.zeros(key.shape),) * 2)
    d_keys[_at(j)], d_values[_at(j)] = (x.astype(key.dtype) for x in sums)


def _gradients(
    layout: _Layout, seed: Array, rate: float, i: Array, j: Array, *tiles: Array
) -> tuple[_Tile, _Tile]:
    """Returns a tile's attention weights after dropout, and the gradient of its scores."""
    key, value, query, d_out, logsumexp, expected = tiles
    weights = jnp.exp(_scores(layout, query, key, i, j) - logsumexp[:, None])
    kept = _dropped(weights, seed, rate, i, j)
    return kept, kept * _dot(d_out, value.T) - weights * expected[:, None]


def _scores(layout: _Layout, query: Array, key: Array, i: Array, j: Array) -> _Tile:
    visible = layout.query_segments[_at(i)][:, None] == layout.key_segments[_at(j)][None]
    return jnp.where(visible, _dot(query, key.T), MASKED)


def _head_seed(layout: _Layout) -> Array:
    return fold(layout.seed[0], pl.program_id(2))


def _dropped(weights: _Tile, seed: Array, rate: float, i: Array, j: Array) -> _Tile:
    if rate == 0:
        return weights
    return weights * keep_scale(seed, rate, *(n * _TILE + jnp.arange(_TILE) for n in (i, j)))


def _at(tile: Array) -> Any:
    return pl.ds(tile * _TILE, _TILE)


def _dot(left: Array, right: Array) -> Array:
    precision = "highest" if right.dtype == jnp.float32 else None
    left = left.astype(right.dtype)
    return jnp.dot(left, right, precision=precision, preferred_element_type=jnp.float32)
