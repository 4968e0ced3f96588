"""The multi-task loss of Nan et al. 2021:

    (sum of label-smoothed token losses + alpha * sum of BIO losses) / number of target tokens

Both sums share the one denominator, counted over the whole global batch. Two separate means would
weaken the BIO term by the ratio of source to target length, and change what alpha means.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from factsum_jax.models.batch import Batch
from factsum_jax.models.encoder_decoder import EncoderDecoder
from factsum_jax.models.mode import Mode


class Losses(NamedTuple):
    """Sums over a batch, so that those of microbatches add up."""

    tokens: Float[Array, ""]
    bio: Float[Array, ""]

    def total(self, alpha: Array | float, target_tokens: Array | int) -> Float[Array, ""]:
        return (self.tokens + alpha * self.bio) / target_tokens


def cross_entropy(
    logits: Float[Array, "batch length classes"],
    labels: Int[Array, "batch length"],
    classes: int,
    smoothing: float = 0.0,
) -> Float[Array, "batch length"]:
    """Smoothing is spread over the first `classes` alone: the rest pad the vocabulary."""
    ids = jnp.arange(logits.shape[-1])
    wanted = (1 - smoothing) * (ids == labels[..., None]) + smoothing / classes * (ids < classes)
    return jax.nn.logsumexp(logits, axis=-1) - (wanted * logits).sum(-1)


def losses(model: EncoderDecoder, batch: Batch, mode: Mode, smoothing: float) -> Losses:
    logits, encoded = model(batch.source, batch.target, mode)
    tokens = cross_entropy(logits, batch.labels, model.config.vocab, smoothing)
    bio = jnp.zeros(batch.tags.shape)
    if model.bio_head is not None:
        bio = cross_entropy(model.bio_head(encoded, batch.source.segments, mode), batch.tags, 3)
    return Losses(tokens.sum(where=batch.target.segments > 0), bio.sum(where=batch.tags >= 0))
