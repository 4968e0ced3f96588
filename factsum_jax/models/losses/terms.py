"""A loss term is a function from a `ForwardPass` to a sum over the batch.

`training/loss.py` weighs the terms and adds them up.
"""

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from factsum_jax.models.batch import Batch
from factsum_jax.models.mode import Mode

if TYPE_CHECKING:
    from factsum_jax.models.encoder_decoder import EncoderDecoder


class ForwardPass(NamedTuple):
    """Holds what a model made of a batch."""

    model: "EncoderDecoder"
    batch: Batch
    mode: Mode
    logits: Float[Array, "batch target vocab"]
    encoded: Float[Array, "batch source embed"]  # These are the encoder's last hidden states.


def cross_entropy(
    logits: Float[Array, "batch length classes"],
    labels: Int[Array, "batch length"],
    classes: int,
    smoothing: float = 0.0,
) -> Float[Array, "batch length"]:
    """Returns each position's loss. Only the first `classes` share in the label smoothing.

    Any others merely pad the vocabulary.
    """
    ids, logits = jnp.arange(logits.shape[-1]), logits.astype(jnp.float32)
    wanted = (1 - smoothing) * (ids == labels[..., None]) + smoothing / classes * (ids < classes)
    return jax.nn.logsumexp(logits, axis=-1) - (wanted * logits).sum(-1)
