"""These are the backends for a CPU. `benchmarks.cpu_kernels` measures what their methods gain."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import DTypeLike

from factsum_jax.kernels.attention import (
    AttentionDropout,
    Bias,
    BiasByDistance,
    Heads,
    KeyValues,
    KVCache,
    Mask,
    SegmentMask,
    bias_matrix,
    softmax_numerators,
)
from factsum_jax.kernels.backend import Backend, State, on_each_device
from factsum_jax.kernels.cpu_attention import FEW_QUERIES, blockwise_attention
from factsum_jax.kernels.cpu_blocks import block_sizes
from factsum_jax.kernels.matmul import cast_einsum
from factsum_jax.kernels.recompute import Function
from factsum_jax.kernels.reductions import row_sum

_FEW_ROWS = 128  # Up to this many, a matmul's time goes into reading the weights.


class _F32Activations(Backend):
    """A CPU has bf16 instructions for matmuls alone, and pays for any arithmetic that is redone."""

    @property
    def activation_dtype(self) -> DTypeLike:
        return jnp.float32

    def keeping_little(self, layer: Function, in_scan: bool) -> Function:
        return layer


@dataclass(frozen=True)
class CpuBackend(_F32Activations):
    """Trains on a CPU."""

    blockwise: bool = True  # Whether attention over long rows runs example by example.
    longest_source: int | None = None  # If this is known, fewer sizes of block are compiled.

    def attention(
        self,
        queries: Heads,
        kv: KeyValues | KVCache,
        mask: Mask,
        drop: AttentionDropout,
        bias: Bias,
    ) -> Heads:
        if isinstance(kv, KeyValues) and isinstance(mask, SegmentMask) and self._in_blocks(mask):
            kernel = partial(blockwise_attention, longest=self.longest_source)
            return on_each_device(kernel, self.mesh)(queries, kv, mask, self.dtype, drop, bias)
        return super().attention(queries, kv, mask, drop, bias)

    def position_bias(self, by_distance: BiasByDistance, mask: SegmentMask) -> Bias:
        """Gives blockwise attention only a band around the diagonal, to cut its blocks from."""
        if not self._in_blocks(mask):
            return super().position_bias(by_distance, mask)
        length = mask.queries.shape[1]
        sizes = block_sizes(length, length, self.longest_source)
        queries, window = map(max, zip(*sizes, strict=True))
        return bias_matrix(by_distance, queries, range(-window, window))

    def global_norm(self, grads: nnx.State) -> Array:
        """Adds the squares slice by slice. XLA would store them all, and add them one by one."""
        if self.mesh and self.mesh.size > self.mesh.shape["data"]:
            return super().global_norm(grads)  # Sharded weights would have to exchange slices.

        def squares(x: Array) -> Array:
            slices = math.gcd(len(x), 16) if x.size > 2**16 else 1  # Slices are slow to compile.
            return sum(map(jnp.square, jnp.split(x, slices)), jnp.zeros(())).sum()

        return jnp.sqrt(sum(map(squares, jax.tree.leaves(grads))))

    def update_if(self, wanted: Array, update: Callable[[State], State], state: State) -> State:
        """Branches, because a CPU would copy the whole state in order to select from it."""
        return jax.lax.cond(wanted, update, lambda same: same, state)

    def _in_blocks(self, mask: SegmentMask) -> bool:
        return self.blockwise and not mask.causal and mask.queries.shape[1] > FEW_QUERIES


@dataclass(frozen=True)
class CpuDecodingBackend(_F32Activations):
    """Decodes on a CPU, where a step's time goes into reading the weights and the KV cache.

    A CPU streams through a matmul's first operand, but copies the second or reads it in strides.
    So the large operand goes first, and kernels are kept transposed, as (outputs, inputs).
    """

    def prepare_weight(self, weight: Any, is_kernel: bool) -> Any:
        return super().prepare_weight(weight.T if is_kernel else weight, is_kernel)

    def matmul(self, x: Array, kernel: Array) -> Array:
        rows = x.reshape(-1, x.shape[-1])
        if len(rows) > _FEW_ROWS:
            return cast_einsum("...i,oi->...o", x, kernel, self.dtype)
        return self._large_first("oi,ni->on", kernel, rows).reshape(*x.shape[:-1], -1)

    def unembed(self, x: Array, table: Array) -> Array:
        return self.matmul(x, table)  # A table is (outputs, inputs) already.

    def attention(
        self,
        queries: Heads,
        kv: KeyValues | KVCache,
        mask: Mask,
        drop: AttentionDropout,
        bias: Bias,
    ) -> Heads:
        if isinstance(kv, KeyValues):  # The encoder has no cache to stream through.
            return super().attention(queries, kv, mask, drop, bias)
        scores = self._large_first("bhkd,bhdq->bhkq", kv.keys, queries.mT)
        weights = softmax_numerators(scores, mask, bias)
        return self._large_first("bhdk,bhkq->bhdq", kv.values, weights.mT) / row_sum(weights)

    def _large_first(self, equation: str, large: Array, small: Array) -> Array:
        """Returns the transpose of a matmul, and keeps XLA from swapping its operands back."""
        return jax.lax.optimization_barrier(cast_einsum(equation, large, small, self.dtype)).mT
