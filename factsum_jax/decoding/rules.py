"""Which token may come next: length limits, forced tokens, n-gram blocking, and JAENS's rules.

A sequence is the start token, BART's `<s>`, under JAENS an entity list and the separator, the
summary, and `</s>`. Lengths count as in transformers, and leave out the list and the separator.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

Sequences = Int[Array, "batch beams length"]
Scores = Float[Array, "batch beams vocab"]
PerRow = Int[Array, "batch"]
UNWRITTEN = -1


@dataclass(frozen=True)
class Search:
    start: int
    eos: int
    beams: int = 1
    min_length: int = 0
    max_length: int = 20
    length_penalty: float = 1.0
    no_repeat_ngram: int = 0
    early_stopping: bool | Literal["never"] = False
    forced_first: int | None = None
    forced_last: int | None = None
    barred: tuple[int, ...] = ()  # Tokens that are written only where they are forced.
    separator: int | None = None  # None without JAENS.
    entity_budget: int = 0
    given_list: int = 0  # Room for a list that the user gives, which the budget does not limit.

    @property
    def lead(self) -> int:
        """The tokens before the first that the model chooses."""
        return 1 + (self.forced_first is not None)

    @property
    def room(self) -> int:
        """The most tokens that a sequence can have."""
        listed = max(self.entity_budget, self.given_list) + 1
        return self.max_length + (0 if self.separator is None else listed)


class Steering(NamedTuple):
    """What holds for one row or one beam, as opposed to the whole search."""

    given: Int[Array, "batch length"]  # The token at each position, or `UNWRITTEN` if it is free.
    allowed: Bool[Array, "batch beams vocab"]  # At this step.


def summary_length(search: Search, tokens: Sequences, written: PerRow) -> Int[Array, "batch beams"]:
    """The length that limits and penalty see, when `written` tokens stand in each sequence."""
    written = jnp.broadcast_to(written[:, None], tokens.shape[:2])
    if search.separator is None:
        return written
    in_summary = jnp.maximum(written - _summary_start(search, tokens), 0)
    return jnp.minimum(written, search.lead) + in_summary


def apply_rules(
    search: Search, steering: Steering, scores: Scores, tokens: Sequences, written: PerRow
) -> Scores:
    """Log-probabilities for position `written`: -inf if barred, and 0 if forced."""
    ids, at = jnp.arange(scores.shape[-1]), written[:, None, None]
    length = summary_length(search, tokens, written)[..., None]

    def bar(scores: Scores, token: int, when: Array | bool = True) -> Scores:
        return jnp.where(when & (ids == token), -jnp.inf, scores)

    def force(scores: Scores, token: Array | int, when: Array) -> Scores:
        return jnp.where(when, jnp.where(ids == token, 0.0, -jnp.inf), scores)

    if search.no_repeat_ngram:
        scores = _block_repeats(search, scores, tokens, at)
    scores = jnp.where(steering.allowed, scores, -jnp.inf)
    scores = bar(scores, search.eos, length < search.min_length)
    if search.barred:
        scores = jnp.where(jnp.isin(ids, jnp.array(search.barred)), -jnp.inf, scores)
    if search.separator is not None:
        listing = _summary_start(search, tokens)[..., None] > at
        scores = bar(bar(scores, search.eos, listing), search.separator, ~listing)
        is_spent = at >= search.lead + search.entity_budget
        scores = force(scores, search.separator, listing & is_spent)
        given = jnp.take_along_axis(steering.given[:, None], at, -1)
        scores = force(scores, given, given != UNWRITTEN)
    if search.forced_first is not None:
        scores = force(scores, search.forced_first, at == 1)
    if search.forced_last is not None:
        scores = force(scores, search.forced_last, length == search.max_length - 1)
    return scores


def _summary_start(search: Search, tokens: Sequences) -> Int[Array, "batch beams"]:
    """Just after the separator, or past the end while there is none."""
    if search.separator is None:
        return jnp.zeros(tokens.shape[:2], jnp.int32)
    found = tokens == search.separator
    return jnp.where(found.any(-1), found.argmax(-1), search.room) + 1


def _block_repeats(
    search: Search, scores: Scores, tokens: Sequences, at: Int[Array, "batch 1 1"]
) -> Scores:
    size, positions = search.no_repeat_ngram, jnp.arange(search.room)
    # Whether the n-gram that ends at each position is in the summary, and starts as the next would.
    repeats: Bool[Array, "batch beams length"] = (positions < at) & (
        positions - size + 1 >= _summary_start(search, tokens)[..., None]
    )
    for back in range(1, min(size, search.room)):
        repeats &= jnp.roll(tokens, back, -1) == jnp.take_along_axis(tokens, at - back, -1)
    batch, beam, _ = jnp.indices(tokens.shape, sparse=True)
    barred = jnp.where(repeats, tokens, scores.shape[-1])
    return scores.at[batch, beam, barred].set(-jnp.inf, mode="drop")
