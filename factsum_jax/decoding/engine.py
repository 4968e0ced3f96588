"""The engine runs a model for decoding: the encoder once an article, and the decoder once a token.

Every device works on its own rows, and they exchange nothing. All the layers of a stack share one
compiled program, so compiling for a new shape takes about a second, and padding can stay tight.
That is why a step here is a Python loop over small programs, and not one `jax.jit`.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Bool, Float, Int

from factsum_jax.decoding import beam_search
from factsum_jax.decoding.batch import DecodingBatch
from factsum_jax.decoding.beam_search import PerBeam, SearchState
from factsum_jax.decoding.rules import Scores, Steering
from factsum_jax.decoding.settings import SearchSettings
from factsum_jax.distributed.mesh import replicated
from factsum_jax.kernels.attention import Bias, KVCache, SegmentMask
from factsum_jax.kernels.backend import Backend
from factsum_jax.kernels.compiler import compiler_options
from factsum_jax.models.attention import Attention, SelfContext
from factsum_jax.models.batch import Tokens
from factsum_jax.models.encoder_decoder import EncoderDecoder
from factsum_jax.models.kv_cache import (
    CachedCrossContext,
    CachedSelfContext,
    Slots,
    pad_or_cut,
    to_cache,
)
from factsum_jax.models.layers import States, has_row_per_token
from factsum_jax.models.mode import Mode

Program = Callable[..., Any]
_BY_ROW = PartitionSpec("data")
SLOTS_AT_A_TIME = 64  # The KV cache grows by so many, since each new size is compiled.


class Engine:
    def __init__(
        self, graph: nnx.GraphDef, params: nnx.State, backend: Backend, mesh: Mesh
    ) -> None:
        """Converts `params` in place and keeps them, so that the weights are never held twice."""
        for path, param in nnx.to_flat_state(params):
            value, is_kernel = param.get_value(), path[-1] == "kernel"
            if is_kernel or (path[-1] == "table" and has_row_per_token(param)):
                value = backend.prepare_weight(value, is_kernel)
            param.set_value(jax.device_put(value, replicated(mesh)))
        model, mode = nnx.merge(graph, params), Mode(backend)
        self.mesh, self.vocab, decoder = mesh, model.config.padded_vocab, model.decoder.layers

        compile_for = partial(_compile_per_module, mesh, mode)
        (self._encoder_input,) = compile_for([model], type(model).encoder_input)
        self._encoder_layers = compile_for(model.encoder.layers, _encoder_layer)
        (self._encoder_output,) = compile_for([model.encoder], type(model.encoder).after_layers)
        cross = [layer.cross for layer in decoder]
        self._cross_cache_writers = compile_for(cross, _write_cross_cache, donate=True)
        (self._decoder_input,) = compile_for([model], _decoder_input)
        self._decoder_layers = compile_for(decoder, _decoder_layer, donate=True)
        (self._logits,) = compile_for([model], type(model).logits)

        x = jax.ShapeDtypeStruct((1, 1, model.config.width), jnp.float32)
        self._cache_shape = jax.eval_shape(lambda x: to_cache(cross[0], x, mode), x)

    def empty(self, search: SearchSettings, rows: int, slot_count: int) -> DecodingBatch:
        """Makes a batch of idle rows, each with so many slots in its self-attention cache."""
        heads, head_dim = self._cache_shape.values.shape[1:3]
        sharding = jax.NamedSharding(self.mesh, _BY_ROW)
        zeros = partial(jnp.zeros, dtype=self._cache_shape.keys.dtype, device=sharding)

        def caches(length: int) -> list[KVCache]:
            shapes = (rows, heads, length, head_dim), (rows, heads, head_dim, length)
            return [KVCache(*map(zeros, shapes)) for _ in self._decoder_layers]

        state, slots = _compile(self.mesh, _idle_rows, search, slot_count)(np.zeros(rows, bool))
        return DecodingBatch(
            state, slots, caches(slot_count), caches(1), zeros((rows, 1), dtype=jnp.int32)
        )

    def encode(self, source: Tokens) -> States:
        x, bias = self._encoder_input(source)
        for layer in self._encoder_layers:
            x = layer(x, source.segments, bias)
        return self._encoder_output(x)

    def admit(
        self, batch: DecodingBatch, source: Tokens, encoded: States, rows: Int[np.ndarray, "new"]
    ) -> None:
        """Writes encoded articles into the cross-attention caches.

        `rows` gives each article's row among those of its own device. A number past the end marks
        an entry that only pads the encoder's batch.
        """
        for index, write in enumerate(self._cross_cache_writers):
            batch.cross_caches[index] = write(batch.cross_caches[index], encoded, rows)
        write_segments = _compile(self.mesh, _write_segments)
        batch.source_segments = write_segments(batch.source_segments, source.segments, rows)

    def next_logits(self, batch: DecodingBatch, tokens: PerBeam, parents: PerBeam) -> Scores:
        """Runs the decoder on each beam's newest token, which also adds that to the KV cache."""
        batch.slots, x, bias = self._decoder_input(batch.slots, tokens, parents)
        for index, layer in enumerate(self._decoder_layers):
            source = batch.cross_caches[index], batch.source_segments
            x, batch.self_caches[index] = layer(
                batch.self_caches[index], x, batch.slots, bias, *source
            )
        return self._logits(x)

    def step(
        self,
        search: SearchSettings,
        batch: DecodingBatch,
        fresh: Bool[np.ndarray, "batch"],
        steering: Steering,
    ) -> Bool[np.ndarray, "batch"]:
        """Writes one more token on every beam, and returns which rows are still searching.

        The `fresh` rows first start their search anew. Their slots were freed when their last
        search ended.
        """
        state, tokens = _compile(self.mesh, _restart_rows, search)(batch.state, fresh)
        logits = self.next_logits(batch, tokens, state.parents)
        advance = _compile(self.mesh, _advance_search, search)
        batch.state, batch.slots, used = advance(state, batch.slots, logits, steering)
        searching, used = jax.device_get((batch.state.searching, used))
        # The next step needs one free slot for each beam.
        if (needed := int(used.max()) + search.beams) > batch.slots.paths.shape[-1]:
            batch.resize_self_caches(round_up(needed, SLOTS_AT_A_TIME))
        return searching


def round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


# These functions are compiled, and run on each device's own rows.


def _encoder_layer(layer: Any, x: States, segments: Array, bias: Bias, mode: Mode) -> States:
    return layer(x, SelfContext(SegmentMask(segments, segments), bias), mode)


def _write_cross_cache(
    cross: Attention, old: KVCache, encoded: States, rows: Array, mode: Mode
) -> KVCache:
    new, length = to_cache(cross, encoded, mode), encoded.shape[1]
    return KVCache(
        old.keys.at[rows, :, :length].set(new.keys, mode="drop"),
        old.values.at[rows, :, :, :length].set(new.values, mode="drop"),
    )


def _write_segments(old: Array, new: Array, rows: Array) -> Array:
    return old.at[rows].set(pad_or_cut(new, 1, old.shape[1]), mode="drop")


def _decoder_input(
    model: EncoderDecoder, slots: Slots, tokens: PerBeam, parents: PerBeam, mode: Mode
) -> tuple[Slots, States, Bias]:
    """Gives each beam a slot for its newest token, and embeds that token at its position."""
    slots = slots.advance(parents)
    x = model.decoder.before_layers(model.embed(tokens), slots.query_position[:, None], mode)
    bias = model.decoder.position_bias(slots.slot_positions - slots.query_position[:, None])
    return slots, x, None if bias is None else bias[:, :, None]


def _decoder_layer(
    layer: Any,
    self_cache: KVCache,
    x: Float[Array, "batch beams embed"],
    slots: Slots,
    bias: Bias,
    cross_cache: KVCache,
    source_segments: Int[Array, "batch source"],
    mode: Mode,
) -> tuple[Float[Array, "batch beams embed"], KVCache]:
    """Runs one layer. An article's beams are its queries, and so share its keys and values."""
    own = CachedSelfContext(slots.paths, bias, cache=self_cache, newest_slot=slots.newest_slot)
    every_beam = jnp.ones(x.shape[:2], int)  # A row holds one article, which is segment 1.
    cross = CachedCrossContext(SegmentMask(every_beam, source_segments), cache=cross_cache)
    x = layer(x, own, cross, mode)
    return x, own.cache


def _idle_rows(
    search: SearchSettings, slot_count: int, all_false: Bool[Array, "batch"]
) -> tuple[SearchState, Slots]:
    return beam_search.begin(search, all_false), Slots.empty(
        len(all_false), search.beams, slot_count
    )


def _restart_rows(
    search: SearchSettings, state: SearchState, fresh: Bool[Array, "batch"]
) -> tuple[SearchState, PerBeam]:
    state = beam_search.restart(search, state, fresh)
    return state, beam_search.newest_tokens(state)


def _advance_search(
    search: SearchSettings, state: SearchState, slots: Slots, logits: Scores, steering: Steering
) -> tuple[SearchState, Slots, Int[Array, "batch"]]:
    """Chooses the next beams, frees the slots of rows that have ended, and counts those in use."""
    state = beam_search.advance(search, state, logits, steering)
    slots = slots.keep_only(state.searching)
    return state, slots, slots.used()


# These functions compile them.


def _compile_per_module(
    mesh: Mesh, mode: Mode, modules: Sequence[Any], function: Program, donate: bool = False
) -> list[Program]:
    """Returns `lambda *arrays: function(module, *arrays, mode)` for each module, compiled.

    The modules have the same shapes, so they share one compiled program, which takes the weights as
    an argument. With `donate`, the first array's buffer is reused for the result.
    """
    graph, structure = nnx.graphdef(modules[0]), jax.tree.structure(nnx.state(modules[0]))
    shared = _compile_with_weights(mesh, mode, graph, structure, function, donate)

    def call(weights: list[Array], first: Any, *others: Any) -> Any:
        return shared(weights, first, others)

    return [partial(call, jax.tree.leaves(nnx.state(module))) for module in modules]


@lru_cache(maxsize=7)  # One engine has seven, which the next engine may be able to reuse.
def _compile_with_weights(
    mesh: Mesh, mode: Mode, graph: nnx.GraphDef, structure: Any, function: Program, donate: bool
) -> Program:
    def local(weights: list[Array], first: Any, others: tuple) -> Any:
        module = nnx.merge(graph, jax.tree.unflatten(structure, weights))
        return function(module, first, *others, mode)

    return _jit(mesh, local, (PartitionSpec(), _BY_ROW, _BY_ROW), (1,) if donate else ())


@cache
def _compile(mesh: Mesh, function: Program, *constants: Any) -> Program:
    """Compiles a function that has no weights, with its first arguments fixed."""
    return _jit(mesh, partial(function, *constants), _BY_ROW, ())


def _jit(mesh: Mesh, local: Program, specs: Any, donated: tuple[int, ...]) -> Program:
    whole = jax.shard_map(local, mesh=mesh, in_specs=specs, out_specs=_BY_ROW, check_vma=False)
    return jax.jit(whole, donate_argnums=donated, compiler_options=compiler_options())
