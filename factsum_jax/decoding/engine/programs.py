"""Compiles decoding's stages. A program runs on whichever device holds its arguments."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from operator import itemgetter
from threading import Lock
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from factsum_jax.kernels.compiler import compiler_options
from factsum_jax.models.batch import Chunks, Tokens
from factsum_jax.models.chunk_lines import stitched
from factsum_jax.models.layers import States
from factsum_jax.models.mode import Mode
from factsum_jax.models.model import Runner

_making = Lock()  # Or two workers could each make the same program, and compile it twice.


class CompilingRunner(Runner):
    """Jits each stage separately. Weights are an argument, so all layers share one program."""

    def __init__(self, mode: Mode) -> None:
        super().__init__(mode)
        # `program(f, module, *constants)(*arrays)` calls `f(*constants, module, *arrays, mode)`.
        self.program = cache(partial(_bound_to_weights, mode))

    def __call__(self, stage: Callable, module: Any, *arrays: Any, donate: bool = False) -> Any:
        return self.program(stage, module, donate=donate)(*arrays)

    def weightless(self, stage: Callable, *constants: Any, donate: bool = False) -> Callable:
        with _making:
            return _weightless(stage, constants, donate)

    def over_chunks(self, encode: Callable[[Tokens], States], chunks: Chunks) -> States:
        """Encodes one chunk-sized row at a time, so that one program serves any source length."""
        in_use = np.flatnonzero(np.any(chunks.lines.segments, (0, 2)))
        encoded = [encode(jax.tree.map(itemgetter(np.s_[:, at]), chunks.lines)) for at in in_use]
        encoded += encoded[:1] * (chunks.lines.ids.shape[1] - len(encoded))  # Filler, never read.
        return self.weightless(_stitched)(encoded, chunks.kept)


def _stitched(lines: list[States], kept: Array) -> States:
    return stitched(jnp.concatenate(lines, axis=1), kept)


@cache
def _weightless(stage: Callable, constants: tuple, donate: bool) -> Callable:
    return _jit(stage, partial(stage, *constants), (0,) if donate else ())


def _bound_to_weights(
    mode: Mode, stage: Callable, module: Any, *constants: Any, donate: bool = False
) -> partial:
    graph, state = nnx.split(module)
    weights, structure = jax.tree.flatten(state)
    with _making:
        return partial(_with_weights(mode, graph, structure, stage, constants, donate), weights)


@lru_cache(maxsize=16)  # Enough for one engine's programs, which the next engine may reuse.
def _with_weights(
    mode: Mode, graph: nnx.GraphDef, structure: Any, stage: Callable, constants: tuple, donate: bool
) -> Callable:
    def with_module(weights: list[Array], *arrays: Any) -> Any:
        module = nnx.merge(graph, jax.tree.unflatten(structure, weights))
        return stage(*constants, module, *arrays, mode)

    return _jit(stage, with_module, (1,) if donate else ())


def _jit(stage: Callable, function: Any, donated: tuple[int, ...]) -> Callable:
    function.__name__ = stage.__name__  # The name shown in profiles.
    options = compiler_options(no_dot_merging=True)
    return jax.jit(function, donate_argnums=donated, compiler_options=options)
