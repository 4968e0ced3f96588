"""The decoder's key-value cache.

Beams never move their keys and values. Each step fills one free slot for every beam, and a mask
says which slots lie on a beam's own path, so reordering beams reorders only that mask. A slot that
lies on no path is free again. Beams share most of their past, so a row needs far fewer slots than
beams times length.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Int

from factsum_jax.models.attention import Stored


class Cache(NamedTuple):
    paths: Bool[Array, "batch beams slots"]
    positions: Int[Array, "batch slots"]  # Of the token that each slot holds.
    layers: tuple[Stored, ...]

    @classmethod
    def empty(cls, sources: tuple[Stored, ...], beams: int, slots: int) -> "Cache":
        batch = len(sources[0].keys)
        layers = jax.tree.map(jnp.zeros_like, tuple(resized(source, slots) for source in sources))
        paths = jnp.zeros((batch, beams, slots), bool)
        return cls(paths, jnp.zeros((batch, slots), jnp.int32), layers)

    def with_slots(self, slots: int) -> "Cache":
        layers = tuple(resized(layer, slots) for layer in self.layers)
        return Cache(fitted(self.paths, 2, slots), fitted(self.positions, 1, slots), layers)

    def used(self) -> Int[Array, "batch"]:
        return self.paths.any(1).sum(-1)

    def only(self, rows: Bool[Array, "batch"]) -> "Cache":
        """The other rows start again from nothing."""
        return self._replace(paths=self.paths & rows[:, None, None])

    def advance(
        self, parents: Int[Array, "batch beams"]
    ) -> tuple["Cache", Int[Array, "batch beams"], Int[Array, "batch"]]:
        """Each beam continues its parent's path. Also gives its new slot, and the position."""
        paths = jnp.take_along_axis(self.paths, parents[..., None], axis=1)
        _, slots = jax.lax.top_k(1.0 - paths.any(1), parents.shape[1])
        own = slots[..., None] == jnp.arange(paths.shape[-1])
        position = paths[:, 0].sum(-1)
        positions = jnp.where(own.any(1), position[:, None], self.positions)
        return Cache(paths | own, positions, self.layers), slots, position

    def write(self, layer: int, slots: Int[Array, "batch beams"], new: Stored) -> Stored:
        """A layer's memory, with this position's slots filled."""

        def row(old: Stored, at: Int[Array, "beams"], new: Stored) -> Stored:
            return Stored(
                old.keys.at[:, :, at].set(new.keys, unique_indices=True),
                old.values.at[:, at].set(new.values, unique_indices=True),
            )

        return jax.vmap(row)(self.layers[layer], slots, new)


def resized(memory: Stored, length: int) -> Stored:
    return Stored(fitted(memory.keys, 3, length), fitted(memory.values, 2, length))


def fitted(x: Array, axis: int, length: int) -> Array:
    """Cut to `length`, or filled up with zeros."""
    padding = [(0, (length - size) * (at == axis), 0) for at, size in enumerate(x.shape)]
    return jax.lax.pad(x, jnp.zeros((), x.dtype), padding)
