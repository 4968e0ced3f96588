"""Defines the CPU backends. `benchmarks.cpu_kernels` measures what each method gains."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import DTypeLike

from factsum_jax.kernels.attention import (
    AnyKV,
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
from factsum_jax.kernels.cpu.attention import FEW_QUERIES, blockwise_attention
from factsum_jax.kernels.cpu.blocks import block_sizes
from factsum_jax.kernels.cpu.int8 import SMALLEST_SCALE, Quantised, quantise, rotate
from factsum_jax.kernels.cpu.streaming import streaming_matmul
from factsum_jax.kernels.matmul import cast_einsum
from factsum_jax.kernels.recompute import Function
from factsum_jax.kernels.reductions import row_sum

_FEW_ROWS = 128  # Up to this many, a matmul's time goes into reading the weights.
_STREAMED_BEAMS = range(2, 9)  # For one beam, or more than 8, XLA's matmul is quicker.


class _F32Activations(Backend):
    """Keeps activations in f32 and recomputes none: a CPU has bf16 for matmuls only."""

    @property
    def activation_dtype(self) -> DTypeLike:
        return jnp.float32

    def rematerialise_selectively(self, layer: Function, in_scan: bool) -> Function:
        """Only jits the layer, so that a stack's layers are traced and differentiated once."""
        return cast(Function, jax.jit(layer))


@dataclass(frozen=True)
class CpuBackend(_F32Activations):
    blockwise: bool = True  # Whether attention over long rows runs example by example.
    longest_source: int | None = None  # If known, fewer block sizes are compiled.

    def attention(
        self, queries: Heads, kv: AnyKV, mask: Mask, drop: AttentionDropout, bias: Bias
    ) -> Heads:
        if isinstance(kv, KeyValues) and isinstance(mask, SegmentMask) and self._in_blocks(mask):
            kernel = partial(blockwise_attention, longest=self.longest_source)
            return on_each_device(kernel, self.mesh)(queries, kv, mask, self.dtype, drop, bias)
        return super().attention(queries, kv, mask, drop, bias)

    def position_bias(self, by_distance: BiasByDistance, mask: SegmentMask) -> Bias:
        """Returns only a band around the diagonal if attention is blockwise."""
        if not self._in_blocks(mask):
            return super().position_bias(by_distance, mask)
        length = mask.queries.shape[1]
        sizes = block_sizes(length, length, self.longest_source)
        queries, window = map(max, zip(*sizes, strict=True))
        return bias_matrix(by_distance, queries, range(-window, window))

    def global_norm(self, grads: nnx.State) -> Array:
        """Sums the squares in slices, which vectorises. XLA would add them one by one."""
        if self.mesh and self.mesh.size > self.mesh.shape["data"]:
            return super().global_norm(grads)  # Sharded weights would have to exchange slices.

        def squares(x: Array) -> Array:
            slices = math.gcd(len(x), 16) if x.size > 2**16 else 1  # Slices are slow to compile.
            return sum(map(jnp.square, jnp.split(x, slices)), jnp.zeros(())).sum()

        return jnp.sqrt(sum(map(squares, jax.tree.leaves(grads))))

    def update_if(self, wanted: Array, update: Callable[[State], State], state: State) -> State:
        """Uses `lax.cond`, because a select would copy the whole state on a CPU."""
        return jax.lax.cond(wanted, update, lambda same: same, state)

    def _in_blocks(self, mask: SegmentMask) -> bool:
        return self.blockwise and not mask.causal and mask.queries.shape[1] > FEW_QUERIES


@dataclass(frozen=True)
class CpuDecodingBackend(_F32Activations):
    """Decodes on a CPU, where a step's time goes into reading the weights and the KV cache.

    A CPU streams through a matmul's first operand, but copies the second or reads it in strides.
    So the large operand goes first, and kernels are kept transposed, as (outputs, inputs).
    """

    streams: bool = False  # Whether a few beams read an f32 KV cache by `streaming_matmul`.

    def prepare_weight(self, weight: Any, is_kernel: bool) -> Any:
        return super().prepare_weight(weight.T if is_kernel else weight, is_kernel)

    def matmul(self, x: Array, kernel: Array) -> Array:
        multiply, rows = partial(cast_einsum, dtype=self.dtype), x.reshape(-1, x.shape[-1])
        return _times_transposed(multiply, rows, kernel).reshape(*x.shape[:-1], -1)

    def unembed(self, x: Array, table: Array) -> Array:
        return self.matmul(x, table)  # A table is (outputs, inputs) already.

    def attention(
        self, queries: Heads, kv: AnyKV, mask: Mask, drop: AttentionDropout, bias: Bias
    ) -> Heads:
        """Runs long sequences one head at a time, so that the scores stay in the CPU's cache."""
        if isinstance(kv, KVCache):
            return self.attend_to_cache(queries, kv, mask, bias)
        if queries.shape[2] <= FEW_QUERIES:
            return super().attention(queries, kv, mask, drop, bias)

        def one_head(qkv_and_bias: tuple[list[Array], Bias]) -> Array:
            query, *kv = (x[:, None] for x in qkv_and_bias[0])
            cache = self.prepare_cache(KeyValues(*kv))
            return self.attention(query, cache, mask, drop, qkv_and_bias[1])[:, 0]

        by_head = [x.swapaxes(0, 1) for x in (queries, *kv)]
        return jax.lax.map(one_head, (by_head, bias)).swapaxes(0, 1)

    def attend_to_cache(self, queries: Heads, cache: KVCache, mask: Mask, bias: Bias) -> Heads:
        weights = softmax_numerators(self._times_cached(queries, cache.keys), mask, bias)
        return self._times_cached(weights, cache.values) / row_sum(weights)

    def _times_cached(self, x: Array, cached: Array) -> Array:
        """Multiplies each head's rows by its cached keys or values."""
        if self.streams and x.shape[2] in _STREAMED_BEAMS and self.dtype == jnp.float32:
            return streaming_matmul(x, cached)
        return cast_einsum("bhqi,bhio->bhqo", x, cached, self.dtype)


@dataclass(frozen=True)
class Int8Backend(CpuDecodingBackend):
    """Decodes on a CPU, with the dense layers, the output layer and most attention in int8."""

    def prepare_weight(self, weight: Any, is_kernel: bool) -> Quantised:
        return _quantise_weight(super().prepare_weight(weight, is_kernel))

    def matmul(self, x: Array, kernel: Any) -> Array:
        rows = quantise(rotate(x.reshape(-1, x.shape[-1])))
        multiply = partial(jnp.einsum, preferred_element_type=jnp.int32)
        sums = _times_transposed(multiply, rows.values, kernel.values)
        return (sums * rows.scales * kernel.scales.T).reshape(*x.shape[:-1], -1)

    def prepare_cache(self, kv: KeyValues) -> KVCache:
        """Quantises keys (rotated) and values, with a scale for each head and position."""
        keys = jax.tree.map(jnp.matrix_transpose, quantise(rotate(kv.keys)))
        return KVCache(keys, quantise(kv.values))

    def attend_to_cache(self, queries: Heads, cache: KVCache, mask: Mask, bias: Bias) -> Heads:
        """Folds each value's scale into its attention weight, as a logarithm before the softmax.

        A query's largest weight is then 1, so the weights are quantised with no scale to find.
        Dividing the scales out again gives the softmax's true denominator.
        """
        keys, values = cache
        rows, scales = quantise(rotate(queries)), jnp.maximum(values.scales.mT, SMALLEST_SCALE)
        scores = _int8_matmul(rows.values, keys.values) * rows.scales * keys.scales
        weights = softmax_numerators(scores + jnp.log(scales), mask, bias)
        sums = _int8_matmul((127 * weights + 0.5).astype(jnp.int8), values.values)
        return sums / (127 * row_sum(weights * (1 / scales)))


def _times_transposed(multiply: Callable[..., Array], rows: Array, kernel: Array) -> Array:
    """Computes `rows @ kernel.T` by an einsum, with the kernel first if the rows are few."""
    if len(rows) > _FEW_ROWS:
        return multiply("ni,oi->no", rows, kernel)
    # The barrier keeps XLA from swapping the operands back.
    return jax.lax.optimization_barrier(multiply("oi,ni->on", kernel, rows)).T


_int8_matmul = partial(jnp.matmul, preferred_element_type=jnp.int32)
_quantise_weight = jax.jit(lambda weight: quantise(rotate(weight)))
