"""Implements beam search, with the same results as transformers. One beam is greedy search.

It knows nothing of the model: it gives each beam's newest token and parent, and takes logits. Each
row keeps its own place, so one can start while the others are half way.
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
    summary_length,
)
from factsum_jax.decoding.search.settings import SearchSettings
from factsum_jax.kernels.reductions import log_softmax, top_k

PerBeam = Int[Array, "batch beams"]


class Beams(NamedTuple):
    """Holds each row's sequences, best first. A score of -inf marks an empty place."""

    tokens: Sequences  # Followed by `UNWRITTEN`.
    scores: Float[Array, "batch beams"]


class SearchState(NamedTuple):
    written: PerRow  # This counts each row's tokens so far, with the start token.
    live: Beams  # Scored by log-probability.
    parents: PerBeam  # The beam of the step before that each continues.
    finished: Beams  # Scored with the length penalty.
    searching: Bool[Array, "batch"]


def begin(search: SearchSettings, wanted: Bool[Array, "batch"]) -> SearchState:
    shape = len(wanted), search.beams
    tokens = (
        jnp.full((*shape, search.max_tokens), UNWRITTEN, jnp.int32).at[..., 0].set(search.start)
    )
    empty = Beams(tokens, jnp.full(shape, -jnp.inf, jnp.float32))
    first = Beams(tokens, empty.scores.at[:, 0].set(0))
    return SearchState(
        jnp.ones(shape[0], jnp.int32), first, jnp.zeros(shape, jnp.int32), empty, wanted
    )


def restart(search: SearchSettings, state: SearchState, rows: Bool[Array, "batch"]) -> SearchState:
    return _where(rows, begin(search, rows), state)


def newest_tokens(state: SearchState) -> PerBeam:
    return jnp.take_along_axis(state.live.tokens, state.written[:, None, None] - 1, -1)[..., 0]


def advance(
    search: SearchSettings, state: SearchState, logits: Scores, steering: Steering
) -> SearchState:
    """Writes one more token in each row that is still searching."""
    written, live, beams = state.written, state.live, search.beams
    at = written[:, None, None]
    log_probs = apply_rules(search, steering, log_softmax(logits), live.tokens, written)
    # Twice the beams, so that enough go on even if every beam's best is to end.
    totals = (live.scores[..., None] + log_probs).reshape(len(written), -1)
    scores, best = top_k(totals, 2 * beams)
    parents, token = jnp.divmod(best, logits.shape[-1])
    tokens = jnp.where(
        jnp.arange(search.max_tokens) == at, token[..., None], _pick(live.tokens, parents)
    )
    length = summary_length(search, tokens, written + 1)
    ends = (token == search.eos) | (length >= search.max_length)
    length = search.target_format.ranked_length(
        length, jnp.broadcast_to(at[..., 0] + 1, ends.shape)
    )

    # As in transformers, an ending counts only if it ranks among the top `beams` candidates.
    may_finish = ends & (jnp.arange(2 * beams) < beams)
    ended = Beams(tokens, jnp.where(may_finish, _penalised(search, scores, length), -jnp.inf))
    finished, _ = _best(jax.tree.map(_join, state.finished, ended), beams)
    live, chosen = _best(Beams(tokens, jnp.where(ends, -jnp.inf, scores)), beams)
    searching = _may_improve(search, live, _pick(length, chosen), finished)
    advanced = SearchState(written + 1, live, _pick(parents, chosen), finished, searching)
    return _where(state.searching, advanced, state)


def _penalised(search: SearchSettings, scores: Array, length: Array | int) -> Array:
    return scores / jnp.float32(length - 1) ** search.length_penalty  # Less the start token.


def _may_improve(
    search: SearchSettings, live: Beams, length: PerBeam, finished: Beams
) -> Bool[Array, "batch"]:
    """Says whether a row goes on: whether a live beam could beat the worst finished one."""
    worst = finished.scores[:, -1]
    has_empty_place = jnp.isneginf(worst)
    best_case_length = (
        search.target_format.ranked_length(search.max_length, search.max_tokens)
        if search.early_stopping == "never" and search.length_penalty > 0
        else jnp.maximum(length, 2)  # In a preamble, only the start token may count so far.
    )
    better = _penalised(search, live.scores, best_case_length).max(-1) > worst
    stops_when_full = search.early_stopping is True or search.beams == 1
    return better & has_empty_place if stops_when_full else better


def _best(candidates: Beams, count: int) -> tuple[Beams, PerBeam]:
    scores, chosen = jax.lax.top_k(candidates.scores, count)
    return Beams(_pick(candidates.tokens, chosen), scores), chosen


def _pick(x: Array, beams: PerBeam) -> Array:
    return jax.vmap(lambda row, chosen: row[chosen])(x, beams)


def _join(first: Array, second: Array) -> Array:
    return jnp.concatenate([first, second], axis=1)


def _where(rows: Bool[Array, "batch"], new: SearchState, old: SearchState) -> SearchState:
    return jax.tree.map(lambda a, b: jax.vmap(jnp.where)(rows, a, b), new, old)
