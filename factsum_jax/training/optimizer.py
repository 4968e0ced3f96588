"""The paper's optimiser: clipped AdamW, with linear warm-up and linear decay."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array

from factsum_jax.settings.schema import OptimizerConfig
from factsum_jax.training.max_norm import max_norm, named, stable_decay


def learning_rate(step: int, peak: float, warmup_steps: int, decay_steps: int) -> float:
    """The rate of update number `step`, from 1. It reaches 0 just after `decay_steps`."""
    if step <= warmup_steps:
        return peak * step / warmup_steps
    return peak * max(decay_steps + 1 - step, 0) / max(decay_steps + 1 - warmup_steps, 1)


def optimizer(
    config: OptimizerConfig,
    rate: Array | float,
    norm: Callable[[nnx.State], Array] = optax.tree.norm,
) -> optax.GradientTransformation:
    """The rate is an argument, so that a new schedule needs no new compilation."""
    part = "bio_head" if config.max_norm_layers == "head" else config.max_norm_layers
    bounded = named("kernel", lambda layer: part in ("all", layer[0]))
    return optax.chain(
        optax.stateless(lambda grads, _: _clipped(grads, norm(grads), config.clip_norm)),
        optax.adamw(
            rate, config.b1, config.b2, config.eps, weight_decay=config.weight_decay, mask=_decays
        ),
        # The head starts from random weights, which a fine-tuning rate is too low for.
        optax.masked(optax.scale(config.head_rate_factor), _in_head),
        max_norm(config.max_norm, bounded) if config.max_norm else optax.identity(),
        stable_decay(),
    )


def norm_by_slices(grads: nnx.State) -> Array:
    """For a CPU, which would otherwise store every square, and add them one by one.

    Not for weights that are split among devices, which would have to exchange the slices.
    """

    def squares(x: Array) -> Array:
        slices = math.gcd(len(x), 16) if x.size > 2**16 else 1  # Slices are slow to compile.
        return sum(map(jnp.square, jnp.split(x, slices)), jnp.zeros(())).sum()

    return jnp.sqrt(sum(map(squares, jax.tree.leaves(grads))))


def _clipped(grads: nnx.State, norm: Array, limit: float) -> nnx.State:
    """As optax clips, but by a product, which fuses into Adam's passes. A quotient does not."""
    return optax.tree.scale(limit / jnp.maximum(norm, limit), grads)


def _decays(params: nnx.State) -> nnx.State:
    return jax.tree.map_with_path(lambda path, _: path[0].key != "logit_bias", params)


def _in_head(params: nnx.State) -> nnx.State:
    return jax.tree.map_with_path(lambda path, _: path[0].key == "bio_head", params)
