"""How a batch's rows lie on the devices, in training and in decoding alike."""

from collections.abc import Sequence
from typing import TypeVar

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from factsum_jax import hosts

Tree = TypeVar("Tree")


def data_mesh(devices: Sequence[jax.Device] | None = None) -> Mesh:
    """By default of this host's devices alone."""
    return Mesh(np.array(devices or jax.local_devices()), ("data",), axis_types=(AxisType.Auto,))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def row_shards(mesh: Mesh) -> int:
    return mesh.size // mesh.shape.get("tensor", 1)


def shard_rows(tree: Tree, mesh: Mesh, microbatches: int | None = None) -> Tree:
    """Spreads arrays of rows over the mesh, under a new first axis if there are microbatches."""
    if microbatches is None:
        return jax.tree.map(lambda x: hosts.put(x, by_row(mesh)), tree)
    sharding = by_row(mesh, None)
    return jax.tree.map(
        lambda x: hosts.put(x.reshape(microbatches, -1, *x.shape[1:]), sharding), tree
    )


def own_rows(mesh: Mesh, rows: int, microbatches: int = 1) -> set[int]:
    """Those that `shard_rows` gives this host's devices, of microbatches of `rows` each."""
    numbers = np.arange(microbatches * rows).reshape(microbatches, rows)
    parts = by_row(mesh, None).addressable_devices_indices_map(numbers.shape).values()
    return {row for part in parts if part for row in numbers[part].ravel().tolist()}


def by_row(mesh: Mesh, *before: None) -> NamedSharding:
    axes = ("data", "fsdp") if "fsdp" in mesh.shape else "data"
    return NamedSharding(mesh, PartitionSpec(*before, axes))
