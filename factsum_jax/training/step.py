"""One update, as a pure function of the state and a global batch."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array
from jaxtyping import UInt32

from factsum_jax.models.batch import Batch
from factsum_jax.models.encoder_decoder import placed
from factsum_jax.models.mode import Mode
from factsum_jax.settings.schema import OptimizerConfig
from factsum_jax.training.loss import Losses, losses
from factsum_jax.training.optimizer import optimizer


class TrainState(NamedTuple):
    params: nnx.State
    optimizer: optax.OptState


class Update(NamedTuple):
    """A step's input. The batch's arrays have a leading axis of microbatches."""

    batch: Batch
    seeds: UInt32[Any, "microbatches batch"]

    def target_tokens(self) -> Array:
        """The denominator of both losses."""
        return (self.batch.target.segments > 0).sum()


def dropout_seeds(seed: int, step: int, rows: int) -> UInt32[np.ndarray, "rows"]:
    """A seed for each row of a global batch, whichever microbatch or device it goes to."""
    return np.random.SeedSequence([seed, step]).generate_state(rows)


def gradients(
    graph: nnx.GraphDef,
    params: nnx.State,
    update: Update,
    alpha: Array | float,
    mode: Mode,
    smoothing: float,
) -> tuple[nnx.State, Losses]:
    """The gradient of the whole batch's loss, accumulated over its microbatches."""
    target_tokens = update.target_tokens()

    def loss(params: nnx.State, micro: Update) -> tuple[Array, Losses]:
        sums = losses(
            placed(graph, params, mode), micro.batch, replace(mode, seeds=micro.seeds), smoothing
        )
        return sums.total(alpha, target_tokens), sums

    def of(micro: Update) -> tuple[nnx.State, Losses]:
        return jax.grad(loss, has_aux=True)(params, micro)

    if len(update.seeds) == 1:  # Spares a zeroed copy of the gradient and a pass over it.
        return of(jax.tree.map(lambda x: x[0], update))
    zeros = (jax.tree.map(jnp.zeros_like, params), Losses(jnp.zeros(()), jnp.zeros(())))
    total, _ = jax.lax.scan(lambda sums, x: (optax.tree.add(sums, of(x)), None), zeros, update)
    return total


def train_step(
    graph: nnx.GraphDef,
    mode: Mode,
    smoothing: float,
    config: OptimizerConfig,
    norm: Callable[[nnx.State], Array],
) -> Callable[[TrainState, Update, float, float], tuple[TrainState, dict[str, Array]]]:
    def step(
        state: TrainState, update: Update, alpha: float, rate: float
    ) -> tuple[TrainState, dict[str, Array]]:
        grads, sums = gradients(graph, state.params, update, alpha, mode, smoothing)
        target_tokens = update.target_tokens()
        metrics = {
            "loss": sums.total(alpha, target_tokens),
            "token_loss": sums.tokens / target_tokens,
            "bio_loss": sums.bio / target_tokens,
            "gradient_norm": norm(grads),
        }

        def updated(old: TrainState) -> TrainState:
            rule = optimizer(config, rate, lambda _: metrics["gradient_norm"])
            changes, moments = rule.update(grads, old.optimizer, old.params)
            return TrainState(optax.apply_updates(old.params, changes), moments)

        is_finite = jnp.isfinite(metrics["loss"]) & jnp.isfinite(metrics["gradient_norm"])
        # A CPU would copy the whole state to select from it, and a GPU's host waits at a branch.
        state = jax.lax.platform_dependent(
            cpu=lambda: jax.lax.cond(is_finite, updated, lambda old: old, state),
            default=lambda: optax.tree.where(is_finite, updated(state), state),
        )
        return state, metrics | {"skipped": ~is_finite}

    return step
