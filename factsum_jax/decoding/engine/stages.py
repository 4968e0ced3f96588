"""Decoding is made of these stages, each a pure function of one device's own rows.

An engine compiles them, either one by one or many to a program.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int, UInt8

from factsum_jax.decoding.engine.batch import DecodingBatch
from factsum_jax.decoding.search import beam_search
from factsum_jax.decoding.search.beam_search import PerBeam, SearchState
from factsum_jax.decoding.search.rules import Scores, Steering
from factsum_jax.decoding.search.settings import SearchSettings
from factsum_jax.kernels.attention import Bias, CrossCache, KeyValues, KVCache
from factsum_jax.kernels.backend import Backend
from factsum_jax.models.attention import Attention, SelfContext
from factsum_jax.models.encoder_decoder import EncoderDecoder
from factsum_jax.models.kv_cache import (
    CachedCrossContext,
    CachedSelfContext,
    Slots,
    along,
    map_cache,
)
from factsum_jax.models.layers import States
from factsum_jax.models.mode import Mode


class PackedSteering(NamedTuple):
    """Holds a `Steering` as the host sends it, with one bit for each token that is allowed."""

    preamble: Int[Any, "batch length"]
    allowed: UInt8[Any, "batch beams bytes"]
    has_minimum: Bool[Any, "batch"]


class CacheShape(NamedTuple):
    layers: int
    heads: int
    head_dim: int
    backend: Backend


def idle_batch(
    search: SearchSettings,
    shape: CacheShape,
    slots: int,
    source: int,
    all_false: Bool[Array, "batch"],
) -> DecodingBatch:
    """Makes rows that have no article yet, with room for so many slots and source tokens."""
    rows = len(all_false)

    def caches(prepare: Callable[[KeyValues], Any], length: int) -> list[Any]:
        heads: Any = jax.ShapeDtypeStruct((rows, shape.heads, length, shape.head_dim), np.float32)
        cache = jax.eval_shape(prepare, KeyValues(heads, heads))
        return [jax.tree.map(jnp.zeros_like, cache)] * shape.layers

    state, segments = beam_search.begin(search, all_false), jnp.zeros((rows, source), jnp.int32)
    own = Slots.empty(rows, search.beams, slots)
    self_caches = caches(shape.backend.prepare_cache, slots)
    cross_caches = caches(shape.backend.prepare_cross_cache, source)
    return DecodingBatch(state, own, self_caches, cross_caches, segments)


def encoder_layer(layer: Any, x: States, segments: Array, bias: Bias, mode: Mode) -> States:
    return layer(x, SelfContext(mode.mask(segments, segments), bias), mode)


def write_cross_cache(
    cross: Attention, old: CrossCache, encoded: States, rows: Array, mode: Mode
) -> CrossCache:
    def write(axis: int, old: Array, new: Array) -> Array:
        return old.at[rows, *along(axis, slice(new.shape[axis]))].set(new, mode="drop")

    return map_cache(write, old, mode.backend.prepare_cross_cache(cross.project_kv(encoded, mode)))


def write_segments(old: Array, lengths: Int[Array, "new"], rows: Int[Array, "new"]) -> Array:
    is_article = jnp.arange(old.shape[1]) < lengths[:, None]
    return old.at[rows].set(is_article.astype(old.dtype), mode="drop")


def restart_rows(
    search: SearchSettings, state: SearchState, fresh: Bool[Array, "batch"]
) -> tuple[SearchState, PerBeam]:
    """Starts the `fresh` rows' search anew. Their slots were freed when their last search ended."""
    state = beam_search.restart(search, state, fresh)
    return state, beam_search.newest_tokens(state)


def decoder_input(
    model: EncoderDecoder, slots: Slots, tokens: PerBeam, parents: PerBeam, mode: Mode
) -> tuple[Slots, States, Bias]:
    """Gives each beam a slot for its newest token, and embeds that token at its position."""
    slots = slots.advance(parents)
    x = model.decoder.before_layers(model.embed(tokens), slots.query_position[:, None], mode)
    bias = model.decoder.position_bias(slots.slot_positions - slots.query_position[:, None])
    return slots, x, None if bias is None else bias[:, :, None]


def decoder_layer(
    layer: Any,
    self_cache: KVCache,
    x: Float[Array, "batch beams embed"],
    slots: Slots,
    bias: Bias,
    cross_cache: CrossCache,
    source_segments: Int[Array, "batch source"],
    mode: Mode,
) -> tuple[Float[Array, "batch beams embed"], KVCache]:
    """Runs one layer. An article's beams are its queries, and so share its keys and values."""
    own = CachedSelfContext(slots.paths, bias, cache=self_cache, newest_slot=slots.newest_slot)
    every_beam = jnp.ones(x.shape[:2], int)  # A row holds one article, which is segment 1.
    cross = CachedCrossContext(mode.mask(every_beam, source_segments), cache=cross_cache)
    x = layer(x, own, cross, mode)
    return x, own.cache


def advance_search(
    search: SearchSettings, state: SearchState, slots: Slots, logits: Scores, given: PackedSteering
) -> tuple[SearchState, Slots, Int[Array, "batch"]]:
    """Chooses the next beams, frees the slots of rows that have ended, and counts those in use."""
    allowed = jnp.unpackbits(given.allowed, -1).astype(bool)
    steering = Steering(given.preamble, allowed, given.has_minimum)
    state = beam_search.advance(search, state, logits, steering)
    slots = slots.keep_only(state.searching)
    return state, slots, slots.used()
