"""Runs cuDNN's fused attention on each example of a packed row alone, by its offset and length.

No score is computed between two examples. Offsets need a GPU from Hopper on, and rows of one
example need none.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Bool, Int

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
from factsum_jax.kernels.gpu.cudnn_whole_rows import whole_row_attention

# For its gradient, cuDNN clears an f32 copy of a whole row for each example that the row may hold.
# Past so many, that is more work than attending across the row.
MOST_EXAMPLES = 16


def packed_attention(
    queries: Heads,
    kv: KeyValues,
    mask: SegmentMask,
    dtype: DTypeLike,
    drop: AttentionDropout = NO_DROPOUT,
    bias: BiasLine = None,
) -> Heads:
    """Equals `plain_attention` on all but padding, except that its dropout is cuDNN's."""
    if mask.most_examples is None or mask.most_examples > MOST_EXAMPLES:
        return whole_row_attention(queries, kv, mask, dtype, drop, bias)
    rows, is_key = cudnn.as_rows(queries, dtype), pad_to_multiple(mask.keys, 1, 2) > 0
    keys, values = (_no_gradient_in_padding(cudnn.as_rows(x, dtype), is_key) for x in kv)
    if bias is not None:  # cuDNN reads it from the first row and column for every example.
        bias = bias_matrix(partial(read_line, bias), rows.shape[1], range(keys.shape[1]))
    where = extents(mask, mask.most_examples, rows.shape[1])
    output = cudnn.attend(rows, keys, values, mask.causal, drop, bias, where)
    return cudnn.as_heads(output, queries)


def extents(mask: SegmentMask, examples: int, row: int) -> cudnn.Extents:
    """Finds each example's queries and keys. `row` counts all of a row's queries.

    cuDNN leaves whatever was in memory at the queries that it skips, and that may be NaN. So those
    of padding join a row's last example, and a row with no example has one key to attend to.
    """
    queries, keys = (_lengths(segments, examples) for segments in (mask.queries, mask.keys))
    last = jnp.maximum(mask.queries.max(1, keepdims=True) - 1, 0)
    queries += (jnp.arange(examples) == last) * (row - queries.sum(1, keepdims=True))
    if examples == 1:
        return cudnn.Extents(queries[:, 0], jnp.maximum(keys, 1)[:, 0])
    by_example = queries, jnp.maximum(keys, 1), queries.cumsum(1) - queries, keys.cumsum(1) - keys
    lengths_and_offsets = [jnp.where(jnp.arange(examples) <= last, x, -1) for x in by_example]
    offsets = (jnp.pad(x, ((0, 0), (0, 1)), constant_values=-1) for x in lengths_and_offsets[2:])
    return cudnn.Extents(*lengths_and_offsets[:2], *offsets)


def _lengths(segments: Segments, examples: int) -> Int[Array, "batch examples"]:
    return (segments[:, None] == jnp.arange(1, examples + 1)[:, None]).sum(-1, jnp.int32)


@jax.custom_vjp
def _no_gradient_in_padding(x: cudnn.Rows, is_real: Bool[Array, "batch length"]) -> cudnn.Rows:
    """Returns `x`, and clears the part of its gradient that cuDNN does not write."""
    return x


_no_gradient_in_padding.defvjp(
    lambda x, is_real: (x, is_real),
    lambda is_real, gradient: (jnp.where(is_real[..., None, None], gradient, 0), None),
)
