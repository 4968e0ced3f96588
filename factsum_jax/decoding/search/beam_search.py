"""Implements beam search, with the same results as transformers. One beam is greedy search."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool

from factsum_jax.decoding.search.rules import Scores, summary_length
from factsum_jax.decoding.search.settings import SearchSettings
from factsum_jax.decoding.search.state import Beams, PerBeam, SearchState
from factsum_jax.kernels.reductions import top_k


def beam_search(search: SearchSettings, state: SearchState, log_probs: Scores) -> SearchState:
    """Extends the live beams by their likeliest next tokens, and sets aside those that end."""
    written, live, beams = state.written, state.live, search.beams
    at = written[:, None, None]
    # Take `2 * beams` candidates, so that `beams` remain even if every beam's best token ends it.
    totals = (live.scores[..., None] + log_probs).reshape(len(written), -1)
    scores, best = top_k(totals, 2 * beams)
    parents, token = jnp.divmod(best, log_probs.shape[-1])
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
    return SearchState(written + 1, live, _pick(parents, chosen), finished, searching)


def _penalised(search: SearchSettings, scores: Array, length: Array | int) -> Array:
    return scores / jnp.float32(length - 1) ** search.length_penalty  # Omit the start token.


def _may_improve(
    search: SearchSettings, live: Beams, length: PerBeam, finished: Beams
) -> Bool[Array, "batch"]:
    """Says for each row whether a live beam could still beat the worst finished beam."""
    worst = finished.scores[:, -1]
    has_empty_place = jnp.isneginf(worst)
    best_case_length = (
        search.target_format.ranked_length(search.max_length, search.max_tokens)
        if search.early_stopping == "never" and search.length_penalty > 0
        else jnp.maximum(length, 2)  # Avoids dividing by 0: in a preamble, `length` can be 1.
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
