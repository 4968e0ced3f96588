"""Each decoding rule edits the next token's scores, as a logits processor does in transformers.

A sequence is the start token, any forced first token, the target format's preamble, the summary and
the end token. A length counts all of these but the preamble. `DECODING_RULES` orders the rules.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from factsum_jax.decoding.search.settings import SearchSettings
from factsum_jax.records.target_format import Place, TokenRule
from factsum_jax.settings.registry import DECODING_RULES

Sequences = Int[Array, "batch beams length"]
Scores = Float[Array, "batch beams vocab"]
PerRow = Int[Array, "batch"]
UNWRITTEN = -1  # Fills the positions that have no token yet.


class Steering(NamedTuple):
    """Holds the constraints that differ from row to row, which the host sends with each step."""

    preamble: Int[Array, "batch length"]  # A user's entity list, padded with `UNWRITTEN`.
    allowed: Bool[Array, "batch beams vocab"]  # The next tokens that the guard allows.
    has_minimum: Bool[Array, "batch"]  # Whether the minimum length applies.


class RuleContext(NamedTuple):
    """Holds a rule's inputs. Its arrays broadcast against the scores."""

    search: SearchSettings
    steering: Steering
    tokens: Sequences
    position: Int[Array, "batch 1 1"]  # The index of the next token.
    summary_start: Int[Array, "batch beams 1"]
    length: Int[Array, "batch beams 1"]  # The count of tokens so far, without the preamble.


def apply_rules(
    search: SearchSettings, steering: Steering, scores: Scores, tokens: Sequences, written: PerRow
) -> Scores:
    """Applies every rule to the next token's scores. `written` counts each row's tokens so far."""
    start = jnp.broadcast_to(search.target_format.summary_start(tokens), tokens.shape[:2])
    length = summary_length(search, tokens, written)
    context = RuleContext(
        search, steering, tokens, written[:, None, None], start[..., None], length[..., None]
    )
    for rule in DECODING_RULES.values():
        scores = rule(context, scores)
    return scores


def summary_length(
    search: SearchSettings, tokens: Sequences, written: PerRow
) -> Int[Array, "batch beams"]:
    """Returns each beam's length without its preamble, which is what the length limits apply to."""
    written = jnp.broadcast_to(written[:, None], tokens.shape[:2])
    if not search.target_format.has_preamble:
        return written
    in_summary = jnp.maximum(written - search.target_format.summary_start(tokens), 0)
    return jnp.minimum(written, search.start_length) + in_summary


def bar_token(scores: Scores, token: Array | int, when: Array | bool = True) -> Scores:
    return jnp.where(when & (jnp.arange(scores.shape[-1]) == token), -jnp.inf, scores)


def force_token(scores: Scores, token: Array | int, when: Array) -> Scores:
    """Makes a token certain, at no cost to the beam's score, where `when` is true."""
    return jnp.where(when, jnp.where(jnp.arange(scores.shape[-1]) == token, 0.0, -jnp.inf), scores)


def block_repeated_ngrams(context: RuleContext, scores: Scores) -> Scores:
    """Bars each token that would complete an n-gram which the summary already has."""
    size, tokens, at = context.search.no_repeat_ngram, context.tokens, context.position
    if not size:
        return scores
    # Mark each earlier position of the summary whose preceding `size - 1` tokens equal the last
    # `size - 1` that were written. The token at that position is barred.
    positions = jnp.arange(tokens.shape[-1])
    repeats = (positions < at) & (positions - size + 1 >= context.summary_start)
    for back in range(1, min(size, tokens.shape[-1])):
        repeats &= jnp.roll(tokens, back, -1) == jnp.take_along_axis(tokens, at - back, -1)
    batch, beam, _ = jnp.indices(tokens.shape, sparse=True)
    barred = jnp.where(repeats, tokens, scores.shape[-1])
    return scores.at[batch, beam, barred].set(-jnp.inf, mode="drop")


def apply_constraint(context: RuleContext, scores: Scores) -> Scores:
    return jnp.where(context.steering.allowed, scores, -jnp.inf)


def bar_early_end(context: RuleContext, scores: Scores) -> Scores:
    least = jnp.where(context.steering.has_minimum, context.search.min_length, 0)
    return bar_token(scores, context.search.eos, context.length < least[:, None, None])


def bar_unwanted_tokens(context: RuleContext, scores: Scores) -> Scores:
    if not context.search.barred:
        return scores
    is_barred = jnp.isin(jnp.arange(scores.shape[-1]), jnp.array(context.search.barred))
    return jnp.where(is_barred, -jnp.inf, scores)


def follow_target_format(context: RuleContext, scores: Scores) -> Scores:
    """Applies the target format's own rules, and forces any preamble that the user gave."""
    search, position = context.search, context.position
    if not search.target_format.has_preamble:
        return scores
    place = Place(
        context.tokens, position, position - search.start_length, context.summary_start - position
    )
    for rule in search.target_format.decoding_rules(place, search):
        scores = _follow(rule, scores)
    given = jnp.take_along_axis(context.steering.preamble[:, None], context.position, -1)
    return force_token(scores, given, given != UNWRITTEN)


def _follow(rule: TokenRule, scores: Scores) -> Scores:
    ids, score = jnp.arange(scores.shape[-1]), scores[..., rule.token, None]
    if rule.force:
        return force_token(scores, rule.token, rule.when) + jnp.where(
            rule.when & rule.costs, score, 0
        )
    if rule.into is not None:
        both = jnp.logaddexp(score, scores[..., rule.into, None])
        scores = jnp.where(rule.when & (ids == rule.into), both, scores)
    return bar_token(scores, rule.token, rule.when)


def force_first_and_last(context: RuleContext, scores: Scores) -> Scores:
    search = context.search
    if search.forced_first is not None:
        scores = force_token(scores, search.forced_first, context.position == 1)
    if search.forced_last is not None:
        scores = force_token(scores, search.forced_last, context.length == search.max_length - 1)
    return scores
