"""The arrays of the rows that are being decoded, and the ways in which their shapes change."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np
from jax import Array
from jaxtyping import Int

from factsum_jax.decoding.beam_search import SearchState
from factsum_jax.models.attention import Stored
from factsum_jax.models.kv_cache import Slots, fitted, resized


@dataclass
class DecodingBatch:
    """Changed in place, a layer at a time, so that the large arrays are never held twice."""

    search: SearchState
    slots: Slots
    pasts: list[Stored]  # The cache of each decoder layer.
    sources: list[Stored]  # The articles, as each decoder layer reads them.
    segments: Int[Array, "batch source"]

    def fit_sources(self, width: int) -> None:
        if width != self.segments.shape[1]:
            self.segments = fitted(self.segments, 1, width)
            _each(self.sources, lambda memory: resized(memory, width))

    def fit_cache(self, count: int) -> None:
        self.slots = self.slots.with_count(count)
        _each(self.pasts, lambda memory: resized(memory, count))

    def keep(self, rows: Int[np.ndarray, "kept"]) -> None:
        self.search, self.slots, self.segments = _take(
            (self.search, self.slots, self.segments), rows
        )
        for layers in self.pasts, self.sources:
            _each(layers, lambda memory: _take(memory, rows))


_take = jax.jit(lambda arrays, rows: jax.tree.map(lambda x: x[rows], arrays))


def _each(layers: list[Stored], change: Callable[[Stored], Stored]) -> None:
    for index, memory in enumerate(layers):
        layers[index] = jax.block_until_ready(change(memory))
