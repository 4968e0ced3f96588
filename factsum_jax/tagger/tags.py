"""Defines BIOES tags, with a CRF's loss and Viterbi decoding over the valid sequences alone.

Between two words either no entity is open, or one of some type is. So a step costs time in
proportion to the number of types, and not to its square as with a table of transitions.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from factsum_jax.models.diagonal import Segments, carried

OUTSIDE = 0  # A type's tags follow it, each role in a block: all the SINGLEs, then all the ENDs...
SINGLE, END, BEGIN, INSIDE = range(4)
_NEVER = -1e9

Scores = Float[Array, "length batch tags"]


class Best(NamedTuple):
    """Holds the score of the paths so far, by whether they leave an entity open."""

    closed: Float[Array, "batch 1"]
    opened: Float[Array, "batch types"]


def tag_count(types: int) -> int:
    return 1 + 4 * types


def tags_of(kind: int, length: int, types: int) -> list[int]:
    """Returns the tags for the words of one entity."""
    roles = [SINGLE] if length == 1 else [BEGIN, *[INSIDE] * (length - 2), END]
    return [1 + role * types + kind for role in roles]


def spans_of(tags: Int[np.ndarray, "words"], types: int) -> Iterator[tuple[int, int, int]]:
    """Yields each entity's type, first word and last word."""
    roles, kinds = np.divmod(tags - 1, types)
    firsts = np.flatnonzero((roles == SINGLE) | (roles == BEGIN))
    lasts = np.flatnonzero((roles == SINGLE) | (roles == END))
    return zip(kinds[firsts].tolist(), firsts.tolist(), lasts.tolist(), strict=True)


def loss(scores: Scores, tags: Int[Array, "length batch"], segments: Segments) -> Float[Array, ""]:
    """Returns the negative log-likelihood of the tags among all valid sequences, summed."""

    def step(best: Best, inputs: tuple[Array, Array]) -> tuple[Best, None]:
        closing, begin, go_on = _ways(best, *inputs)
        return Best(jax.nn.logsumexp(closing, -1, keepdims=True), jnp.logaddexp(begin, go_on)), None

    # Padding can only be outside. Centring changes no likelihood, and keeps the sums small.
    padding = jnp.where(jnp.arange(scores.shape[-1]) == OUTSIDE, 0, _NEVER)
    scores = scores - jnp.take_along_axis(scores, tags[..., None], -1)
    scores = jnp.where(segments[..., None] > 0, scores, padding)
    best, _ = jax.lax.scan(step, _start(scores), (scores, carried(segments, False)))
    return best.closed.sum()


def best_tags(scores: Scores, segments: Segments) -> Int[Array, "length batch"]:
    """Finds the likeliest valid tags, by Viterbi's algorithm."""
    types = scores.shape[-1] // 4

    def forward(best: Best, inputs: tuple[Array, Array]) -> tuple[Best, tuple[Array, Array]]:
        closing, begin, go_on = _ways(best, *inputs)
        best = Best(closing.max(-1, keepdims=True), jnp.maximum(begin, go_on))
        return best, (closing.argmax(-1), go_on > begin)

    def backward(kind: Array, choices: tuple[Array, Array]) -> tuple[Array, Array]:
        """Traces one word back. `kind` is the type that is open after this word, or -1."""
        closing, goes_on = choices
        is_inside = (goes_on & (kind[:, None] == jnp.arange(types))).any(-1)
        tag = jnp.where(kind < 0, closing, 1 + jnp.where(is_inside, INSIDE, BEGIN) * types + kind)
        role, kind = jnp.divmod(tag - 1, types)
        return jnp.where((role == END) | (role == INSIDE), kind, -1), tag

    _, choices = jax.lax.scan(forward, _start(scores), (scores, carried(segments, False)))
    _, tags = jax.lax.scan(backward, jnp.full(scores.shape[1], -1), choices, reverse=True)
    return jnp.where(segments > 0, tags, OUTSIDE)


def _start(scores: Scores) -> Best:
    _, batch, tags = scores.shape
    return Best(jnp.zeros((batch, 1)), jnp.full((batch, tags // 4), _NEVER, jnp.float32))


def _ways(best: Best, scores: Array, is_carried: Array) -> tuple[Array, Array, Array]:
    """Scores a word's choices: each tag that leaves no entity open, beginning one, and going on."""
    single, end, begin, inside = jnp.split(scores[:, 1:], 4, -1)
    opened = jnp.where(is_carried, best.opened, _NEVER)
    closing = [best.closed + scores[:, :1], best.closed + single, opened + end]
    return jnp.concatenate(closing, -1), best.closed + begin, opened + inside
