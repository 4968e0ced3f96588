"""The backend is the one object through which a model reaches the hardware.

`Backend` computes everything in the plain way, and is right on any device. Its subclasses replace
parts with faster kernels, and `choose.py` picks one for the device.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import DTypeLike
from jaxtyping import Float

from factsum_jax.distributed.mesh import by_row
from factsum_jax.distributed.sharding import WHILE_IN_USE, shardings
from factsum_jax.kernels.attention import (
    NO_DROPOUT,
    AnyKV,
    AttentionDropout,
    AttentionKernel,
    Bias,
    BiasByDistance,
    Heads,
    KeyValues,
    KVCache,
    Mask,
    SegmentMask,
    SourceCache,
    bias_matrix,
    plain_attention,
)
from factsum_jax.kernels.dropout import skip_ahead
from factsum_jax.kernels.matmul import matmul
from factsum_jax.kernels.norms import bf16_norm, plain_norm
from factsum_jax.kernels.recompute import Function, kept, recomputing

State = TypeVar("State")


class DenseWeights(NamedTuple):
    kernel: Any  # For decoding, this is in the form that `prepare_weight` gives.
    bias: Float[Array, "outputs"] | None
    scale: float = 1.0  # Multiplies the layer's output.
    low_rank: tuple[Array, Array] | None = None  # LoRA's A and B. A @ B is added to the kernel.


@dataclass(frozen=True)
class Backend:
    dtype: DTypeLike = jnp.float32  # Matmuls cast their operands to this.
    mesh: Mesh | None = None  # Without one, the compiler alone decides how arrays are sharded.

    reads_padding: ClassVar[bool] = True  # Whether decoding reads the cross KV cache's padding.
    no_dot_merging: ClassVar[bool] = False  # Whether to turn off XLA's merging of matmuls.

    @property
    def activation_dtype(self) -> DTypeLike:
        """Returns the dtype that activations are stored in. Elementwise arithmetic is in f32."""
        return self.dtype

    def store(self, x: Array) -> Array:
        """Casts an activation to `activation_dtype`, and saves it for the backward pass."""
        return kept(x.astype(self.activation_dtype))

    def rematerialise_selectively(self, layer: Function, in_scan: bool) -> Function:
        """Wraps a layer so that the backward pass recomputes whatever it did not `store`."""
        return recomputing(layer, in_scan)

    def matmul(
        self, x: Float[Array, "batch length inputs"], kernel: Array
    ) -> Float[Array, "batch length outputs"]:
        stored = self.activation_dtype
        return matmul("bli,io->blo", x.astype(stored), kernel, self.dtype, stored)

    def dense(
        self, x: Float[Array, "batch length inputs"], weights: DenseWeights
    ) -> Float[Array, "batch length outputs"]:
        y = self.matmul(x, weights.kernel)
        if weights.low_rank is not None:
            y += self.matmul(self.store(self.matmul(x, weights.low_rank[0])), weights.low_rank[1])
        if weights.bias is not None:  # Cast after broadcasting, to sum its gradient in f32.
            y += jnp.broadcast_to(weights.bias, y.shape).astype(y.dtype)
        return self.store(y * weights.scale)

    def project_heads(self, x: Array, layers: Sequence[DenseWeights], heads: int) -> list[Heads]:
        """Applies each of attention's dense layers to `x`, and splits the results into heads."""
        outputs = (self.dense(x, weights) for weights in layers)
        return [y.reshape(*y.shape[:2], heads, -1).swapaxes(1, 2) for y in outputs]

    def normalise(self, x: Array, scale: Array, bias: Array | None, epsilon: float) -> Array:
        """Computes layer norm or, with no bias, RMS norm."""
        norm = plain_norm if self.activation_dtype == jnp.float32 else bf16_norm
        return self.store(norm(x, scale, bias, epsilon))

    def unembed(
        self, x: Float[Array, "batch length embed"], table: Float[Array, "vocab embed"]
    ) -> Float[Array, "batch length vocab"]:
        """Multiplies by the transpose of an embedding table. The logits are in f32."""
        return matmul("ble,ve->blv", x, table, self.dtype)

    def attention(
        self, queries: Heads, kv: AnyKV, mask: Mask, drop: AttentionDropout, bias: Bias
    ) -> Heads:
        """Computes multi-head attention.

        Except in a decoding step, `bias` must have the layout that `position_bias` returns.
        """
        return plain_attention(queries, kv, mask, self.dtype, drop, bias)

    def position_bias(self, by_distance: BiasByDistance, mask: SegmentMask) -> Bias:
        """Lays out a relative position bias for self-attention, in the form that `attention` reads.

        One bias serves a whole packed row, because each example is contiguous.
        """
        length = mask.queries.shape[1]
        return bias_matrix(by_distance, length, range(length))

    def room_for_examples(self, count: int) -> int | None:
        """Returns `SegmentMask.most_examples` for a batch whose fullest row has `count` examples.

        It is None if attention has no use for it, or else rounded up, to limit recompilation.
        """
        return None

    def prepare_weight(self, weight: Any, is_kernel: bool) -> Any:
        """Converts a kernel or an embedding table, once, to the form that decoding uses."""
        return weight.astype(self.dtype, copy=False)

    def prepare_cache(self, kv: KeyValues) -> KVCache:
        """Converts keys and values to the form that `attention` reads in decoding."""
        return KVCache(kv.keys.mT.astype(self.dtype), kv.values.astype(self.dtype))

    def prepare_source_cache(self, kv: KeyValues) -> SourceCache:
        """Converts a source's keys and values, which are written only once, in the same way."""
        return self.prepare_cache(kv)

    def gather_weights(self, weights: nnx.State) -> nnx.State:
        """All-gathers FSDP-sharded weights. Left alone, XLA might gather the batch instead."""
        if self.mesh is None or self.mesh.shape.get("fsdp", 1) == 1:
            return weights

        def gathered(path: tuple, weight: Array, whole: NamedSharding) -> Array:
            if jax.tree_util.DictKey("kernel") in path:
                return _gather_kernel(weight, whole, self.dtype)
            return jax.lax.with_sharding_constraint(weight, whole)

        targets = shardings(weights, self.mesh, WHILE_IN_USE)
        return jax.tree.map_with_path(gathered, weights, targets)

    def shard_activations(self, x: Array) -> Array:
        """Keeps each row of the batch on the devices that it started on."""
        return x if self.mesh is None else jax.lax.with_sharding_constraint(x, by_row(self.mesh))

    def sum_over_replicas(
        self, function: Callable[["Backend", Any, Any], State], shared: Any, microbatches: Any
    ) -> State:
        """Runs `function(backend, shared, local_rows)` on each replica, and sums by one all-reduce.

        XLA would otherwise all-reduce some gradients once per use and microbatch. If the weights
        are sharded, this just calls `function`, because no device has a whole replica.
        """
        if self.mesh is None or not 1 < self.mesh.size == self.mesh.shape["data"]:
            return function(self, shared, microbatches)

        def replica(*inputs: Any) -> State:
            return jax.lax.psum(function(replace(self, mesh=None), *inputs), "data")

        whole, rows = PartitionSpec(), by_row(self.mesh, None).spec
        each = jax.shard_map(
            replica, mesh=self.mesh, in_specs=(whole, rows), out_specs=whole, check_vma=False
        )
        return each(shared, microbatches)

    def global_norm(self, grads: nnx.State) -> Array:
        return optax.tree.norm(grads)

    def update_if(self, wanted: Array, update: Callable[[State], State], state: State) -> State:
        """Returns `update(state)` if `wanted`, else `state`. `lax.cond` would stall the host."""
        return optax.tree.where(wanted, update(state), state)


@partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _gather_kernel(weight: Array, whole: NamedSharding, dtype: DTypeLike) -> Array:
    """All-gathers a kernel in the matmul dtype, to send fewer bytes. Its gradient stays in f32."""
    return jax.lax.with_sharding_constraint(weight.astype(dtype), whole).astype(weight.dtype)


_gather_kernel.defvjp(
    lambda weight, whole, dtype: (_gather_kernel(weight, whole, dtype), None),
    lambda whole, dtype, _, gradient: (gradient,),
)


def on_each_device(kernel: AttentionKernel, mesh: Mesh | None) -> AttentionKernel:
    """Wraps a kernel in `shard_map` over rows and heads, since XLA cannot partition it."""
    if mesh is None or mesh.size == 1:
        return kernel
    rows, tensor = by_row(mesh).spec, "tensor" if "tensor" in mesh.shape else None
    heads = PartitionSpec(*rows, tensor)

    def sharded(
        queries: Heads,
        kv: KeyValues,
        mask: SegmentMask,
        dtype: DTypeLike,
        drop: AttentionDropout = NO_DROPOUT,
        bias: Bias = None,
    ) -> Heads:
        def local(queries: Heads, kv: KeyValues, segments: tuple, seeds: Any, bias: Bias) -> Heads:
            if tensor and seeds is not None:  # A head's dropout mask depends on its global index.
                seeds = skip_ahead(seeds, jax.lax.axis_index(tensor) * queries.shape[1])
            local_mask = mask._replace(queries=segments[0], keys=segments[1])
            return kernel(queries, kv, local_mask, dtype, drop._replace(seeds=seeds), bias)

        specs = heads, heads, rows, rows, PartitionSpec(tensor)
        each = jax.shard_map(local, mesh=mesh, in_specs=specs, out_specs=heads, check_vma=False)
        return each(queries, kv, (mask.queries, mask.keys), drop.seeds, bias)

    return sharded
