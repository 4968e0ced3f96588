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


class Slots(NamedTuple):
    """How the cache is used, which is the same in every layer."""

    paths: Bool[Array, "batch beams slots"]
    positions: Int[Array, "batch slots"]  # Of the token that each holds.
    newest: Int[Array, "batch beams"]  # Each beam's slot for the token that is being read.
    position: Int[Array, "batch"]  # Of that token.

    @classmethod
    def empty(cls, batch: int, beams: int, count: int) -> "Slots":
        numbers = (jnp.zeros(shape, jnp.int32) for shape in ((batch, count), (batch, beams), batch))
        return cls(jnp.zeros((batch, beams, count), bool), *numbers)

    def with_count(self, count: int) -> "Slots":
        return self._replace(
            paths=fitted(self.paths, 2, count), positions=fitted(self.positions, 1, count)
        )

    def used(self) -> Int[Array, "batch"]:
        return self.paths.any(1).sum(-1)

    def only(self, rows: Bool[Array, "batch"]) -> "Slots":
        """The other rows start again from nothing."""
        return self._replace(paths=self.paths & rows[:, None, None])

    def advance(self, parents: Int[Array, "batch beams"]) -> "Slots":
        """Moves on one position, where each beam continues the path of its parent."""
        paths = jnp.take_along_axis(self.paths, parents[..., None], axis=1)
        _, free = jax.lax.top_k(1.0 - paths.any(1), parents.shape[1])
        own = free[..., None] == jnp.arange(paths.shape[-1])
        position = paths[:, 0].sum(-1)
        positions = jnp.where(own.any(1), position[:, None], self.positions)
        return Slots(paths | own, positions, free, position)


def write(past: Stored, slots: Slots, new: Stored) -> Stored:
    """A layer's memory, with the newest slots filled."""

    def row(past: Stored, at: Int[Array, "beams"], new: Stored) -> Stored:
        return Stored(
            past.keys.at[:, at].set(new.keys, unique_indices=True),
            past.values.at[:, :, at].set(new.values, unique_indices=True),
        )

    return jax.vmap(row)(past, slots.newest, new)


def resized(memory: Stored, length: int) -> Stored:
    return Stored(fitted(memory.keys, 2, length), fitted(memory.values, 3, length))


def fitted(x: Array, axis: int, length: int) -> Array:
    """Cut to `length`, or filled up with zeros."""
    padding = [(0, (length - size) * (at == axis), 0) for at, size in enumerate(x.shape)]
    return jax.lax.pad(x, jnp.zeros((), x.dtype), padding)
