"""This is the multi-task loss of Nan et al. 2021:

    (sum of label-smoothed token losses + alpha * sum of BIO losses) / number of target tokens

Both sums share the one denominator, counted over the whole global batch. Two separate means would
weaken the BIO term by the ratio of source to target length, and change what alpha means. Any other
term in the registry's `LOSS_TERMS` is weighed and added as the BIO term is. Each token's loss has a
weight, which is 1 unless `records/token_weights.py` gives another.
"""

from collections.abc import Mapping
from operator import attrgetter

from jax import Array
from jaxtyping import Float

from factsum_jax.models.losses.terms import ForwardPass, cross_entropy
from factsum_jax.settings.registry import LOSS_TERMS
from factsum_jax.settings.schema import Config

LossSums = dict[str, Float[Array, ""]]  # These are by their keys in the log.
LossWeights = Mapping[str, Array | float]  # These are by their settings' keys, such as "alpha".


def loss_log_keys() -> list[str]:
    return ["token_loss", *(term.log_key for term in LOSS_TERMS.values())]


def loss_weights(config: Config) -> LossWeights:
    return {key: attrgetter(key)(config) for key in LOSS_TERMS}


def loss_sums(forward: ForwardPass, smoothing: float) -> LossSums:
    """Sums each term over the batch. Unlike means, the sums of microbatches add up."""
    batch, vocab = forward.batch, forward.model.config.vocab
    token_losses = cross_entropy(forward.logits, batch.labels, vocab, smoothing)
    terms = {term.log_key: term(forward) for term in LOSS_TERMS.values()}
    return {"token_loss": (batch.weights * token_losses).sum(where=batch.weights > 0), **terms}


def total_loss(sums: LossSums, weights: LossWeights, target_tokens: Array | int) -> Array:
    weighed = (weights[key] * sums[term.log_key] for key, term in LOSS_TERMS.items())
    return sum(weighed, sums["token_loss"]) / target_tokens
