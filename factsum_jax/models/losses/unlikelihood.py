"""The unlikelihood loss (Welleck et al. 2020) pushes a model away from names that its source lacks.

At each target position it is -log(1 - p), where p is the probability of all the negative
candidates: the tokens that could begin a name, and that are not in the example's source.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from factsum_jax.models.batch import Batch
from factsum_jax.models.losses.terms import ForwardPass, loss_term


@loss_term("unlikelihood_loss")
def unlikelihood_loss(forward: ForwardPass) -> Float[Array, ""]:
    """Sums the loss over the target tokens. `unlikelihood` is its weight."""
    batch = forward.batch
    if batch.name_tokens is None:  # The weight is 0, so the step does none of this work.
        return jnp.zeros(())
    logits = forward.logits.astype(jnp.float32)
    others = ~negative_candidates(batch, logits.shape[-1])
    losses = jax.nn.logsumexp(logits, -1) - jax.nn.logsumexp(logits, -1, where=others)
    return losses.sum(where=batch.target.segments > 0)


def negative_candidates(batch: Batch, vocab: int) -> Bool[Array, "batch target vocab"]:
    """Marks the negative candidates at each position, leaving out any label with a weight."""
    assert batch.name_tokens is not None
    source, segments = batch.source, batch.target.segments

    def in_same_example(ids: Array, of_source: Array, of_target: Array) -> Array:
        by_example = jnp.zeros((len(of_target) + 1, vocab), bool).at[of_source, ids].set(True)
        return by_example[of_target]

    is_copied = jax.vmap(in_same_example)(source.ids, source.segments, segments)
    is_learnt = (jnp.arange(vocab) == batch.labels[..., None]) & (batch.weights[..., None] > 0)
    begins_a_name = jnp.unpackbits(batch.name_tokens, -1, vocab).astype(bool)
    return begins_a_name[:, None] & ~is_copied & ~is_learnt
