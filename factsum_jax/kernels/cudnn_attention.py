"""Runs cuDNN's fused attention on packed rows, through JAX's public interface.

That interface has no segment ids, and a mask would hold a number for every score. So each query and
key gets a few more channels, whose product is 0 within an example and far below 0 between two.
"""

import math
from functools import cache, partial
from itertools import combinations, count, islice
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Bool, Float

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

_PENALTY = -(2.0**15)  # No real score comes near this, and bf16 holds it exactly.
_MULTIPLE = 8  # cuDNN needs a head's channels to be a multiple of this, and a row's length even.
_QUERIES_AT_A_TIME = 1024  # A position bias is laid out for at most so many.

_Rows = Float[Array, "batch length heads channels"]


def cudnn_attention(
    queries: Heads,
    kv: KeyValues,
    mask: SegmentMask,
    dtype: DTypeLike,
    drop: AttentionDropout = NO_DROPOUT,
    bias: BiasLine = None,
    implementation: Literal["cudnn", "xla"] = "cudnn",
) -> Heads:
    """Equals `plain_attention` on all but padding. It takes no dropout."""
    if drop.seeds is not None and drop.rate:
        raise ValueError("cuDNN's attention takes no dropout.")
    _, _, length, head_dim = queries.shape
    codes = jnp.asarray(_codes(min(length, kv.keys.shape[2]) + 1))

    def widened(x: Heads, segments: Segments, channels: Array) -> _Rows:
        rows = pad_to_multiple(x.swapaxes(1, 2).astype(dtype), 1, 2)
        extra = channels.astype(dtype)[pad_to_multiple(segments, 1, 2)][:, :, None]
        extra = jnp.broadcast_to(extra, (*rows.shape[:3], extra.shape[-1]))
        return jnp.concatenate([pad_to_multiple(rows, 3, _MULTIPLE), extra], -1)

    wide_queries = widened(queries, mask.queries, codes * _PENALTY)
    attend = partial(
        jax.nn.dot_product_attention,
        key=widened(kv.keys, mask.keys, ~codes),
        value=widened(kv.values, mask.keys, jnp.zeros_like(codes)),
        scale=1.0,
        implementation=implementation,
    )
    if bias is None:
        output = attend(wide_queries, is_causal=mask.causal)
    else:
        output = _with_bias(attend, wide_queries, bias.astype(jnp.float32), mask.causal)
    return output[:, :length, :, :head_dim].swapaxes(1, 2).astype(queries.dtype)


@cache
def _codes(segments: int) -> Bool[np.ndarray, "segments channels"]:
    """Gives each segment its own half of the channels.

    A query marks its own half, and a key marks all but its own. The halves are equally large, so
    the two share a marked channel unless their segment is the same.
    """
    width = next(n for n in count(_MULTIPLE, _MULTIPLE) if math.comb(n, n // 2) >= segments)
    halves = np.array(list(islice(combinations(range(width), width // 2), segments)))
    return (halves[..., None] == np.arange(width)).any(1)


def _with_bias(attend: partial, queries: _Rows, line: Array, causal: bool) -> _Rows:
    """Attends from one stretch of queries at a time, since cuDNN reads a bias for every score."""
    batch, length, *others = queries.shape
    stretches = math.ceil(length / _QUERIES_AT_A_TIME)
    size = 2 * math.ceil(length / stretches / 2)

    def from_position(start: Array | int, own: _Rows) -> _Rows:
        def by_distance(distances: Array) -> Array:
            bias = read_line(line, distances - start)
            return jnp.where(causal & (distances > start), _PENALTY, bias)

        bias = bias_matrix(by_distance, size, range(length))
        return attend(own, bias=jnp.asarray(bias, own.dtype)[None])

    if stretches == 1:
        return from_position(0, queries)
    each = pad_to_multiple(queries, 1, size).reshape(batch, -1, size, *others).swapaxes(0, 1)
    one = recomputing(lambda pair: from_position(*pair), in_scan=True)
    outputs = jax.lax.map(one, (size * jnp.arange(len(each)), each))
    return outputs.swapaxes(0, 1).reshape(batch, -1, *others)
