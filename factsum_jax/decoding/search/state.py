"""Holds a search's state, and advances it by one token, from a model's logits.

A row is one article, with all its beams. Each row keeps its own length, so one can start while the
others are half way. One of the registry's `STRATEGIES`, such as beam search, picks the tokens.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from factsum_jax.decoding.search.rules import (
    UNWRITTEN,
    PerRow,
    Scores,
    Sequences,
    Steering,
    apply_rules,
)
from factsum_jax.decoding.search.settings import SearchSettings
from factsum_jax.kernels.reductions import log_softmax
from factsum_jax.settings.registry import STRATEGIES

PerBeam = Int[Array, "batch beams"]


class Beams(NamedTuple):
    """Holds each row's sequences, best first. A score of -inf marks an empty place."""

    tokens: Sequences  # Padded with `UNWRITTEN`.
    scores: Float[Array, "batch beams"]


class SearchState(NamedTuple):
    written: PerRow  # The count of each row's tokens so far, with the start token.
    live: Beams  # Unfinished beams, scored by log-probability.
    parents: PerBeam  # For each live beam, the index of the beam that it extended in the last step.
    finished: Beams  # Scored with the length penalty.
    searching: Bool[Array, "batch"]  # False in a row that is idle or done.

    @property
    def newest_tokens(self) -> PerBeam:
        return jnp.take_along_axis(self.live.tokens, self.written[:, None, None] - 1, -1)[..., 0]


def begin(search: SearchSettings, searching: Bool[Array, "batch"]) -> SearchState:
    """Returns rows that have one live beam each, which holds only the start token."""
    shape = len(searching), search.beams
    tokens = jnp.full((*shape, search.max_tokens), UNWRITTEN, jnp.int32)
    empty = Beams(tokens.at[..., 0].set(search.start), jnp.full(shape, -jnp.inf, jnp.float32))
    live = empty._replace(scores=empty.scores.at[:, 0].set(0))
    written, parents = jnp.ones(shape[0], jnp.int32), jnp.zeros(shape, jnp.int32)
    return SearchState(written, live, parents, empty, searching)


def restart(search: SearchSettings, state: SearchState, rows: Bool[Array, "batch"]) -> SearchState:
    """Begins a new search in the rows where `rows` is True."""
    return _where(rows, begin(search, rows), state)


def advance(
    search: SearchSettings, state: SearchState, logits: Scores, steering: Steering
) -> SearchState:
    """Applies the rules, and has the strategy write a token in each row that is still searching."""
    log_probs = apply_rules(search, steering, log_softmax(logits), state.live.tokens, state.written)
    return _where(state.searching, STRATEGIES[search.strategy](search, state, log_probs), state)


def _where(rows: Bool[Array, "batch"], new: SearchState, old: SearchState) -> SearchState:
    return jax.tree.map(lambda a, b: jax.vmap(jnp.where)(rows, a, b), new, old)
