"""The compiled side of generation: a model on a mesh, and the arrays of the rows that it decodes.

Every device works on its own rows, and they exchange nothing. The encoder is compiled one layer at
a time, so a new source length costs a twelfth of the compilation, and sources need little padding.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Bool, Int

from factsum_jax.decoding import beam_search
from factsum_jax.decoding.rules import Search, Steering
from factsum_jax.machine import compiler_options
from factsum_jax.models.attention import Attention, Stored, Tokens
from factsum_jax.models.cache import Cache, fitted, resized
from factsum_jax.models.encoder_decoder import EncoderDecoder
from factsum_jax.models.layers import States
from factsum_jax.models.mode import Mode
from factsum_jax.training.sharding import replicated


class Sources(NamedTuple):
    """Each row's article, as the decoder's layers read it."""

    layers: tuple[Stored, ...]
    segments: Int[Array, "batch source"]


class Progress(NamedTuple):
    search: beam_search.State
    cache: Cache


class Engine:
    def __init__(self, graph: nnx.GraphDef, params: nnx.State, mode: Mode, mesh: Mesh) -> None:
        """Takes over `params`, so that the weights are never held twice."""
        self.mesh, self._mode = mesh, replace(mode, turned=True)
        for path, param in nnx.to_flat_state(params):
            value = param.get_value().T if path[-1] == "kernel" else param.get_value()
            is_matrix = path[-1] == "kernel" or path[0] in ("embedding", "head")
            value = value.astype(mode.dtype, copy=False) if is_matrix else value
            param.set_value(jax.device_put(value, replicated(mesh)))
        self._model = model = nnx.merge(graph, params)
        self.vocab: int = model.config.padded_vocab
        mode = self._mode
        (self._enter,) = self._compile(lambda m, source: m.enter_encoder(source, mode), [model])
        self._layers = self._compile(lambda m, *args: m(*args, mode), model.encoder.layers)
        (self._leave,) = self._compile(lambda m, x: m.leave(x, mode), [model.encoder])
        crosses = [layer.cross for layer in model.decoder.layers]
        self._readers = self._compile(partial(_read, mode), crosses, donate=True)
        self._steps: dict[Search, Callable[..., Any]] = {}

    def empty(self, search: Search, rows: int, slots: int) -> tuple[Sources, Progress]:
        def arrays(model: EncoderDecoder, idle: Array) -> tuple[Sources, Progress]:
            x = jnp.zeros((len(idle), 1, model.config.width))
            like = jax.eval_shape(
                lambda: model.decoder.layers[0].cross.remember(x, self._mode).stored(self._mode)
            )
            layers = (jax.tree.map(jnp.zeros_like, like),) * len(model.decoder.layers)
            cache = Cache.empty(layers, search.beams, slots)
            sources = Sources(layers, jnp.zeros((len(idle), 1), jnp.int32))
            return sources, Progress(beam_search.begin(search, idle), cache)

        return self._compile(arrays, [self._model])[0](np.zeros(rows, bool))

    def admit(self, sources: Sources, new: Tokens, places: Int[np.ndarray, "new"]) -> Sources:
        """Encodes articles into rows of their own device. One placed past the end is dropped."""
        x, bias = self._enter(new)
        for layer in self._layers:
            x = layer(x, new.segments, bias)
        x = self._leave(x)
        layers = zip(self._readers, sources.layers, strict=True)
        return Sources(
            tuple(read(memory, x, places) for read, memory in layers),
            _place_segments(sources.segments, new.segments, places, self.mesh),
        )

    def step(
        self,
        search: Search,
        progress: Progress,
        sources: Sources,
        fresh: Bool[np.ndarray, "batch"],
        steering: Steering,
    ) -> tuple[Progress, Int[Array, "batch"]]:
        """One token in each row, the `fresh` ones from the start. Also gives the slots in use."""
        if search not in self._steps:
            step = partial(_step, search, self._mode)
            (self._steps[search],) = self._compile(step, [self._model], donate=True)
        return self._steps[search](progress, sources, fresh, steering)

    def _compile(
        self, function: Callable[..., Any], modules: Any, donate: bool = False
    ) -> list[Callable[..., Any]]:
        """`function` bound to each of these like modules, with one compilation for them all."""
        graph, structure = nnx.graphdef(modules[0]), jax.tree.structure(nnx.state(modules[0]))

        def pure(weights: list[Array], *arrays: Any) -> Any:
            def local(weights: list[Array], arrays: tuple) -> Any:
                return function(nnx.merge(graph, jax.tree.unflatten(structure, weights)), *arrays)

            return _on_each_device(local, self.mesh, (PartitionSpec(), _ROWS))(weights, arrays)

        donated = (1,) if donate else ()
        compiled = jax.jit(pure, donate_argnums=donated, compiler_options=compiler_options())
        return [partial(compiled, jax.tree.leaves(nnx.state(module))) for module in modules]


_ROWS = PartitionSpec("data")


def _on_each_device(function: Callable[..., Any], mesh: Mesh, specs: Any = _ROWS) -> Any:
    return jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=_ROWS, check_vma=False)


def with_width(sources: Sources, width: int) -> Sources:
    """Layer by layer, and `sources` is used up, so that they are never held twice."""
    layers = []
    for memory in sources.layers:
        layers.append(jax.block_until_ready(resized(memory, width)))
        for old, new in zip(memory, layers[-1], strict=True):
            if old is not new:
                old.delete()
    return Sources(tuple(layers), fitted(sources.segments, 1, width))


def _read(mode: Mode, cross: Attention, old: Stored, encoded: States, places: Array) -> Stored:
    new, length = cross.remember(encoded, mode).stored(mode), encoded.shape[1]
    return Stored(
        old.keys.at[places, :, :, :length].set(new.keys, mode="drop"),
        old.values.at[places, :, :length].set(new.values, mode="drop"),
    )


@partial(jax.jit, static_argnums=3)
def _place_segments(old: Array, new: Array, places: Array, mesh: Mesh) -> Array:
    def local(old: Array, new: Array, places: Array) -> Array:
        return old.at[places].set(fitted(new, 1, old.shape[1]), mode="drop")

    return _on_each_device(local, mesh)(old, new, places)


def _step(
    search: Search,
    mode: Mode,
    model: EncoderDecoder,
    progress: Progress,
    sources: Sources,
    fresh: Bool[Array, "batch"],
    steering: Steering,
) -> tuple[Progress, Int[Array, "batch"]]:
    next_logits = partial(
        model.step, sources=sources.layers, source_segments=sources.segments, mode=mode
    )
    state = beam_search.restart(search, progress.search, fresh)
    state, cache = beam_search.advance(next_logits, progress.cache, state, search, steering)
    cache = cache.only(state.searching)
    return Progress(state, cache), cache.used()
