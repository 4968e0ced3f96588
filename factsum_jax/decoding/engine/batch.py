"""A `DecodingBatch` holds the device arrays of the articles being decoded, one article a row.

Each function here takes the old state and returns the new one. The old KV caches are donated or
deleted to save memory, so the caller must not use them again.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Int, UInt8

from factsum_jax.decoding.search.rules import Scores, Steering
from factsum_jax.decoding.search.settings import SearchSettings
from factsum_jax.decoding.search.state import SearchState, advance, begin
from factsum_jax.kernels.attention import KeyValues, KVCache, SourceCache
from factsum_jax.kernels.backend import Backend
from factsum_jax.kernels.device import release_device_memory
from factsum_jax.models.architecture import CacheShape
from factsum_jax.models.batch import StaticInt
from factsum_jax.models.kv_cache import DecodingStep, Slots, along, length_of, map_cache, resized
from factsum_jax.models.layers import States
from factsum_jax.models.mode import Mode
from factsum_jax.models.model import Model, Runner


class SourceCaches(NamedTuple):
    """Holds the articles' KV cache, which prefill writes once for all of an article's beams."""

    layers: list[SourceCache]
    lengths: Int[Array, "batch"]

    @property
    def room(self) -> int:
        """Returns the length of the longest article that fits."""
        return length_of(self.layers[0])

    def with_room(self, room: int) -> "SourceCaches":
        if room == self.room:
            return self
        return self._replace(layers=_replace_each(self.layers, partial(_resized, length=room)))


class SelfCaches(NamedTuple):
    """Holds the KV cache of the tokens that the beams have written."""

    layers: list[KVCache]
    slots: Slots

    def with_slots(self, count: int) -> "SelfCaches":
        caches = _replace_each(self.layers, partial(_resized, length=count))
        return SelfCaches(caches, self.slots.with_count(count))


class DecodingBatch(NamedTuple):
    state: SearchState
    self_caches: SelfCaches
    source_caches: SourceCaches
    source_in_use: StaticInt | None = None  # If set, attention reads only this many source tokens.

    def keep(self, rows: Int[np.ndarray, "kept"]) -> "DecodingBatch":
        """Returns a smaller batch, of these rows alone."""
        take = partial(_take, rows=rows)
        state, caches, sources, in_use = self
        caches = SelfCaches(_replace_each(caches.layers, take), take(caches.slots))
        sources = SourceCaches(_replace_each(sources.layers, take), take(sources.lengths))
        return DecodingBatch(take(state), caches, sources, in_use)


class PackedSteering(NamedTuple):
    """Holds per-row constraints (a `Steering`) with `allowed` packed to one bit per token."""

    preamble: Int[Any, "batch length"]
    allowed: UInt8[Any, "batch beams bytes"]
    has_minimum: Bool[Any, "batch"]


def idle_batch(
    search: SearchSettings,
    shape: CacheShape,
    backend: Backend,
    slots: int,
    source_room: int,
    all_false: Bool[Array, "batch"],
) -> DecodingBatch:
    """Makes an empty batch. `all_false` gives the number of rows, and marks none as searching."""
    rows = len(all_false)

    def caches(prepare: Callable[[KeyValues], Any], length: int) -> list[Any]:
        heads: Any = jax.ShapeDtypeStruct((rows, shape.heads, length, shape.head_dim), np.float32)
        cache = jax.eval_shape(prepare, KeyValues(heads, heads))
        return [jax.tree.map(jnp.zeros_like, cache)] * shape.layers

    empty_slots = Slots.empty(rows, search.beams, slots)
    self_caches = SelfCaches(caches(backend.prepare_cache, slots), empty_slots)
    sources = SourceCaches(
        caches(backend.prepare_source_cache, source_room), jnp.zeros(rows, jnp.int32)
    )
    return DecodingBatch(begin(search, all_false), self_caches, sources)


def write_sources(
    run: Runner, old: SourceCaches, prefilled: Iterable[SourceCache], lengths: Any, rows: Any
) -> SourceCaches:
    """Writes newly prefilled articles into `rows`. An entry with a row out of range is skipped."""
    write = run.weightless(_write_cache, donate=True)
    caches = [write(cache, new, rows) for cache, new in zip(old.layers, prefilled, strict=True)]
    return SourceCaches(caches, run.weightless(_write_lengths)(old.lengths, lengths, rows))


def write_token(
    model: Model, run: Runner, search: SearchSettings, batch: DecodingBatch, given: PackedSteering
) -> DecodingBatch:
    """Runs the model once, and has the search add one token to every beam."""
    caches, logits = next_logits(model, run, batch)
    state = run.weightless(_choose, search)(batch.state, logits, given)
    slots = run.weightless(Slots.keep_only)(caches.slots, state.searching)
    return batch._replace(state=state, self_caches=caches._replace(slots=slots))


def next_logits(model: Model, run: Runner, batch: DecodingBatch) -> tuple[SelfCaches, Scores]:
    """Runs the decoder on each beam's newest token. Returns the updated KV cache and logits."""
    state, caches, sources, _ = batch
    x, step = run(_decoder_input, model, state, caches.slots, sources.lengths)
    updated = []
    for layer, old, source in zip(model.decoder.layers, caches.layers, sources.layers, strict=True):
        x, cache = run(model.decode_layer, layer, old, source, x, step, donate=True)
        updated.append(cache)
    return SelfCaches(updated, step.slots), run(type(model).logits, model, x)


def _decoder_input(
    model: Model, state: SearchState, slots: Slots, source_lengths: Array, mode: Mode
) -> tuple[States, DecodingStep]:
    """Gives each beam a slot for its newest token, and embeds that token at its position."""
    slots = slots.advance(state.parents)
    position = slots.query_position[:, None]
    x = model.decoder.before_layers(model.embed(state.newest_tokens), position, mode)
    bias = model.decoder.position_bias(slots.slot_positions - position)
    return x, DecodingStep(slots, source_lengths, None if bias is None else bias[:, :, None])


def _choose(
    search: SearchSettings, state: SearchState, logits: Scores, given: PackedSteering
) -> SearchState:
    allowed = jnp.unpackbits(given.allowed, -1).astype(bool)
    return advance(search, state, logits, Steering(given.preamble, allowed, given.has_minimum))


def _write_cache(old: SourceCache, new: SourceCache, rows: Array) -> SourceCache:
    def write(axis: int, old: Array, new: Array) -> Array:
        return old.at[rows, *along(axis, slice(new.shape[axis]))].set(new, mode="drop")

    return map_cache(write, old, new)


def _write_lengths(old: Array, new: Array, rows: Array) -> Array:
    return old.at[rows].set(new, mode="drop")


_resized = jax.jit(resized, static_argnames="length")
_take = jax.jit(lambda arrays, rows: jax.tree.map(lambda x: x[rows], arrays))


def _replace_each(caches: list[Any], change: Callable[[Any], Any]) -> list[Any]:
    """Maps `change` over the caches, deleting each old one at once to limit peak memory."""
    changed = []
    for cache in caches:
        changed.append(jax.block_until_ready(change(cache)))
        jax.tree.map(lambda array: array.delete(), cache)
    release_device_memory()
    return changed
