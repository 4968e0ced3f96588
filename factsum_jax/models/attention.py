"""Multi-head attention over packed rows, where segment ids say which positions belong together."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Bool, Float, Int

from factsum_jax.kernels.cpu_attention import BLOCK, MASKED, attend_blockwise
from factsum_jax.kernels.cpu_blocks import block_sizes
from factsum_jax.kernels.dropout import dropout
from factsum_jax.kernels.matmul import large_first, product
from factsum_jax.kernels.reductions import row_max, row_sum
from factsum_jax.models.layers import Dense, States
from factsum_jax.models.mode import Mode

Heads = Float[Array, "batch heads length head_dim"]
Scores = Float[Array, "batch heads queries keys"]
Bias = Float[Array, "... heads queries keys"] | None  # Added to the scores.
ByDistance = Callable[[Int[Array, "... distances"]], Float[Array, "... heads distances"] | None]


class Tokens(NamedTuple):
    """Rows of packed sequences."""

    ids: Int[Array, "batch length"]
    segments: Int[Array, "batch length"]  # 1, 2, ... along a row; 0 on padding.
    positions: Int[Array, "batch length"]  # From 0 in each segment.


class Memory(NamedTuple):
    """What queries look at."""

    keys: Heads
    values: Heads

    def scores(self, queries: Heads, mode: Mode) -> Scores:
        return product("bhqd,bhkd->bhqk", queries, self.keys, mode.dtype)

    def mixed(self, weights: Scores, mode: Mode) -> Heads:
        return product("bhqk,bhkd->bhqd", weights, self.values, mode.dtype)

    def stored(self, mode: Mode) -> "Stored":
        return Stored(self.keys.astype(mode.dtype), self.values.mT.astype(mode.dtype))


class Stored(NamedTuple):
    """A memory laid out to be read at every step of decoding, by only a few queries."""

    keys: Heads
    values: Float[Array, "batch heads head_dim length"]

    def scores(self, queries: Heads, mode: Mode) -> Scores:
        return large_first("bhkd,bhdq->bhkq", self.keys, queries.mT, mode.dtype)

    def mixed(self, weights: Scores, mode: Mode) -> Heads:
        return large_first("bhdk,bhkq->bhdq", self.values, weights.mT, mode.dtype)


def attend(
    queries: Heads,
    memory: Memory | Stored,
    visible: Bool[Array, "batch queries keys"],
    mode: Mode,
    bias: Bias = None,
) -> Heads:
    """The plain form, which holds every score at once."""
    scores = memory.scores(queries, mode)
    scores = scores if bias is None else scores + bias
    scores = jnp.where(visible[:, None], scores, MASKED)
    weights = jnp.exp(scores - row_max(scores))
    kept = dropout(weights, mode.seeds, mode.attention_dropout)
    return memory.mixed(kept, mode) / row_sum(weights)


def attend_headwise(
    queries: Heads,
    memory: Memory,
    visible: Bool[Array, "batch queries keys"],
    mode: Mode,
    bias: Float[Array, "heads queries keys"] | None,
) -> Heads:
    """The scores of one head stay in a CPU's cache."""
    heads = jax.tree.map(lambda x: x.swapaxes(0, 1)[:, :, None], (queries, memory))
    mixed = jax.lax.map(lambda x: attend(x[0], x[1], visible, mode, x[2]), (*heads, bias))
    return mixed[:, :, 0].swapaxes(0, 1)


def own_bias(by_distance: ByDistance, length: int, mode: Mode, causal: bool = False) -> Bias:
    """For a row that attends to itself: whole, or the band that blockwise attention cuts from.

    An example is in one piece, so its distances are the same wherever in a packed row it lies.
    """
    rows, keys = length, range(length)
    if _in_blocks(length, mode, causal):
        rows, window = map(max, zip(*block_sizes(length, length, mode.longest_source), strict=True))
        keys = range(-window, window)
    if (line := by_distance(jnp.arange(keys.start + 1 - rows, keys.stop + 1))) is None:
        return None
    # Repeated, and cut into rows that are one shorter, the line moves on by one in each row.
    # A look-up would do too, but its gradient is millions of additions to the same few cells.
    repeated = jnp.tile(line, rows)[..., rows - 1 : -1]
    return repeated.reshape(len(line), rows, -1)[..., : len(keys)]


def _in_blocks(queries: int, mode: Mode, causal: bool) -> bool:
    return mode.blockwise and not causal and queries > BLOCK


class Attention(nnx.Module):
    def __init__(
        self, width: int, heads: int, head_dim: int, rngs: nnx.Rngs, *, bare: bool = False
    ) -> None:
        """T5's is `bare`: it has no biases, and does not scale its scores."""
        inner = heads * head_dim
        self.query = Dense(width, inner, ("embed", "heads"), rngs, bias=not bare)
        self.key = Dense(width, inner, ("embed", "heads"), rngs, bias=not bare)
        self.value = Dense(width, inner, ("embed", "heads"), rngs, bias=not bare)
        self.out = Dense(inner, width, ("heads", "embed"), rngs, bias=not bare)
        self.heads = heads
        self.scale = 1.0 if bare else head_dim**-0.5

    def __call__(
        self,
        x: States,
        segments: Int[Array, "batch queries"],
        memory: Memory | Stored,
        memory_segments: Int[Array, "batch keys"],
        mode: Mode,
        bias: Bias = None,
        causal: bool = False,
    ) -> States:
        """Each position attends to the memory of its own segment."""
        kernel = attend_blockwise if _in_blocks(segments.shape[1], mode, causal) else mode.fused
        if kernel and isinstance(memory, Memory) and not causal:
            inputs = self._queries(x, mode), *memory, segments, memory_segments, mode
            mixed = mode.placement.local(kernel)(*inputs, **{} if bias is None else {"bias": bias})
            return self._join(mixed, mode)
        visible = segments[:, :, None] == memory_segments[:, None, :]
        return self.masked(x, memory, jnp.tril(visible) if causal else visible, mode, bias)

    def masked(
        self,
        x: States,
        memory: Memory | Stored,
        visible: Bool[Array, "batch queries keys"],
        mode: Mode,
        bias: Bias = None,
    ) -> States:
        queries = self._queries(x, mode)
        if isinstance(memory, Memory) and mode.headwise:
            return self._join(attend_headwise(queries, memory, visible, mode, bias), mode)
        return self._join(attend(queries, memory, visible, mode, bias), mode)

    def remember(self, x: States, mode: Mode) -> Memory:
        return Memory(self._split(self.key(x, mode)), self._split(self.value(x, mode)))

    def _queries(self, x: States, mode: Mode) -> Heads:
        return self._split(self.query(x, mode) * self.scale)

    def _split(self, x: States) -> Heads:
        return x.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)

    def _join(self, x: Heads, mode: Mode) -> States:
        x = x.swapaxes(1, 2)
        return self.out(x.reshape(*x.shape[:2], -1), mode)
