"""Defines the train step and the validation step, as pure functions of the weights and a batch."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array
from jaxtyping import Float, Int, UInt32

from factsum_jax.kernels.backend import Backend
from factsum_jax.models.batch import Batch, BioTags
from factsum_jax.models.losses.bio_head import predicted_tags
from factsum_jax.models.losses.terms import cross_entropy, forward_pass
from factsum_jax.models.mode import Mode
from factsum_jax.settings.schema import OptimizerConfig
from factsum_jax.training.loss import LossSums, LossWeights, loss_log_keys, loss_sums, total_loss
from factsum_jax.training.optimizer import optimizer


class TrainState(NamedTuple):
    """Holds all that training changes. Under LoRA, the frozen weights are kept apart from it."""

    params: nnx.State
    optimizer: optax.OptState


class StepInput(NamedTuple):
    """Holds a batch and its seeds. `train_step` gets them with a leading axis of microbatches."""

    batch: Batch
    seeds: UInt32[Any, "microbatches batch"]  # Each row has its own dropout seed.

    def target_tokens(self) -> Array:
        """Counts the target tokens that are not padding, which every loss term is divided by."""
        return (self.batch.target.segments > 0).sum()


def dropout_seeds(seed: int, step: int, rows: int) -> UInt32[np.ndarray, "rows"]:
    """Gives each row of a global batch a seed, whichever microbatch or device it goes to."""
    return np.random.SeedSequence([seed, step]).generate_state(rows)


def train_step(
    graph: nnx.GraphDef,
    mode: Mode,
    smoothing: float,
    config: OptimizerConfig,
    state: TrainState,
    inputs: StepInput,
    loss_weights: LossWeights,
    learning_rate: float,
    frozen: nnx.State | None = None,
) -> tuple[TrainState, dict[str, Array]]:
    """Returns the updated state and the step's metrics. A gradient that is not finite is skipped.

    The first four arguments are compiled in. The loss weights and the learning rate are traced, so
    changing them compiles nothing.
    """
    grads, sums = accumulate_gradients(
        graph, mode, smoothing, state.params, inputs, loss_weights, frozen
    )
    target_tokens = inputs.target_tokens()
    loss, norm = total_loss(sums, loss_weights, target_tokens), mode.backend.global_norm(grads)

    def apply_gradients(old: TrainState) -> TrainState:
        changes, optimizer_state = optimizer(config, learning_rate, norm).update(
            grads, old.optimizer, old.params
        )
        return TrainState(optax.apply_updates(old.params, changes), optimizer_state)

    is_finite = jnp.isfinite(loss) & jnp.isfinite(norm)
    metrics = {name: summed / target_tokens for name, summed in sums.items()}
    metrics |= {"loss": loss, "gradient_norm": norm, "skipped": ~is_finite}
    return mode.backend.update_if(is_finite, apply_gradients, state), metrics


def accumulate_gradients(
    graph: nnx.GraphDef,
    mode: Mode,
    smoothing: float,
    params: nnx.State,
    inputs: StepInput,
    loss_weights: LossWeights,
    frozen: nnx.State | None = None,
) -> tuple[nnx.State, LossSums]:
    """Returns the whole batch's gradient for `params`, added up over its microbatches."""

    def local_gradient(
        backend: Backend, shared: tuple, local: StepInput
    ) -> tuple[nnx.State, LossSums]:
        params, frozen, loss_weights, target_tokens = shared

        def loss(params: nnx.State, micro: StepInput) -> tuple[Array, LossSums]:
            local_mode = replace(mode, backend=backend, seeds=micro.seeds)
            weights = nnx.merge_state(frozen, params) if frozen else params
            sums = loss_sums(forward_pass(graph, weights, micro.batch, local_mode), smoothing)
            return total_loss(sums, loss_weights, target_tokens), sums

        gradient = partial(jax.grad(loss, has_aux=True), params)
        if len(local.seeds) == 1:  # This spares a zeroed copy of the gradient, and a pass over it.
            return gradient(jax.tree.map(lambda x: x[0], local))
        zeros = jax.tree.map(jnp.zeros_like, params), dict.fromkeys(loss_log_keys(), jnp.zeros(()))
        total, _ = jax.lax.scan(
            lambda sums, x: (optax.tree.add(sums, gradient(x)), None), zeros, local
        )
        return total

    shared = params, frozen, loss_weights, inputs.target_tokens()
    return mode.backend.sum_over_replicas(local_gradient, shared, inputs)


def validation_step(
    graph: nnx.GraphDef, mode: Mode, params: nnx.State, batch: Batch
) -> tuple[Float[Array, ""], Int[Array, ""], BioTags, BioTags]:
    """Returns the summaries' summed loss, their tokens' count, and predicted and true BIO tags."""
    forward = forward_pass(graph, params, batch, mode)
    losses = cross_entropy(forward.logits, batch.labels, forward.model.config.vocab)
    summed, tokens = losses.sum(where=batch.in_summary), batch.in_summary.sum()
    return summed, tokens, predicted_tags(forward), batch.bio_tags
