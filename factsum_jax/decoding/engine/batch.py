"""A `DecodingBatch` holds the device arrays of the articles being decoded, one article a row."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax import Array
from jaxtyping import Int

from factsum_jax.decoding.search.beam_search import SearchState
from factsum_jax.kernels.attention import CrossCache, KVCache
from factsum_jax.models.kv_cache import Slots, pad_or_cut, resized


@jax.tree_util.register_dataclass
@dataclass
class DecodingBatch:
    """Holds the search state and KV caches of all rows.

    It is changed in place, a layer at a time, so that the large arrays are never held twice.
    """

    state: SearchState
    slots: Slots
    self_caches: list[KVCache]  # Each decoder layer has its keys and values of the beams' tokens.
    cross_caches: list[CrossCache]  # Each also has its keys and values of the articles.
    source_segments: Int[Array, "batch source"]  # This is 1 on an article, and 0 on padding.
    # Where the caches are longer than they need be, cross-attention reads only so many positions.
    source_in_use: int = field(default=0, metadata={"static": True})

    def resize_cross_caches(self, length: int) -> None:
        if length != self.source_segments.shape[1]:
            self.source_segments = pad_or_cut(self.source_segments, 1, length)
            _change_each(self.cross_caches, lambda cache: resized(cache, length))

    def resize_self_caches(self, slots: int) -> None:
        self.slots = self.slots.with_count(slots)
        _change_each(self.self_caches, lambda cache: resized(cache, slots))

    def keep(self, rows: Int[np.ndarray, "kept"]) -> None:
        """Drops all the other rows."""
        small = self.state, self.slots, self.source_segments
        self.state, self.slots, self.source_segments = _take(small, rows)
        for caches in self.self_caches, self.cross_caches:
            _change_each(caches, lambda cache: _take(cache, rows))


_take = jax.jit(lambda arrays, rows: jax.tree.map(lambda x: x[rows], arrays))


def _change_each(caches: list[Any], change: Callable[[Any], Any]) -> None:
    for index, cache in enumerate(caches):
        caches[index] = jax.block_until_ready(change(cache))
