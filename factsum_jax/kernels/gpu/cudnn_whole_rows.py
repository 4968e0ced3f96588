"""Runs cuDNN's fused attention across whole packed rows, on any GPU from the A100 on.

A mask would hold a number for every score. So each query and key gets a few more channels, whose
product is 0 within an example and far below 0 between two.
"""

import math
from functools import cache, partial
from itertools import combinations, count, islice

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Bool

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
from factsum_jax.kernels.gpu import cudnn
from factsum_jax.kernels.recompute import recomputing

_PENALTY = -(2.0**15)  # No real score comes near this, and bf16 holds it exactly.
_QUERIES_AT_A_TIME = 1024  # A position bias is laid out for at most so many.


def whole_row_attention(
    queries: Heads,
    kv: KeyValues,
    mask: SegmentMask,
    dtype: DTypeLike,
    drop: AttentionDropout = NO_DROPOUT,
    bias: BiasLine = None,
) -> Heads:
    """Equals `plain_attention` on all but padding, except that its dropout is cuDNN's."""
    examples = mask.most_examples or min(queries.shape[2], kv.keys.shape[2])
    marks = jnp.asarray(codes(examples + 1))

    def widened(x: Heads, segments: Segments, channels: Array) -> cudnn.Rows:
        rows = cudnn.as_rows(x, dtype)
        extra = channels.astype(dtype)[pad_to_multiple(segments, 1, 2)][:, :, None]
        return jnp.concatenate(
            [rows, jnp.broadcast_to(extra, (*rows.shape[:3], extra.shape[-1]))], -1
        )

    wide_queries = widened(queries, mask.queries, marks * _PENALTY)
    attend = partial(
        cudnn.attend,
        keys=widened(kv.keys, mask.keys, ~marks),
        values=widened(kv.values, mask.keys, jnp.zeros_like(marks)),
        drop=drop,
    )
    if bias is None:
        return cudnn.as_heads(attend(wide_queries, causal=mask.causal), queries)
    # A loop's gradient runs backwards, and would meet cuDNN's dropout masks in the wrong order.
    stretches = 1 if drop.is_on else math.ceil(queries.shape[2] / _QUERIES_AT_A_TIME)
    output = _with_bias(attend, wide_queries, bias.astype(jnp.float32), mask.causal, stretches)
    return cudnn.as_heads(output, queries)


@cache
def codes(segments: int) -> Bool[np.ndarray, "segments channels"]:
    """Gives each segment its own half of the channels.

    A query marks its own half, and a key marks all but its own. The halves are equally large, so
    the two share a marked channel unless their segment is the same.
    """
    widths = count(cudnn.CHANNEL_UNIT, cudnn.CHANNEL_UNIT)
    width = next(n for n in widths if math.comb(n, n // 2) >= segments)
    halves = np.array(list(islice(combinations(range(width), width // 2), segments)))
    return (halves[..., None] == np.arange(width)).any(1)


def _with_bias(
    attend: partial, queries: cudnn.Rows, line: Array, causal: bool, stretches: int
) -> cudnn.Rows:
    """Attends from one stretch of queries at a time, since cuDNN reads a bias for every score."""
    batch, length, *others = queries.shape
    size = 2 * math.ceil(length / stretches / 2)

    def from_position(start: Array | int, own: cudnn.Rows) -> cudnn.Rows:
        def by_distance(distances: Array) -> Array:
            bias = read_line(line, distances - start)
            return jnp.where(causal & (distances > start), _PENALTY, bias)

        return attend(own, causal=False, bias=bias_matrix(by_distance, size, range(length)))

    if stretches == 1:
        return from_position(0, queries)
    each = pad_to_multiple(queries, 1, size).reshape(batch, -1, size, *others).swapaxes(0, 1)
    one = recomputing(lambda pair: from_position(*pair), in_scan=True)
    outputs = jax.lax.map(one, (size * jnp.arange(len(each)), each))
    return outputs.swapaxes(0, 1).reshape(batch, -1, *others)
