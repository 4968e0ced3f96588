"""The compiled side of generation: a model on a mesh, as a function from tokens to logits.

Every device works on its own rows, and they exchange nothing. One layer is compiled and serves for
all the others, so a new shape costs about a second, and shapes can follow the work closely.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Bool, Int

from factsum_jax.decoding import beam_search
from factsum_jax.decoding.batch import DecodingBatch
from factsum_jax.decoding.beam_search import PerBeam, SearchState
from factsum_jax.decoding.rules import Scores, Search, Steering
from factsum_jax.distributed.mesh import replicated
from factsum_jax.kernels.machine import compiler_options
from factsum_jax.models.attention import Attention, Bias, Stored, Tokens
from factsum_jax.models.encoder_decoder import EncoderDecoder, step_layer
from factsum_jax.models.kv_cache import Slots, fitted
from factsum_jax.models.layers import States
from factsum_jax.models.mode import Mode

Compiled = Callable[..., Any]
_BY_ROW = PartitionSpec("data")


class Engine:
    def __init__(self, graph: nnx.GraphDef, params: nnx.State, mode: Mode, mesh: Mesh) -> None:
        """Takes over `params`, so that the weights are never held twice."""
        for path, param in nnx.to_flat_state(params):
            value = param.get_value().T if path[-1] == "kernel" else param.get_value()
            if path[-1] == "kernel" or path[0] in ("embedding", "head"):
                value = value.astype(mode.dtype, copy=False)
            param.set_value(jax.device_put(value, replicated(mesh)))
        model = nnx.merge(graph, params)
        mode = replace(mode, turned=True, blockwise=False, headwise=mode.blockwise)
        self.mesh, self.vocab, decoder = mesh, model.config.padded_vocab, model.decoder.layers

        bound = partial(_bound, mesh, mode)
        (self._enter,) = bound([model], type(model).enter_encoder)
        self._encoder = bound(model.encoder.layers, type(model.encoder.layers[0]).__call__)
        (self._leave,) = bound([model.encoder], type(model.encoder).leave)
        self._readers = bound([layer.cross for layer in decoder], _read, donate=True)
        (self._enter_step,) = bound([model], _enter_step)
        self._decoder = bound(decoder, step_layer, donate=True)
        (self._logits,) = bound([model], type(model).logits)
        x = jax.ShapeDtypeStruct((1, 1, model.config.width), jnp.float32)
        self._memory = jax.eval_shape(lambda x: decoder[0].cross.remember(x, mode).stored(mode), x)

    def empty(self, search: Search, rows: int, slots: int) -> DecodingBatch:
        heads, head_dim = self._memory.values.shape[1:3]
        sharding = jax.NamedSharding(self.mesh, _BY_ROW)
        zeros = partial(jnp.zeros, dtype=self._memory.keys.dtype, device=sharding)

        def layers(length: int) -> list[Stored]:
            shapes = (rows, heads, length, head_dim), (rows, heads, head_dim, length)
            return [Stored(*map(zeros, shapes)) for _ in self._decoder]

        state, used = _compiled(self.mesh, _idle, search, slots)(np.zeros(rows, bool))
        return DecodingBatch(
            state, used, layers(slots), layers(1), zeros((rows, 1), dtype=jnp.int32)
        )

    def encode(self, source: Tokens) -> States:
        x, bias = self._enter(source)
        for layer in self._encoder:
            x = layer(x, source.segments, bias)
        return self._leave(x)

    def admit(
        self, rows: DecodingBatch, new: Tokens, x: States, places: Int[np.ndarray, "new"]
    ) -> None:
        """Puts encoded articles in rows of their own device. One placed past the end is dropped."""
        for index, read in enumerate(self._readers):
            rows.sources[index] = read(rows.sources[index], x, places)
        rows.segments = _compiled(self.mesh, _place)(rows.segments, new.segments, places)

    def next_logits(self, rows: DecodingBatch, tokens: PerBeam, parents: PerBeam) -> Scores:
        """Reads one more token on each beam, and adds it to the cache."""
        rows.slots, x, bias = self._enter_step(rows.slots, tokens, parents)
        for index, layer in enumerate(self._decoder):
            x, rows.pasts[index] = layer(
                rows.pasts[index], x, rows.slots, bias, rows.sources[index], rows.segments
            )
        return self._logits(x)

    def step(
        self,
        search: Search,
        rows: DecodingBatch,
        fresh: Bool[np.ndarray, "batch"],
        steering: Steering,
    ) -> Bool[np.ndarray, "batch"]:
        """Writes a token in each row, the `fresh` ones from the start. Says which rows go on."""
        state, tokens = _compiled(self.mesh, _restart, search)(rows.search, fresh)
        logits = self.next_logits(rows, tokens, state.parents)
        advance = _compiled(self.mesh, _advance, search)
        rows.search, rows.slots, used = advance(state, rows.slots, logits, steering)
        searching, used = jax.device_get((rows.search.searching, used))
        if (needed := used.max() + search.beams) > rows.slots.paths.shape[-1]:
            rows.fit_cache(int(needed + 63) // 64 * 64)
        return searching


def _bound(
    mesh: Mesh, mode: Mode, modules: Sequence[Any], function: Compiled, donate: bool = False
) -> list[Compiled]:
    """`function` with each of some like modules as its first argument, and `mode` as its last.

    `donate` is its second.
    """
    graph, structure = nnx.graphdef(modules[0]), jax.tree.structure(nnx.state(modules[0]))
    shared = _for_modules(mesh, mode, graph, structure, function, donate)

    def call(weights: list[Array], first: Any, *others: Any) -> Any:
        return shared(weights, first, others)

    return [partial(call, jax.tree.leaves(nnx.state(module))) for module in modules]


@lru_cache(maxsize=7)  # One engine's, for the next with other weights of the same shapes.
def _for_modules(
    mesh: Mesh, mode: Mode, graph: nnx.GraphDef, structure: Any, function: Compiled, donate: bool
) -> Compiled:
    def local(weights: list[Array], first: Any, others: tuple) -> Any:
        module = nnx.merge(graph, jax.tree.unflatten(structure, weights))
        return function(module, first, *others, mode)

    return _jit(mesh, local, (PartitionSpec(), _BY_ROW, _BY_ROW), (1,) if donate else ())


@cache
def _compiled(mesh: Mesh, function: Compiled, *constants: Any) -> Compiled:
    return _jit(mesh, partial(function, *constants), _BY_ROW, ())


def _jit(mesh: Mesh, local: Compiled, specs: Any, donated: tuple[int, ...]) -> Compiled:
    whole = jax.shard_map(local, mesh=mesh, in_specs=specs, out_specs=_BY_ROW, check_vma=False)
    return jax.jit(whole, donate_argnums=donated, compiler_options=compiler_options())


def _read(cross: Attention, old: Stored, encoded: States, places: Array, mode: Mode) -> Stored:
    new, length = cross.remember(encoded, mode).stored(mode), encoded.shape[1]
    return Stored(
        old.keys.at[places, :, :length].set(new.keys, mode="drop"),
        old.values.at[places, :, :, :length].set(new.values, mode="drop"),
    )


def _place(old: Array, new: Array, places: Array) -> Array:
    return old.at[places].set(fitted(new, 1, old.shape[1]), mode="drop")


def _enter_step(
    model: EncoderDecoder, slots: Slots, tokens: PerBeam, parents: PerBeam, mode: Mode
) -> tuple[Slots, States, Bias]:
    slots = slots.advance(parents)
    return slots, *model.enter_step(tokens, slots, mode)


def _idle(search: Search, slots: int, wanted: Bool[Array, "batch"]) -> tuple[SearchState, Slots]:
    return beam_search.begin(search, wanted), Slots.empty(len(wanted), search.beams, slots)


def _restart(
    search: Search, state: SearchState, fresh: Bool[Array, "batch"]
) -> tuple[SearchState, PerBeam]:
    state = beam_search.restart(search, state, fresh)
    return state, beam_search.newest(state)


def _advance(
    search: Search, state: SearchState, slots: Slots, logits: Scores, steering: Steering
) -> tuple[SearchState, Slots, Int[Array, "batch"]]:
    state = beam_search.advance(search, state, logits, steering)
    slots = slots.only(state.searching)
    return state, slots, slots.used()
