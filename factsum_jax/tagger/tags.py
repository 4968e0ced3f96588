"""Defines BIOES tags, with a CRF loss and Viterbi decoding over the valid sequences alone.

Between two words, either no entity is open or one of some type is. So a step is linear in the
number of types, where a transition matrix would be quadratic.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from factsum_jax.models.diagonal import Segments, carried

OUTSIDE = 0  # Any other tag is 1 + role * types + kind, where `kind` numbers the entity type.
SINGLE, END, BEGIN, INSIDE = range(4)
_INVALID = -1e9

Scores = Float[Array, "length batch tags"]


class Paths(NamedTuple):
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

    def step(paths: Paths, inputs: tuple[Array, Array]) -> tuple[Paths, None]:
        closing, begin, go_on = _transitions(paths, *inputs)
        closed = jax.nn.logsumexp(closing, -1, keepdims=True)
        return Paths(closed, jnp.logaddexp(begin, go_on)), None

    # Padding can only be outside. Subtracting the true tag's score leaves log Z as the loss.
    padding = jnp.where(jnp.arange(scores.shape[-1]) == OUTSIDE, 0, _INVALID)
    scores = scores - jnp.take_along_axis(scores, tags[..., None], -1)
    scores = jnp.where(segments[..., None] > 0, scores, padding)
    paths, _ = jax.lax.scan(step, _start(scores), (scores, carried(segments, False)))
    return paths.closed.sum()


def best_tags(scores: Scores, segments: Segments) -> Int[Array, "length batch"]:
    """Finds the likeliest valid tags, by Viterbi's algorithm."""
    types = scores.shape[-1] // 4

    def forward(paths: Paths, inputs: tuple[Array, Array]) -> tuple[Paths, tuple[Array, Array]]:
        closing, begin, go_on = _transitions(paths, *inputs)
        paths = Paths(closing.max(-1, keepdims=True), jnp.maximum(begin, go_on))
        return paths, (closing.argmax(-1), go_on > begin)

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


def _start(scores: Scores) -> Paths:
    _, batch, tags = scores.shape
    return Paths(jnp.zeros((batch, 1)), jnp.full((batch, tags // 4), _INVALID, jnp.float32))


def _transitions(paths: Paths, scores: Array, is_carried: Array) -> tuple[Array, Array, Array]:
    """Returns the path scores for each closing tag (O, S, E), for B and for I."""
    single, end, begin, inside = jnp.split(scores[:, 1:], 4, -1)
    opened = jnp.where(is_carried, paths.opened, _INVALID)
    closing = [paths.closed + scores[:, :1], paths.closed + single, opened + end]
    return jnp.concatenate(closing, -1), paths.closed + begin, opened + inside
