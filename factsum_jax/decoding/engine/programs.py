"""Compiles decoding's stages for a mesh. Rows are split over devices, which exchange nothing."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.sharding import Mesh, PartitionSpec

from factsum_jax.distributed.mesh import shard_rows
from factsum_jax.kernels.compiler import compiler_options
from factsum_jax.models.batch import Chunks, Tokens
from factsum_jax.models.chunk_lines import stitched
from factsum_jax.models.layers import States
from factsum_jax.models.mode import Mode
from factsum_jax.models.model import Runner

_BY_ROW = PartitionSpec("data")


class CompilingRunner(Runner):
    """Jits each stage separately. Weights are an argument, so all layers share one program."""

    def __init__(self, mode: Mode, mesh: Mesh) -> None:
        super().__init__(mode)
        # `program(f, module, *constants)(*arrays)` calls `f(*constants, module, *arrays, mode)`.
        self.mesh, self.program = mesh, cache(partial(_bound_to_weights, mesh, mode))

    def __call__(self, stage: Callable, module: Any, *arrays: Any, donate: bool = False) -> Any:
        return self.program(stage, module, donate=donate)(*arrays)

    def weightless(self, stage: Callable, *constants: Any, donate: bool = False) -> Callable:
        return _weightless(self.mesh, stage, constants, donate)

    def over_chunks(self, encode: Callable[[Tokens], States], chunks: Chunks) -> States:
        """Encodes one chunk-sized row at a time, so that one program serves any source length."""
        lines = jax.device_get(chunks.lines)
        in_use = np.flatnonzero(lines.segments.any((0, 2)))
        each = (jax.tree.map(itemgetter(np.s_[:, at]), lines) for at in in_use)
        encoded = [encode(shard_rows(line, self.mesh)) for line in each]
        encoded += encoded[:1] * (lines.ids.shape[1] - len(encoded))  # Filler, never read.
        return self.weightless(_stitched)(encoded, chunks.kept)


def _stitched(lines: list[States], kept: Array) -> States:
    return stitched(jnp.concatenate(lines, axis=1), kept)


@cache
def _weightless(mesh: Mesh, stage: Callable, constants: tuple, donate: bool) -> Callable:
    return _jit(mesh, stage, partial(stage, *constants), _BY_ROW, (0,) if donate else ())


def _bound_to_weights(
    mesh: Mesh, mode: Mode, stage: Callable, module: Any, *constants: Any, donate: bool = False
) -> partial:
    graph, state = nnx.split(module)
    weights, structure = jax.tree.flatten(state)
    return partial(_with_weights(mesh, mode, graph, structure, stage, constants, donate), weights)


@lru_cache(maxsize=16)  # Enough for one engine's programs, which the next engine may reuse.
def _with_weights(
    mesh: Mesh,
    mode: Mode,
    graph: nnx.GraphDef,
    structure: Any,
    stage: Callable,
    constants: tuple,
    donate: bool,
) -> Callable:
    def local(weights: list[Array], *arrays: Any) -> Any:
        module = nnx.merge(graph, jax.tree.unflatten(structure, weights))
        return stage(*constants, module, *arrays, mode)

    return _jit(mesh, stage, local, PartitionSpec(), (1,) if donate else ())


def _jit(
    mesh: Mesh, stage: Callable, local: Callable, first: PartitionSpec, donated: tuple[int, ...]
) -> Callable:
    """Jits `local` to run per device. `first` shards its first argument, and the rest go by row."""

    def whole(*arguments: Any) -> Any:
        specs = first, *(_BY_ROW for _ in arguments[1:])
        each = jax.shard_map(local, mesh=mesh, in_specs=specs, out_specs=_BY_ROW, check_vma=False)
        return each(*arguments)

    whole.__name__ = stage.__name__  # The name shown in profiles.
    options = compiler_options(no_dot_merging=True)
    return jax.jit(whole, donate_argnums=donated, compiler_options=options)
