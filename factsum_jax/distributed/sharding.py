"""Says how weights are sharded over the mesh. `mesh.py` shards the batch's rows.

| mesh axis | splits the batch's rows | splits the weights                            |
|-----------|-------------------------|-----------------------------------------------|
| data      | yes                     | no                                            |
| fsdp      | yes                     | yes, and each layer's are gathered when used  |
| tensor    | no                      | yes, and each device multiplies by its part   |
"""

from typing import Any

import jax
from flax import nnx
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from factsum_jax.distributed.mesh import Tree

# These map a parameter's logical axes to the mesh's. Any other axis is whole on every device.
RULES = {"embed": "fsdp", "heads": "tensor", "mlp": "tensor", "vocab": "tensor"}
WHILE_IN_USE = {logical: axis for logical, axis in RULES.items() if axis != "fsdp"}


def shardings(tree: Tree, mesh: Mesh, rules: dict[str, str] = RULES) -> Tree:
    """Returns a sharding for each parameter, or for each array of an optimiser's state."""
    split = {logical: axis for logical, axis in rules.items() if mesh.shape.get(axis, 1) > 1}

    def of(node: Any) -> Any:
        spec = PartitionSpec(*map(split.get, getattr(node, "logical_axes", ())))
        return jax.tree.map(lambda _: NamedSharding(mesh, spec), node)

    return jax.tree.map(of, tree, is_leaf=lambda node: isinstance(node, nnx.Variable))
