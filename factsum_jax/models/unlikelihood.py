"""The unlikelihood loss (Welleck et al. 2020) pushes a model away from names that its source lacks.

At each target position it is -log(1 - p), where p is the probability of all the negative
candidates: the tokens that could begin a name or a figure, and that the example's source lacks.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from factsum_jax.models.batch import Batch, Position
from factsum_jax.models.loss_terms import ForwardPass


def unlikelihood_loss(forward: ForwardPass) -> Float[Array, ""]:
    """Sums the loss over the target tokens. `unlikelihood` is its weight."""
    batch = forward.batch
    if batch.candidates is None:  # The weight is 0, so the step does none of this work.
        return jnp.zeros(())
    logits = forward.logits.astype(jnp.float32)
    others = ~negative_candidates(batch, logits.shape[-1])
    losses = jax.nn.logsumexp(logits, -1) - jax.nn.logsumexp(logits, -1, where=others)
    return losses.sum(where=batch.target.segments > 0)


def negative_candidates(batch: Batch, vocab: int) -> Bool[Array, "batch target vocab"]:
    """Marks the candidates at each position. A label that is being learnt is never one.

    Where the reference has a figure of its own, one that is copied would be wrong too.
    """
    assert batch.candidates is not None
    sets, kinds, spared = batch.candidates

    def in_own_source(ids: Array, of_source: Array, of_target: Array) -> Array:
        by_example = jnp.zeros((len(of_target) + 1, vocab), bool)
        return by_example.at[of_source[:, None], ids].set(True)[of_target]

    is_copied = jax.vmap(in_own_source)(spared, batch.source.segments, batch.target.segments)
    is_learnt = (jnp.arange(vocab) == batch.labels[..., None]) & (batch.weights[..., None] > 0)
    kinds, by_kind = kinds[..., None], jnp.unpackbits(sets, -1, vocab).astype(bool)[:, :, None]
    in_set = jnp.where(
        kinds == Position.OWN_NAME, by_kind[:, Position.OWN_NAME], by_kind[:, Position.ORDINARY]
    )
    is_wrong = jnp.where(
        kinds == Position.OWN_FIGURE, by_kind[:, Position.OWN_FIGURE], in_set & ~is_copied
    )
    return is_wrong & ~is_learnt
