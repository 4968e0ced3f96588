"""How a run's weights lie on the devices. `factsum_jax.distributed.mesh` places the rows.

| mesh axis | splits the batch's rows | splits the weights                            |
|-----------|-------------------------|-----------------------------------------------|
| data      | yes                     | no                                            |
| fsdp      | yes                     | yes, and each layer's are gathered when used  |
| tensor    | no                      | yes, and each device multiplies by its part   |
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
from flax import nnx
from jax import Array
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from factsum_jax.console.errors import InputError
from factsum_jax.distributed.mesh import Tree, by_row, device_grid
from factsum_jax.kernels.dropout import skipped
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.mode import Kernel, Mode, Placement
from factsum_jax.settings.schema import BatchConfig, MeshConfig
from factsum_jax.training.automatic import shape_of

# From a parameter's logical axes to the mesh's. Any other axis is whole on every device.
RULES = {"embed": "fsdp", "heads": "tensor", "mlp": "tensor", "vocab": "tensor"}
_IN_USE = {logical: axis for logical, axis in RULES.items() if axis != "fsdp"}


def training_mesh(config: MeshConfig, model: Architecture, devices: Sequence[jax.Device]) -> Mesh:
    sizes = mesh_sizes(config, model, len(devices))
    return Mesh(device_grid(sizes, devices), (*sizes,), axis_types=(AxisType.Auto,) * 3)


def mesh_sizes(config: MeshConfig, model: Architecture, devices: int) -> dict[str, int]:
    """Refuses a mesh that does not fit the devices or the model."""
    data = config.data or max(devices // (config.fsdp * config.tensor), 1)
    sizes = {"data": data, "fsdp": config.fsdp, "tensor": config.tensor}
    if (needed := math.prod(sizes.values())) != devices:
        shown = " x ".join(f"mesh.{axis} {size}" for axis, size in sizes.items())
        raise InputError(
            f"The mesh, {shown}, has {needed} devices, and there are {devices}. Change one of them."
        )
    lengths = {
        "embed": [model.width],
        "vocab": [model.padded_vocab],
        "heads": [stack.heads for stack in model.stacks],
        "mlp": [model.width, *(stack.mlp for stack in model.stacks)],  # With the BIO head's.
    }
    for logical, counts in lengths.items():
        if (common := math.gcd(*counts)) % sizes[axis := RULES[logical]]:
            raise InputError(
                f"mesh.{axis} is {sizes[axis]}, which does not divide the model's {logical} axis. "
                f"Choose a divisor of {common}."
            )
    return sizes


def shardings(tree: Tree, mesh: Mesh, rules: dict[str, str] = RULES) -> Tree:
    """For parameters, or an optimiser's state, which has their axes."""
    split = {logical: axis for logical, axis in rules.items() if mesh.shape.get(axis, 1) > 1}

    def of(node: Any) -> Any:
        spec = PartitionSpec(*map(split.get, getattr(node, "logical_axes", ())))
        return jax.tree.map(lambda _: NamedSharding(mesh, spec), node)

    return jax.tree.map(of, tree, is_leaf=lambda node: isinstance(node, nnx.Variable))


@dataclass(frozen=True)
class OnMesh(Placement):
    """Left to itself, the compiler may keep FSDP's weights apart and gather the batch instead."""

    mesh: Mesh

    def weights(self, weights: nnx.State) -> nnx.State:
        return jax.lax.with_sharding_constraint(weights, shardings(weights, self.mesh, _IN_USE))

    def rows(self, x: Array) -> Array:
        return jax.lax.with_sharding_constraint(x, by_row(self.mesh))

    def local(self, kernel: Kernel) -> Kernel:
        rows, tensor = by_row(self.mesh).spec, "tensor" if "tensor" in self.mesh.shape else None
        heads = PartitionSpec(*rows, tensor)
        specs = heads, heads, heads, rows, rows, rows, PartitionSpec(tensor)

        def on_device(mode: Mode, *inputs: Any) -> Array:
            *arrays, seeds, bias = inputs
            if tensor and seeds is not None:  # A head's dropout goes by its number among them all.
                seeds = skipped(seeds, jax.lax.axis_index(tensor) * arrays[0].shape[1])
            return kernel(*arrays, replace(mode, seeds=seeds), **bias)

        def spread(*inputs: Any, **bias: Array) -> Array:
            *arrays, mode = inputs
            where: dict[str, Any] = {"mesh": self.mesh, "in_specs": specs, "out_specs": heads}
            each = jax.shard_map(partial(on_device, mode), **where, check_vma=False)
            return each(*arrays, mode.seeds, bias)

        return spread if self.mesh.size > 1 else kernel


def layer_handling(config: MeshConfig) -> tuple[bool, bool]:
    """Whether layers are rematerialised, and whether they are scanned.

    Without both, FSDP would come to hold every layer's gathered weights at once. Without a scan, a
    compiler may run all the second passes early, and so save nothing.
    """
    again = config.fsdp > 1 if config.rematerialise is None else config.rematerialise
    return again, (again or config.fsdp > 1) if config.scan_layers is None else config.scan_layers


def microbatch_layout(batch: BatchConfig, shards: int) -> tuple[int, int]:
    """The fewest microbatches that hold a step's rows, and the rows in each, over all devices."""
    rows, source, _ = shape_of(batch)
    most_per_shard = max((batch.microbatch_tokens or 0) // source, 1)
    count = math.ceil(rows / (most_per_shard * shards))
    return count, math.ceil(rows / (count * shards)) * shards
