"""Defines plain attention, which every faster kernel must match, and the types they share."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Bool, Float, Int, PyTree, Shaped

from factsum_jax.kernels.dropout import Seeds, dropout
from factsum_jax.kernels.matmul import matmul
from factsum_jax.kernels.reductions import row_max, row_sum

MASKED = -1e30  # Finite, so that a query that sees no key gives no NaN.

Heads = Float[Array, "batch heads length head_dim"]
Segments = Int[Array, "batch length"]  # Numbers a packed row's examples from 1. 0 is padding.
Visible = Bool[Array, "batch queries keys"]
Bias = Float[Array, "... heads queries keys"] | None  # Added to the scores.
# Maps relative positions (key minus query) to each head's bias, or to None if the model has none.
BiasByDistance = Callable[[Int[Array, "... n"]], Float[Array, "... heads n"] | None]
# The same bias as a table for fused kernels, for the distances from 1 - length to length - 1.
BiasLine = Float[Array, "heads distances"] | None


class KeyValues(NamedTuple):
    keys: Heads
    values: Heads


class KVCache(NamedTuple):
    """Holds keys and values for decoding. The keys are transposed, as their matmul reads them.

    Either may be a pytree, such as int8 values and their scales, with a length axis in each leaf.
    """

    keys: PyTree[Shaped[Array, "batch heads _ length"]]
    values: PyTree[Shaped[Array, "batch heads length _"]]

    @property
    def position_axes(self) -> tuple[int, int]:
        return -1, -2


class RowCache(NamedTuple):
    """Holds a source's keys and values for decoding, in the layout that a fused kernel reads."""

    keys: Float[Array, "batch length heads head_dim"]
    values: Float[Array, "batch length heads head_dim"]

    @property
    def position_axes(self) -> tuple[int, int]:
        return -3, -3


SourceCache = KVCache | RowCache
AnyKV = KeyValues | KVCache


class SegmentMask(NamedTuple):
    """Lets each query see only the keys of its own example in a packed row."""

    queries: Segments
    keys: Segments
    causal: bool = False  # Whether it also hides the keys that come after the query.
    most_examples: int | None = None  # An upper bound on the examples in a row, if one is known.

    def visible(self) -> Visible:
        same_example = self.queries[:, :, None] == self.keys[:, None, :]
        return jnp.tril(same_example) if self.causal else same_example


Mask = SegmentMask | Visible


class AttentionDropout(NamedTuple):
    seeds: Seeds | None = None  # None turns it off.
    rate: float = 0.0
    static_seed: int | None = None  # For a kernel that needs its seed at compile time.

    @property
    def is_on(self) -> bool:
        return self.seeds is not None and self.rate > 0


NO_DROPOUT = AttentionDropout()


class AttentionKernel(Protocol):
    """Matches `plain_attention` except on padding. Each kernel has its layout for the bias."""

    def __hash__(self) -> int: ...

    def __call__(
        self,
        queries: Heads,
        kv: KeyValues,
        mask: SegmentMask,
        dtype: DTypeLike,
        drop: AttentionDropout = ...,
        bias: Bias = ...,
    ) -> Heads: ...


def plain_attention(
    queries: Heads,
    kv: AnyKV,
    mask: Mask,
    dtype: DTypeLike,
    drop: AttentionDropout = NO_DROPOUT,
    bias: Bias = None,
) -> Heads:
    """Computes softmax(Q K^T + bias) V with all scores in memory. Q must be scaled already."""
    keys = "bhdk" if isinstance(kv, KVCache) else "bhkd"
    scores = matmul(f"bhqd,{keys}->bhqk", queries, kv.keys, dtype)
    weights = softmax_numerators(scores, mask, bias)
    kept = dropout(weights, drop.seeds, drop.rate)
    output = matmul("bhqk,bhkd->bhqd", kept, kv.values, dtype) / row_sum(weights)
    return output.astype(queries.dtype)


def softmax_numerators(
    scores: Float[Array, "batch heads queries keys"], mask: Mask, bias: Bias
) -> Float[Array, "batch heads queries keys"]:
    """Returns the attention weights before they are divided by their sum, which is done last."""
    visible = mask.visible() if isinstance(mask, SegmentMask) else mask
    scores = jnp.where(visible[:, None], scores if bias is None else scores + bias, MASKED)
    return jnp.exp(scores - row_max(scores))


def bias_matrix(by_distance: BiasByDistance, queries: int, keys: range) -> Bias:
    """Returns the relative position bias for the first `queries` positions and these keys."""
    if (line := by_distance(jnp.arange(keys.start + 1 - queries, keys.stop + 1))) is None:
        return None
    # Build the Toeplitz matrix by tiling the line and reshaping it to rows that are one shorter. A
    # gather would be simpler, but its gradient is a slow scatter-add into a few cells.
    repeated = jnp.tile(line, queries)[..., queries - 1 : -1]
    return repeated.reshape(len(line), queries, -1)[..., : len(keys)]


def read_line(line: Array, distances: Int[Array, "n"]) -> Float[Array, "heads n"]:
    """Looks distances up in a `BiasLine`. Those past its ends occur only in padding."""
    return jnp.take(line, distances + line.shape[-1] // 2, axis=-1, mode="clip")


def segment_bounds(segments: Segments, wanted: Segments) -> tuple[Segments, Segments]:
    """Returns where each wanted segment starts and ends in its row."""
    ordered = jnp.where(segments > 0, segments, jnp.iinfo(segments.dtype).max)
    search = jax.vmap(jnp.searchsorted)
    return search(ordered, wanted), search(ordered, wanted + 1)


def pad_to_multiple(x: Array, axis: int, multiple: int) -> Array:
    """Pads an axis with zeros, which as segment ids mean padding."""
    return jnp.pad(x, [(0, -size % multiple * (at == axis)) for at, size in enumerate(x.shape)])
