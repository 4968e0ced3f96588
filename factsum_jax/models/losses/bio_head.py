"""The BIO head of Nan et al. 2021 tags the source's mentions of entities that the summary names.

It is an auxiliary task on the source's last hidden states, and has no part in decoding. Its labels
are made when a corpus is prepared, by `entities/bio.py`.
"""

import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Float, Int

from factsum_jax.entities.bio import UNLABELLED
from factsum_jax.models import diagonal
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.batch import BioTags
from factsum_jax.models.layers import Dense, States
from factsum_jax.models.losses.terms import ForwardPass, cross_entropy, loss_term
from factsum_jax.models.mode import Mode

_PRIOR = (0.98, 0.01, 0.01)  # The rough shares of O, B and I in news.


class BioHead(nnx.Module):
    """Has one hidden layer: the paper's tanh, or a diagonal recurrence that reads both ways."""

    def __init__(self, config: Architecture, rngs: nnx.Rngs) -> None:
        self.hidden = Dense(config.width, config.width, ("embed", "mlp"), rngs)
        self.out = Dense(config.width, 3, ("mlp", "tags"), rngs)
        for layer in self.hidden, self.out:
            layer.kernel[...] = nnx.initializers.lecun_normal()(rngs.params(), layer.kernel.shape)
        # Starting at the prior spares the encoder large early gradients that only teach "mostly O".
        self.out.bias = nnx.Param(jnp.log(jnp.array(_PRIOR)), logical_axes=("tags",))
        self.decay = diagonal.initial_decay(config.width) if config.diagonal_head else None

    def __call__(
        self, states: States, segments: Int[Array, "batch source"], mode: Mode
    ) -> Float[Array, "batch source 3"]:
        x = self.hidden(states, mode).astype(jnp.float32)
        if self.decay is None:
            return self.out(jnp.tanh(x), mode)
        # Scale each unit's input by 1 - its initial decay, so that all units start equally large.
        decay = self.decay[...]
        drive = x.swapaxes(0, 1) * (1 - diagonal.initial_decay(len(decay))[...])
        forwards = diagonal.parallel(drive[..., 0::2], decay[0::2], segments.T)
        backwards = diagonal.parallel(drive[..., 1::2], decay[1::2], segments.T, reverse=True)
        return self.out(jnp.concatenate([forwards, backwards], -1).swapaxes(0, 1), mode)


@loss_term("bio_loss")
def bio_loss(forward: ForwardPass) -> Float[Array, ""]:
    """Sums the head's cross-entropy over the labelled source tokens. `alpha` is its weight."""
    if forward.model.bio_head is None:
        return jnp.zeros(())
    batch = forward.batch
    logits = forward.model.bio_head(forward.source_states, batch.source.segments, forward.mode)
    return cross_entropy(logits, batch.bio_tags, 3).sum(where=batch.bio_tags != UNLABELLED)


def predicted_tags(forward: ForwardPass) -> BioTags:
    """Predicts each labelled token's tag, for validation's BIO F1."""
    batch = forward.batch
    if forward.model.bio_head is None:
        return jnp.full_like(batch.bio_tags, UNLABELLED)
    logits = forward.model.bio_head(forward.source_states, batch.source.segments, forward.mode)
    return jnp.where(batch.bio_tags == UNLABELLED, UNLABELLED, logits.argmax(-1))
