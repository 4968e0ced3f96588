"""Arranges devices into a mesh, and shards a batch's rows over it, in training and decoding."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from factsum_jax.console.progress import log

Tree = TypeVar("Tree")


def device_grid(sizes: Mapping[str, int], devices: Sequence[jax.Device]) -> np.ndarray:
    """Arranges devices along the axes of `sizes`, ordered from least to most communication.

    A slice is a GPU node or a TPU slice. Links within one are much faster than those between two,
    so the earliest possible axes are the ones that cross slices.
    """
    slices, shape = Counter(map(_slice_of, devices)), [*sizes.values()]
    if len(slices) == 1:
        return mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True)
    if len(set(slices.values())) > 1:  # JAX has no layout for these.
        log.warning("The nodes have unequal numbers of devices, so any mesh axis may cross them.")
        return np.array(sorted(devices, key=lambda d: (_slice_of(d), d.id))).reshape(shape)
    across: dict[str, int] = {}
    for axis, size in sizes.items():
        across[axis] = math.gcd(size, len(slices) // math.prod(across.values()))
    if across.get("tensor", 1) > 1:
        log.warning(
            f"mesh.tensor is {sizes['tensor']}, so every layer waits for the links between nodes. "
            f"Choose a divisor of a node's {len(devices) // len(slices)} devices."
        )
    within = [size // across[axis] for axis, size in sizes.items()]
    return mesh_utils.create_hybrid_device_mesh(
        within, [*across.values()], devices, allow_split_physical_axes=True
    )


def _slice_of(device: jax.Device) -> int:
    return getattr(device, "slice_index", 0)


def data_mesh(devices: Sequence[jax.Device] | None = None) -> Mesh:
    """Returns a mesh for data parallelism alone, by default of this host's devices."""
    return Mesh(np.array(devices or jax.local_devices()), ("data",), axis_types=(AxisType.Auto,))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def local_rows(mesh: Mesh, *counts: int) -> list[int]:
    """Lists, in order, the rows of the global batch that lie on this host's devices.

    `counts` is `(rows,)` or `(microbatches, rows in each)`.
    """
    numbers = np.arange(np.prod(counts)).reshape(-1, counts[-1])
    parts = by_row(mesh, None).addressable_devices_indices_map(numbers.shape).values()
    return sorted({row for part in parts if part for row in numbers[part].ravel().tolist()})


def shard_local_rows(tree: Tree, mesh: Mesh, *counts: int) -> Tree:
    """Builds the global batch from arrays that hold only this host's `local_rows`."""
    sharding = by_row(mesh, *(None for _ in counts[1:]))

    def shard(x: np.ndarray) -> jax.Array:
        local, whole = x.reshape(*counts[:-1], -1, *x.shape[1:]), (*counts, *x.shape[1:])
        return jax.make_array_from_process_local_data(sharding, local, whole)

    return jax.tree.map(shard, tree)


def by_row(mesh: Mesh, *before: None) -> NamedSharding:
    axes = ("data", "fsdp") if "fsdp" in mesh.shape else "data"
    return NamedSharding(mesh, PartitionSpec(*before, axes))
