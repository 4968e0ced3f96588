"""Compiles decoding's stages for a mesh. Each device has its own rows, and exchanges nothing."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import jax
from flax import nnx
from jax import Array
from jax.sharding import Mesh, PartitionSpec

from factsum_jax.kernels.compiler import compiler_options
from factsum_jax.models.mode import Mode

Program = Callable[..., Any]
_BY_ROW = PartitionSpec("data")


@cache
def compiled(mesh: Mesh, function: Program, *constants: Any) -> Program:
    """Compiles a function that has no weights, with its first arguments fixed."""
    return _jit(mesh, function, partial(function, *constants), _BY_ROW, ())


def compiled_for_each(
    mesh: Mesh,
    mode: Mode,
    modules: Sequence[Any],
    function: Program,
    *constants: Any,
    donate: bool = False,
) -> list[partial]:
    """Returns `lambda *arrays: function(*constants, module, *arrays, mode)` for each module.

    The modules have the same shapes, so they share one compiled program, which takes the weights as
    an argument. With `donate`, the first array's buffer is reused for the result.
    """
    graph, structure = nnx.graphdef(modules[0]), jax.tree.structure(nnx.state(modules[0]))
    shared = _with_weights(mesh, mode, graph, structure, function, constants, donate)
    return [partial(shared, jax.tree.leaves(nnx.state(module))) for module in modules]


@lru_cache(maxsize=16)  # This holds one engine's, which the next engine may be able to reuse.
def _with_weights(
    mesh: Mesh,
    mode: Mode,
    graph: nnx.GraphDef,
    structure: Any,
    function: Program,
    constants: tuple,
    donate: bool,
) -> Program:
    def local(weights: list[Array], *arrays: Any) -> Any:
        module = nnx.merge(graph, jax.tree.unflatten(structure, weights))
        return function(*constants, module, *arrays, mode)

    return _jit(mesh, function, local, PartitionSpec(), (1,) if donate else ())


def _jit(
    mesh: Mesh, named_after: Program, local: Program, first: PartitionSpec, donated: tuple[int, ...]
) -> Program:
    """Splits the first argument as `first` says, and the others by row."""

    def whole(*arguments: Any) -> Any:
        specs = first, *(_BY_ROW for _ in arguments[1:])
        each = jax.shard_map(local, mesh=mesh, in_specs=specs, out_specs=_BY_ROW, check_vma=False)
        return each(*arguments)

    whole.__name__ = named_after.__name__
    options = compiler_options(matmuls_apart=True)
    return jax.jit(whole, donate_argnums=donated, compiler_options=options)
