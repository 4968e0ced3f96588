"""A loss term is a function from a `ForwardPass` to a sum over the batch.

`training/loss.py` weighs the terms and adds them up.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Float, Int

from factsum_jax.models.batch import Batch
from factsum_jax.models.mode import Mode
from factsum_jax.models.model import Model


class ForwardPass(NamedTuple):
    model: Model
    batch: Batch
    mode: Mode
    logits: Float[Array, "batch target vocab"]
    source_states: Float[Array, "batch source embed"]  # The encoder's last hidden states.


def forward_pass(graph: nnx.GraphDef, params: nnx.State, batch: Batch, mode: Mode) -> ForwardPass:
    """Runs a model on a batch. Under FSDP, a layer's weights are gathered only when it runs."""
    mode = replace(mode, most_examples=batch.most_examples)
    in_layers, others = nnx.split_state(params, nnx.PathContains("layers"), ...)
    model = nnx.merge(graph, in_layers, mode.backend.gather_weights(others))
    return ForwardPass(model, batch, mode, *model(batch.source, batch.target, mode))


@dataclass(frozen=True)
class LossTerm:
    log_key: str
    function: Callable[[ForwardPass], Array]

    def __call__(self, forward: ForwardPass) -> Float[Array, ""]:
        return self.function(forward)


def loss_term(log_key: str) -> Callable[[Callable[[ForwardPass], Array]], LossTerm]:
    """Declares a function as a loss term, which a run's log shows under this key."""
    return partial(LossTerm, log_key)


def cross_entropy(
    logits: Float[Array, "batch length classes"],
    labels: Int[Array, "batch length"],
    classes: int,
    smoothing: float = 0.0,
) -> Float[Array, "batch length"]:
    """Returns each position's loss. Label smoothing skips the padding ids, from `classes` on."""
    ids, logits = jnp.arange(logits.shape[-1]), logits.astype(jnp.float32)
    wanted = (1 - smoothing) * (ids == labels[..., None]) + smoothing / classes * (ids < classes)
    return jax.nn.logsumexp(logits, axis=-1) - (wanted * logits).sum(-1)
