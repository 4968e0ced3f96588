"""Cuts packed rows into the blocks that a CPU attends over: one example's queries and its keys.

XLA needs fixed shapes, so each block takes the smallest of a few sizes that holds its example.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Int

from factsum_jax.kernels.attention import Segments, segment_bounds

_WINDOWS = (256, 384, 512, 768, *(2**n for n in range(10, 24)))  # Key counts to compile for.
_MOST_QUERIES = 512  # Per block, so that memory grows only linearly with an example's length.
# A block has only as many heads as keep its scores within this many, and so in the CPU's cache.
_MOST_SCORES = 2**19

_Sums = TypeVar("_Sums")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Window:
    """Names `size` consecutive positions of one row, in `heads` consecutive heads.

    `of` slices an array there, and `add` adds to it. `axis` is the array's axis of positions.
    """

    row: Array
    start: Array
    size: int = field(metadata={"static": True})
    first_head: Array | int = 0
    heads: int = field(default=1, metadata={"static": True})

    def positions(self) -> Int[Array, "size"]:
        return self.start + jnp.arange(self.size)

    def segments(self, segments: Segments) -> Int[Array, "size"]:
        return jax.lax.dynamic_slice(segments, (self.row, self.start), (1, self.size))[0]

    def of(self, x: Array, axis: int = 2) -> Array:
        sizes = (self.size if at == axis else x.shape[at] for at in (2, 3))
        return jax.lax.dynamic_slice(x, self._corner(axis), [1, self.heads, *sizes])[0]

    def add(self, x: Array, part: Array, axis: int = 2) -> Array:
        summed = self.of(x, axis) + part
        return jax.lax.dynamic_update_slice(x, summed[None], self._corner(axis))

    def _corner(self, axis: int) -> list[Array | int]:
        return [self.row, self.first_head, *(self.start if at == axis else 0 for at in (2, 3))]


class Block(NamedTuple):
    """Holds some queries and all the keys that they see. A window may overlap other examples."""

    queries: Window
    keys: Window
    is_member: Bool[Array, "queries 1"]  # False where another block computes the query's result.
    visible: Bool[Array, "queries keys"]


def block_sizes(queries: int, keys: int, longest: int | None) -> list[tuple[int, int]]:
    """Lists the (queries, keys) of each size of block, for rows of these lengths."""
    widest = min(keys, max(longest or keys, _WINDOWS[0]))
    windows = [*(window for window in _WINDOWS if window < widest), widest]
    # In cross-attention, one block holds a target of twice the rows' ratio of queries to keys.
    shares = (min(max(2 * window * queries // keys, 64), window, queries) for window in windows)
    sizes = (share // 2 if _MOST_QUERIES < share < 2 * _MOST_QUERIES else share for share in shares)
    return [(min(size, _MOST_QUERIES), window) for size, window in zip(sizes, windows, strict=True)]


def over_blocks(
    query_segments: Segments,
    key_segments: Segments,
    heads: int,
    longest: int | None,
    visit: Callable[[Block, _Sums], _Sums],
    sums: _Sums,
) -> _Sums:
    """Calls `visit` on each block in turn, carrying `sums` from one call to the next.

    Every query that is not padding belongs to exactly one block. No example may have more than
    `longest` keys.
    """
    queries, keys = query_segments.shape[1], key_segments.shape[1]
    groups, key_groups = (_groups(key_segments, x) for x in (query_segments, key_segments))
    first_key, end_key = segment_bounds(key_groups, groups)
    position = jnp.arange(queries) - segment_bounds(groups, groups)[0]

    def over_size(size: int, window: int, starts: Bool[Array, "batch n"], sums: _Sums) -> _Sums:
        """Visits the blocks of one size. `starts` marks the first query of each."""

        def block(number: Array | int) -> Block:
            row, start = jnp.divmod((starts.cumsum() <= number).sum() % starts.size, queries)
            rows = Window(row, jnp.minimum(start, queries - size), size)
            columns = Window(row, jnp.minimum(first_key[row, start], keys - window), window)
            is_member = (rows.segments(groups) == groups[row, start]) & (rows.positions() >= start)
            visible = rows.segments(query_segments)[:, None] == columns.segments(key_segments)
            return Block(rows, columns, is_member[:, None], visible)

        most = max(_MOST_SCORES // (size * window), 1)
        together = next(count for count in range(most, 0, -1) if heads % count == 0)

        def over_heads(number: Array, sums: _Sums) -> _Sums:
            whole = block(number)

            def some_heads(group: Array, sums: _Sums) -> _Sums:
                chosen = partial(replace, first_head=group * together, heads=together)
                part = whole._replace(queries=chosen(whole.queries), keys=chosen(whole.keys))
                return visit(part, sums)

            return jax.lax.fori_loop(0, heads // together, some_heads, sums)

        return jax.lax.fori_loop(0, starts.sum(), over_heads, sums)

    left = groups > 0
    for size, window in block_sizes(queries, keys, longest):
        fits = left & (end_key - first_key <= window)
        sums, left = over_size(size, window, fits & (position % size == 0), sums), left & ~fits
    return sums


def _groups(key_segments: Segments, segments: Segments) -> Segments:
    """Renumbers the segments so that short neighbours get one id, and so share a block."""
    (first, end), short = segment_bounds(key_segments, segments), _WINDOWS[0] // 2
    return jnp.where(segments > 0, 1 + first // short * 2 + (end - first > short), 0)
