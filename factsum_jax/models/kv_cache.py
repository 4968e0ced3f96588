"""Defines the decoder's KV cache, which all the beams of an article share.

A slot holds one token's keys and values. A beam's path is the set of slots that hold its tokens,
stored as a mask. Reordering beams reorders only the masks, and never moves keys or values. Each new
token takes a slot that is on no path. Beams share most of their tokens, so a row needs far fewer
slots than beams times length.

In decoding, an article is one row of the batch, and its beams take the place of the query axis.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Int

from factsum_jax.kernels.attention import Bias, Heads, KVCache, SegmentMask, SourceCache
from factsum_jax.models.attention import Attention, Context
from factsum_jax.models.layers import States
from factsum_jax.models.mode import Mode

Cache = TypeVar("Cache", bound=SourceCache)


class Slots(NamedTuple):
    """Records which token is in each slot of the self-attention cache. All layers share it."""

    paths: Bool[Array, "batch beams slots"]  # Whether a slot holds one of this beam's tokens.
    slot_positions: Int[Array, "batch slots"]  # The position of the token in each slot.
    newest_slot: Int[Array, "batch beams"]  # The slot of each beam's newest token.
    query_position: Int[Array, "batch"]  # The position of that token.

    @classmethod
    def empty(cls, batch: int, beams: int, count: int) -> "Slots":
        numbers = (jnp.zeros(shape, jnp.int32) for shape in ((batch, count), (batch, beams), batch))
        return cls(jnp.zeros((batch, beams, count), bool), *numbers)

    @property
    def per_row(self) -> int:
        return self.paths.shape[-1]

    def with_count(self, count: int) -> "Slots":
        return self._replace(
            paths=pad_or_cut(self.paths, 2, count),
            slot_positions=pad_or_cut(self.slot_positions, 1, count),
        )

    def used(self) -> Int[Array, "batch"]:
        """Counts the slots that lie on some beam's path."""
        return self.paths.any(1).sum(-1)

    def keep_only(self, rows: Bool[Array, "batch"]) -> "Slots":
        """Frees every slot in the rows where `rows` is False."""
        return self._replace(paths=self.paths & rows[:, None, None])

    def advance(self, parents: Int[Array, "batch beams"]) -> "Slots":
        """Gives each beam its parent's path, and a free slot for its next token."""
        paths = jnp.take_along_axis(self.paths, parents[..., None], axis=1)
        # Pick slots that are on no path. `Engine.step` grows the cache so that there are enough.
        _, free = jax.lax.top_k((~paths.any(1)).astype(jnp.float32), parents.shape[1])
        is_newest = free[..., None] == jnp.arange(paths.shape[-1])
        position = paths[:, 0].sum(-1)  # All of a row's paths are equally long.
        positions = jnp.where(is_newest.any(1), position[:, None], self.slot_positions)
        return Slots(paths | is_newest, positions, free, position)


@dataclass(frozen=True, kw_only=True)
class CachedSelfContext(Context):
    """Adds each beam's newest token to the KV cache, and has self-attention read the cache."""

    cache: KVCache
    newest_slot: Int[Array, "batch beams"]

    def project(self, layer: Attention, x: States, mode: Mode) -> tuple[Heads, KVCache]:
        def write_row(old: KVCache, slots: Int[Array, "beams"], new: KVCache) -> KVCache:
            return map_cache(
                lambda axis, old, new: old.at[along(axis, slots)].set(new, unique_indices=True),
                old,
                new,
            )

        queries, kv = layer.project_all(x, mode)
        new = mode.backend.prepare_cache(kv)
        return queries, jax.vmap(write_row)(self.cache, self.newest_slot, new)


@dataclass(frozen=True, kw_only=True)
class CachedCrossContext(Context):
    """Has cross-attention read the article's keys and values, which prefill computed."""

    cache: SourceCache

    def project(self, layer: Attention, x: States, mode: Mode) -> tuple[Heads, SourceCache]:
        return layer.project_queries(x, mode), self.cache


class DecodingStep(NamedTuple):
    """Holds what every layer needs to decode one token, besides its caches."""

    slots: Slots
    source_lengths: Int[Array, "batch"]
    bias: Bias  # Self-attention's position bias for each slot.

    def self_context(self, cache: KVCache) -> CachedSelfContext:
        slots = self.slots
        return CachedSelfContext(slots.paths, self.bias, cache=cache, newest_slot=slots.newest_slot)

    def source_mask(self, source: SourceCache) -> SegmentMask:
        """Lets every beam see all of its article, and none of the padding after it."""
        is_article = jnp.arange(length_of(source)) < self.source_lengths[:, None]
        every_beam = jnp.ones_like(self.slots.newest_slot)
        return SegmentMask(every_beam, is_article.astype(jnp.int32), most_examples=1)


def length_of(cache: SourceCache) -> int:
    """Counts the positions that a cache has room for."""
    return jax.tree.leaves(cache.keys)[0].shape[cache.position_axes[0]]


def resized(cache: Cache, length: int) -> Cache:
    return map_cache(lambda axis, x: pad_or_cut(x, x.ndim + axis, length), cache)


def map_cache(function: Callable[..., Array], *caches: Cache) -> Cache:
    """Maps `function(axis, *arrays)` over caches, where `axis` (negative) holds the positions."""
    like: Any = caches[0]
    parts = zip(like.position_axes, *caches, strict=True)
    return like._make(jax.tree.map(partial(function, axis), *arrays) for axis, *arrays in parts)


def along(axis: int, index: Array | slice) -> tuple:
    """Makes an index that applies to one axis, counted from the end."""
    return ..., index, *[slice(None)] * (-axis - 1)


def pad_or_cut(x: Array, axis: int, length: int) -> Array:
    padding = [(0, (length - size) * (at == axis), 0) for at, size in enumerate(x.shape)]
    return jax.lax.pad(x, jnp.zeros((), x.dtype), padding)
