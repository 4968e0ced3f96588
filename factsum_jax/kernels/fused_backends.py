"""Defines the backends for an accelerator that has a fused attention kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from factsum_jax.kernels.attention import (
    AnyKV,
    AttentionDropout,
    AttentionKernel,
    Bias,
    BiasByDistance,
    BiasLine,
    Heads,
    KeyValues,
    Mask,
    RowCache,
    SegmentMask,
)
from factsum_jax.kernels.backend import Backend, DenseWeights, on_each_device

_USUAL_EXAMPLES = 4  # Rows of 1,024 tokens seldom hold more news articles.


@dataclass(frozen=True, kw_only=True)
class FusedBackend(Backend):
    """Runs attention over whole sequences through a fused kernel."""

    kernel: AttentionKernel

    def attention(
        self, queries: Heads, kv: AnyKV, mask: Mask, drop: AttentionDropout, bias: Bias
    ) -> Heads:
        if isinstance(kv, KeyValues) and isinstance(mask, SegmentMask):
            return on_each_device(self.kernel, self.mesh)(queries, kv, mask, self.dtype, drop, bias)
        return super().attention(queries, kv, mask, drop, bias)

    def position_bias(self, by_distance: BiasByDistance, mask: SegmentMask) -> BiasLine:
        length = mask.queries.shape[1]
        return by_distance(jnp.arange(1 - length, length))


class JoinedBackend(FusedBackend):
    """Trains with a fused QKV projection, for kernels that accept its layout or copy it anyway."""

    def project_heads(self, x: Array, layers: Sequence[DenseWeights], heads: int) -> list[Heads]:
        """Projects by one matmul. XLA concatenates and scales the weights as it casts them."""

        def joined(*arrays: Array) -> Array:
            scaled = (array * layer.scale for array, layer in zip(arrays, layers, strict=True))
            # They are joined head by head, because a mesh's tensor axis splits them by head.
            by_head = [a.reshape(*a.shape[:-1], heads, -1) for a in scaled]
            return jnp.concatenate(by_head, -1).reshape(*arrays[0].shape[:-1], -1)

        weights = DenseWeights(*jax.tree.map(joined, *((w.kernel, w.bias) for w in layers)))
        if pairs := [w.low_rank for w in layers if w.low_rank is not None]:
            # The LoRA A matrices are concatenated, and the B matrices made block-diagonal.
            firsts, seconds = zip(*pairs, strict=True)
            apart = (jnp.kron(jnp.eye(len(pairs))[:, [at]], b) for at, b in enumerate(seconds))
            weights = weights._replace(low_rank=(jnp.concatenate(firsts, -1), joined(*apart)))
        y = self.dense(x, weights).reshape(*x.shape[:2], heads, -1)
        return [part.swapaxes(1, 2) for part in jnp.split(y, len(layers), -1)]


class PackedBackend(JoinedBackend):
    """Trains with cuDNN's packed attention, which reads separate Q, K and V arrays in place."""

    no_dot_merging = True

    def project_heads(self, x: Array, layers: Sequence[DenseWeights], heads: int) -> list[Heads]:
        """Projects by one matmul per layer, since splitting a fused result would copy it."""
        project = super().project_heads
        return [project(x, [weights], heads)[0] for weights in layers]

    def room_for_examples(self, count: int) -> int:
        return max(1 << max(count - 1, 0).bit_length(), _USUAL_EXAMPLES)


class RowCacheBackend(FusedBackend):
    """Decodes with a fused kernel for cross-attention too, which skips each source's padding."""

    reads_padding = False

    def prepare_source_cache(self, kv: KeyValues) -> RowCache:
        return RowCache(*(x.swapaxes(1, 2).astype(self.dtype) for x in kv))

    def attention(
        self, queries: Heads, kv: Any, mask: Mask, drop: AttentionDropout, bias: Bias
    ) -> Heads:
        if isinstance(kv, RowCache):  # The kernel swaps these back, so nothing is moved.
            kv = KeyValues(*(x.swapaxes(1, 2) for x in kv))
        return super().attention(queries, kv, mask, drop, bias)
