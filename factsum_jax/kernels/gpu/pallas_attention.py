"""Implements FlashAttention 2 (Dao 2023) with dropout, as Pallas kernels for NVIDIA's GPUs.

They are here because JAX's public interface to cuDNN has no dropout. Their dropout masks equal
plain attention's, and they skip each tile in which no query and key belong to the same example.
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
    BiasLine,
    Heads,
    KeyValues,
    SegmentMask,
    Segments,
    bias_matrix,
    pad_to_multiple,
    read_line,
)
from factsum_jax.kernels.dropout import fold, keep_scale

_TILE = 64

_Rows = Float[Array, "batch length heads head_dim"]
# [QKV], concatenated on the last axis, or [Q, KV] if their lengths differ.
_Joined = list[Any]
_Tile = Float[Array, "tile tile"]
# A tile's position bias depends only on its diagonal. This stacks a tile for each, lowest first.
_Diagonals = Float[Array, "1 diagonals*tile heads tile"] | None
# For each tile of queries, the range [first, end) of key tiles that it needs, or the reverse.
_Reach = tuple[Int[Array, "batch tiles"], Int[Array, "batch tiles"]]


class _KernelOptions(NamedTuple):
    rate: float
    causal: bool
    interpret: bool


class _Layout(NamedTuple):
    """Holds arrays outside a kernel. Inside one, it holds references to one row of each."""

    query_segments: Any
    key_segments: Any
    seed: Any
    bias: Any


def pallas_attention(
    queries: Heads,
    kv: KeyValues,
    mask: SegmentMask,
    dtype: DTypeLike,
    drop: AttentionDropout = NO_DROPOUT,
    bias: BiasLine = None,
    interpret: bool = False,
) -> Heads:
    """Equals `plain_attention` on all but padding, dropout included."""
    seeds = jnp.zeros(len(queries), jnp.uint32) if drop.seeds is None else drop.seeds
    options = _KernelOptions(drop.rate if drop.is_on else 0.0, mask.causal, interpret)
    query_segments, key_segments = (pad_to_multiple(x, 1, _TILE) for x in (mask.queries, mask.keys))
    diagonals = None if bias is None else _diagonals(bias, key_segments.shape[1])
    layout = _Layout(query_segments, key_segments, seeds[:, None], diagonals)
    # XLA cancels these swaps and the concatenation with those of the QKV projection.
    rows = [x.swapaxes(1, 2).astype(dtype) for x in (queries, *kv)]
    groups = [rows] if rows[0].shape == rows[1].shape else [rows[:1], rows[1:]]
    joined = [pad_to_multiple(jnp.concatenate(group, -1), 1, _TILE) for group in groups]
    output = _attend(options, layout, joined)
    return output[:, : queries.shape[2]].swapaxes(1, 2).astype(queries.dtype)


def _diagonals(line: Array, length: int) -> _Diagonals:
    band = jnp.asarray(bias_matrix(partial(read_line, line), _TILE, range(_TILE - length, length)))
    tiles = band.reshape(len(line), _TILE, -1, _TILE).transpose(2, 1, 0, 3)
    return tiles.reshape(1, -1, len(line), _TILE)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attend(options: _KernelOptions, layout: _Layout, joined: _Joined) -> _Rows:
    return _forward(options, layout, joined)[0]


def _forward(options: _KernelOptions, layout: _Layout, joined: _Joined) -> tuple[_Rows, tuple]:
    batch, length, heads, _ = joined[0].shape
    like = joined[0][..., : _head_dim(joined)], jnp.zeros((batch, heads, length))
    reach = _reach_of_queries(options, layout)
    output, logsumexps = _launch(_forward_kernel, options, length, like, layout, joined, reach)
    return output, (layout, joined, output, logsumexps)


def _backward(options: _KernelOptions, saved: tuple, d_output: _Rows) -> tuple[_Layout, _Joined]:
    layout, joined, output, logsumexps = saved
    delta = (d_output.astype(jnp.float32) * output).sum(-1).swapaxes(1, 2)
    reaches = _reach_of_queries(options, layout), _reach_of_keys(options, layout)
    inputs = layout, joined, reaches, (d_output, logsumexps, delta)
    d_bias = None
    if layout.bias is not None:
        like = (jnp.zeros((len(output), *layout.bias.shape[1:])),)
        (by_row,) = _launch(_bias_gradient_kernel, options, layout.bias.shape[1], like, *inputs)
        d_bias = by_row.sum(0, keepdims=True)
    both = joined[0].shape[1] + joined[-1].shape[1]
    d_joined = _launch(_gradient_kernel, options, both, tuple(joined), *inputs)
    return _Layout(None, None, None, d_bias), list(d_joined)


_attend.defvjp(_forward, _backward)


def _head_dim(joined: _Joined) -> int:
    return sum(x.shape[-1] for x in joined) // 3


def _reach_of_queries(options: _KernelOptions, layout: _Layout) -> _Reach:
    first, end = _reach(layout.query_segments, layout.key_segments)
    return first, jnp.minimum(end, jnp.arange(end.shape[1]) + 1) if options.causal else end


def _reach_of_keys(options: _KernelOptions, layout: _Layout) -> _Reach:
    first, end = _reach(layout.key_segments, layout.query_segments)
    return jnp.maximum(first, jnp.arange(end.shape[1])) if options.causal else first, end


def _reach(segments: Segments, other: Segments) -> _Reach:
    lowest, highest = (x[:, :, None] for x in _segments_in_tiles(segments))
    others_lowest, others_highest = (x[:, None] for x in _segments_in_tiles(other))
    is_before = (others_highest < lowest) & (others_highest > 0)
    return is_before.sum(-1), (others_lowest <= highest).sum(-1)


def _segments_in_tiles(segments: Segments) -> tuple[Array, Array]:
    """Returns each tile's lowest and highest segment. A tile of padding gets an empty range."""
    tiles = segments.reshape(len(segments), -1, _TILE)
    return tiles.min(-1, where=tiles > 0, initial=jnp.iinfo(tiles.dtype).max), tiles.max(-1)


def _launch(
    kernel: Callable, options: _KernelOptions, positions: int, like: tuple, *inputs: Any
) -> tuple:
    """Runs a kernel on a grid of (tile of `positions`, row, head). Outputs are shaped `like`."""
    from jax.experimental.pallas.triton import CompilerParams  # JAX means to retire this backend.

    def part(x: Array) -> pl.BlockSpec:
        if x.ndim == 2:
            return pl.BlockSpec((None, x.shape[1]), lambda _, row, head: (row, 0))
        if x.ndim == 3:
            return pl.BlockSpec((None, None, x.shape[2]), lambda _, row, head: (row, head, 0))
        shape = None, x.shape[1], None, x.shape[3]
        return pl.BlockSpec(shape, lambda _, row, head: (row if len(x) > 1 else 0, 0, head, 0))

    def program(layout: _Layout, joined: _Joined, *refs: Any) -> None:
        seed = fold(layout.seed[0], pl.program_id(2))
        kernel(_Head(options, layout._replace(seed=seed), joined), pl.program_id(0), *refs)

    batch, _, heads, _ = like[0].shape
    return pl.pallas_call(
        program,
        tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in like),
        grid=(positions // _TILE, batch, heads),
        in_specs=jax.tree.map(part, inputs),
        out_specs=jax.tree.map(part, like),
        compiler_params=CompilerParams(num_warps=4, num_stages=2),
        interpret=options.interpret,
    )(*inputs)


# The rest runs inside a kernel, where `i` numbers a tile of queries, and `j` a tile of keys.


class _Head(NamedTuple):
    """Reads the inputs of one head in one row, and computes tiles of its scores."""

    options: _KernelOptions
    layout: _Layout
    joined: _Joined

    def query(self, i: Array) -> Array:
        return self.joined[0][_at(i), _columns(self.joined)[0]]

    def key_and_value(self, j: Array) -> list[Array]:
        return [self.joined[-1][_at(j), columns] for columns in _columns(self.joined)[1:]]

    def scores(self, query: Array, key: Array, i: Array, j: Array) -> _Tile:
        scores, (query_segments, key_segments, _, bias) = _dot(query, key.T), self.layout
        if bias is not None:
            scores += bias[_at(j - i + bias.shape[0] // _TILE // 2)]
        visible = query_segments[_at(i)][:, None] == key_segments[_at(j)][None]
        if self.options.causal:
            visible &= _positions(i)[:, None] >= _positions(j)[None]
        return jnp.where(visible, scores, MASKED)

    def dropped(self, weights: _Tile, i: Array, j: Array) -> _Tile:
        if (rate := self.options.rate) == 0:
            return weights
        return weights * keep_scale(self.layout.seed, rate, _positions(i), _positions(j))

    def gradients(self, i: Array, j: Array, *tiles: Array) -> tuple[_Tile, _Tile]:
        """Returns a tile's attention weights after dropout, and the gradient of its scores."""
        query, d_out, logsumexp, delta, key, value = tiles
        weights = jnp.exp(self.scores(query, key, i, j) - logsumexp[:, None])
        kept = self.dropped(weights, i, j)
        return kept, kept * _dot(d_out, value.T) - weights * delta[:, None]


def _forward_kernel(head: _Head, i: Array, reach: _Reach, output: Any, logsumexps: Any) -> None:
    query = head.query(i)

    def visit(j: Array, running: tuple) -> tuple:
        (peak, total, summed), (key, value) = running, head.key_and_value(j)
        scores = head.scores(query, key, i, j)
        new_peak = jnp.maximum(peak, scores.max(1))
        weights, decay = jnp.exp(scores - new_peak[:, None]), jnp.exp(peak - new_peak)
        added = _dot(head.dropped(weights, i, j), value)
        return new_peak, total * decay + weights.sum(1), summed * decay[:, None] + added

    start = jnp.full(_TILE, MASKED, jnp.float32), jnp.ones(_TILE), jnp.zeros(query.shape)
    peak, total, summed = jax.lax.fori_loop(reach[0][i], reach[1][i], visit, start)
    output[_at(i)] = (summed / total[:, None]).astype(output.dtype)
    logsumexps[_at(i)] = peak + jnp.log(total)


def _gradient_kernel(
    head: _Head, i: Array, reaches: tuple, by_query: tuple, *d_joined: Any
) -> None:
    """Computes dQ in the first tiles of the grid and dK and dV in the rest, to share the cache."""
    j, (for_queries, *for_kv) = i - d_joined[0].shape[0] // _TILE, _columns(head.joined)

    @pl.when(j < 0)
    def _() -> None:
        d_query = _query_gradient(head, i, reaches[0], by_query)
        d_joined[0][_at(i), for_queries] = d_query.astype(d_joined[0].dtype)

    @pl.when(j >= 0)
    def _() -> None:
        for columns, total in zip(for_kv, _kv_gradient(head, j, reaches[1], by_query), strict=True):
            d_joined[-1][_at(j), columns] = total.astype(d_joined[-1].dtype)


def _query_gradient(head: _Head, i: Array, reach: _Reach, by_query: tuple) -> Array:
    query_inputs = head.query(i), *(x[_at(i)] for x in by_query)

    def visit(j: Array, d_query: Array) -> Array:
        key, value = head.key_and_value(j)
        return d_query + _dot(head.gradients(i, j, *query_inputs, key, value)[1], key)

    return jax.lax.fori_loop(reach[0][i], reach[1][i], visit, jnp.zeros(query_inputs[0].shape))


def _kv_gradient(head: _Head, j: Array, reach: _Reach, by_query: tuple) -> tuple[Array, Array]:
    key, value = head.key_and_value(j)

    def visit(i: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        query, (d_out, *rest) = head.query(i), (x[_at(i)] for x in by_query)
        kept, d_scores = head.gradients(i, j, query, d_out, *rest, key, value)
        return sums[0] + _dot(d_scores.T, query), sums[1] + _dot(kept.T, d_out)

    return jax.lax.fori_loop(reach[0][j], reach[1][j], visit, (jnp.zeros(key.shape),) * 2)


def _bias_gradient_kernel(
    head: _Head, diagonal: Array, reaches: tuple, by_query: tuple, d_bias: Any
) -> None:
    """Adds up the gradients of the scores in the tiles along one diagonal."""
    first, end = reaches[0]
    tiles = first.shape[0]

    def visit(i: Array, total: _Tile) -> _Tile:
        j = i + diagonal - (tiles - 1)

        def add() -> _Tile:
            query_inputs = head.query(i), *(x[_at(i)] for x in by_query)
            return total + head.gradients(i, j, *query_inputs, *head.key_and_value(j))[1]

        return jax.lax.cond((first[i] <= j) & (j < end[i]), add, lambda: total)

    d_bias[_at(diagonal)] = jax.lax.fori_loop(0, tiles, visit, jnp.zeros((_TILE, _TILE)))


def _columns(joined: _Joined) -> list[Any]:
    """Says where the queries lie in the first array, and the keys and values in the last."""
    width, end = _head_dim(joined), joined[-1].shape[-1]
    return [pl.ds(start, width) for start in (0, end - 2 * width, end - width)]


def _positions(tile: Array) -> Int[Array, "tile"]:
    return tile * _TILE + jnp.arange(_TILE)


def _at(tile: Array) -> Any:
    return pl.ds(tile * _TILE, _TILE)


def _dot(left: Array, right: Array) -> Array:
    precision = "highest" if right.dtype == jnp.float32 else None
    left = left.astype(right.dtype)
    return jnp.dot(left, right, precision=precision, preferred_element_type=jnp.float32)
