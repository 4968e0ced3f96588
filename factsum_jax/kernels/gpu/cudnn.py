"""Runs cuDNN's fused attention on packed rows: example by example, or across each whole row.

Only JAX's private interface to cuDNN has offsets and dropout. The built-in dropout's seed is
compiled in, and XLA advances each call to a new mask whenever it runs it. Forward and backward
calls are counted separately, so their masks agree only if they run equally often and in the same
order. `choose.py` sees to that.
"""

import math
from functools import cache, partial
from itertools import combinations, count, islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax._src.cudnn import fused_attention_stablehlo as interface
from jax.typing import DTypeLike
from jaxtyping import Bool, Float, Int

from factsum_jax.kernels.attention import (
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
from factsum_jax.kernels.recompute import recomputing

_CHANNEL_UNIT = 8  # A head's channels have to be a multiple of this, and a row's length even.
# With more examples per row than this, attend across the whole row. That is then less work, because
# cuDNN's backward pass zeroes an f32 copy of the row for each example.
MOST_EXAMPLES = 16
_PENALTY = -(2.0**15)  # No real score comes near this, and bf16 holds it exactly.
_QUERIES_AT_A_TIME = 1024  # The most queries that a position bias is materialised for.

Rows = Float[Array, "batch length heads channels"]


class Extents(NamedTuple):
    """Says which positions of each row cuDNN attends among. The names are JAX's.

    With one example in a row, there is only a length for each row. With several, there is a length
    and an offset for each example, and -1 where a row has no more.
    """

    q_seqlen: Int[Array, "batch *examples"]
    kv_seqlen: Int[Array, "batch *examples"]
    q_offsets: Int[Array, "batch examples+1"] | None = None
    kv_offsets: Int[Array, "batch examples+1"] | None = None


def packed_attention(
    queries: Heads,
    kv: KeyValues,
    mask: SegmentMask,
    dtype: DTypeLike,
    drop: AttentionDropout = NO_DROPOUT,
    bias: BiasLine = None,
) -> Heads:
    """Attends within each example by its offset and length, so no score spans two examples.

    Offsets need Hopper or later, unless every row holds one example.
    """
    if mask.most_examples is None or mask.most_examples > MOST_EXAMPLES:
        return whole_row_attention(queries, kv, mask, dtype, drop, bias)
    rows, is_key = _as_rows(queries, dtype), pad_to_multiple(mask.keys, 1, 2) > 0
    keys, values = (_no_gradient_in_padding(_as_rows(x, dtype), is_key) for x in kv)
    if bias is not None:  # cuDNN reads it from the first row and column for every example.
        bias = bias_matrix(partial(read_line, bias), rows.shape[1], range(keys.shape[1]))
    where = extents(mask, mask.most_examples, rows.shape[1])
    output = _attend(rows, keys, values, mask.causal, drop, bias, where)
    return _as_heads(output, queries)


def extents(mask: SegmentMask, examples: int, row: int) -> Extents:
    """Returns each example's lengths and offsets, for rows of `row` queries.

    cuDNN leaves the output of skipped queries uninitialised, and so perhaps NaN. So padding queries
    join a row's last example, and an empty row gets one key to attend to.
    """
    queries, keys = (_lengths(segments, examples) for segments in (mask.queries, mask.keys))
    last = jnp.maximum(mask.queries.max(1, keepdims=True) - 1, 0)
    queries += (jnp.arange(examples) == last) * (row - queries.sum(1, keepdims=True))
    if examples == 1:
        return Extents(queries[:, 0], jnp.maximum(keys, 1)[:, 0])
    by_example = queries, jnp.maximum(keys, 1), queries.cumsum(1) - queries, keys.cumsum(1) - keys
    lengths_and_offsets = [jnp.where(jnp.arange(examples) <= last, x, -1) for x in by_example]
    offsets = (jnp.pad(x, ((0, 0), (0, 1)), constant_values=-1) for x in lengths_and_offsets[2:])
    return Extents(*lengths_and_offsets[:2], *offsets)


def _lengths(segments: Segments, examples: int) -> Int[Array, "batch examples"]:
    return (segments[:, None] == jnp.arange(1, examples + 1)[:, None]).sum(-1, jnp.int32)


@jax.custom_vjp
def _no_gradient_in_padding(x: Rows, is_real: Bool[Array, "batch length"]) -> Rows:
    """Returns `x`, and clears the part of its gradient that cuDNN does not write."""
    return x


_no_gradient_in_padding.defvjp(
    lambda x, is_real: (x, is_real),
    lambda is_real, gradient: (jnp.where(is_real[..., None, None], gradient, 0), None),
)


def whole_row_attention(
    queries: Heads,
    kv: KeyValues,
    mask: SegmentMask,
    dtype: DTypeLike,
    drop: AttentionDropout = NO_DROPOUT,
    bias: BiasLine = None,
) -> Heads:
    """Attends across whole rows, on any GPU from the A100 on.

    A mask would hold a number for every score. So each query and key gets a few more channels,
    whose dot product is 0 within an example and far below 0 between two.
    """
    examples = mask.most_examples or min(queries.shape[2], kv.keys.shape[2])
    marks = jnp.asarray(codes(examples + 1))

    def widened(x: Heads, segments: Segments, channels: Array) -> Rows:
        rows = _as_rows(x, dtype)
        extra = channels.astype(dtype)[pad_to_multiple(segments, 1, 2)][:, :, None]
        extra = jnp.broadcast_to(extra, (*rows.shape[:3], extra.shape[-1]))
        return jnp.concatenate([rows, extra], -1)

    wide_queries = widened(queries, mask.queries, marks * _PENALTY)
    attend = partial(
        _attend,
        keys=widened(kv.keys, mask.keys, ~marks),
        values=widened(kv.values, mask.keys, jnp.zeros_like(marks)),
        drop=drop,
    )
    if bias is None:
        return _as_heads(attend(wide_queries, causal=mask.causal), queries)
    # A loop's backward pass runs in reverse, and would get the dropout masks in the wrong order.
    stretches = 1 if drop.is_on else math.ceil(queries.shape[2] / _QUERIES_AT_A_TIME)
    output = _with_bias(attend, wide_queries, bias.astype(jnp.float32), mask.causal, stretches)
    return _as_heads(output, queries)


@cache
def codes(segments: int) -> Bool[np.ndarray, "segments channels"]:
    """Returns a distinct bit pattern for each segment, with half of its bits set.

    Queries carry their segment's pattern, and keys its complement. So a query and a key have a set
    bit in common exactly if their segments differ.
    """
    widths = count(_CHANNEL_UNIT, _CHANNEL_UNIT)
    width = next(n for n in widths if math.comb(n, n // 2) >= segments)
    halves = np.array(list(islice(combinations(range(width), width // 2), segments)))
    return (halves[..., None] == np.arange(width)).any(1)


def _with_bias(attend: partial, queries: Rows, line: Array, causal: bool, stretches: int) -> Rows:
    """Attends in `stretches` chunks of queries, since cuDNN needs the bias as a full matrix."""
    batch, length, *others = queries.shape
    size = 2 * math.ceil(length / stretches / 2)

    def from_position(start: Array | int, chunk: Rows) -> Rows:
        def by_distance(distances: Array) -> Array:
            bias = read_line(line, distances - start)
            return jnp.where(causal & (distances > start), _PENALTY, bias)

        return attend(chunk, causal=False, bias=bias_matrix(by_distance, size, range(length)))

    if stretches == 1:
        return from_position(0, queries)
    each = pad_to_multiple(queries, 1, size).reshape(batch, -1, size, *others).swapaxes(0, 1)
    one = recomputing(lambda pair: from_position(*pair), in_scan=True)
    outputs = jax.lax.map(one, (size * jnp.arange(len(each)), each))
    return outputs.swapaxes(0, 1).reshape(batch, -1, *others)


def _attend(
    queries: Rows,
    keys: Rows,
    values: Rows,
    causal: bool,
    drop: AttentionDropout,
    bias: Float[Array, "heads queries keys"] | None = None,
    extents: Extents | None = None,
) -> Rows:
    """Computes attention. Outside the extents, the result and the gradients are left unwritten."""
    options: dict[str, Any] = extents._asdict() if extents else {}
    if drop.is_on:
        if drop.static_seed is None:
            raise ValueError("cuDNN's dropout needs a seed that is known at compile time.")
        options |= {"dropout_rate": drop.rate, "seed": drop.static_seed}
    if bias is not None:
        options["bias"] = bias.astype(queries.dtype)[None]
    kind = "_".join(["PADDING"] * bool(extents) + ["CAUSAL"] * causal) or "NO_MASK"
    return interface.dot_product_attention(
        queries, keys, values, mask_type=interface.MaskType[kind], **options
    )


def _as_rows(x: Heads, dtype: DTypeLike) -> Rows:
    """Transposes and pads heads to cuDNN's layout. XLA cancels that with the projection's swap."""
    return pad_to_multiple(pad_to_multiple(x.swapaxes(1, 2).astype(dtype), 1, 2), 3, _CHANNEL_UNIT)


def _as_heads(x: Rows, like: Heads) -> Heads:
    """Undoes `_as_rows`."""
    return x[:, : like.shape[2], :, : like.shape[3]].swapaxes(1, 2).astype(like.dtype)
