"""The optimiser is the paper's: AdamW with gradient clipping, linear warm-up and linear decay."""

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array

from factsum_jax.models.layers import CONSTANTS
from factsum_jax.settings.schema import OptimizerConfig
from factsum_jax.training.max_norm import clamp_recurrence_decay, max_norm, named


def learning_rate(step: int, peak: float, warmup_steps: int, decay_steps: int) -> float:
    """Returns the rate of update number `step`, from 1. It reaches 0 just after `decay_steps`."""
    if step <= warmup_steps:
        return peak * step / warmup_steps
    return peak * max(decay_steps + 1 - step, 0) / max(decay_steps + 1 - warmup_steps, 1)


def optimizer(
    config: OptimizerConfig, rate: Array | float, gradient_norm: Array | float
) -> optax.GradientTransformation:
    """Builds the optimiser for one update. Its state does not depend on the last two arguments.

    The rate is traced, so a new schedule needs no recompilation. The gradient's norm is passed in
    because the step has already computed it for the log.
    """
    part = "bio_head" if config.max_norm_layers == "head" else config.max_norm_layers
    bounded = named("kernel", lambda layer: part == "all" or layer[0] == part)
    return optax.chain(
        optax.stateless(lambda grads, _: _clipped(grads, gradient_norm, config.clip_norm)),
        optax.adamw(
            rate,
            config.b1,
            config.b2,
            config.eps,
            weight_decay=config.weight_decay,
            mask=_weight_decay_mask,
        ),
        # The head starts from random weights, which a fine-tuning rate is too low for.
        optax.masked(optax.scale(config.head_rate_factor), _in_head),
        max_norm(config.max_norm, bounded) if config.max_norm else optax.identity(),
        clamp_recurrence_decay(),
    )


def _clipped(grads: nnx.State, norm: Array | float, limit: float) -> nnx.State:
    """Clips as optax does, but by multiplying, which fuses into Adam's passes over the weights."""
    return optax.tree.scale(limit / jnp.maximum(norm, limit), grads)


def _weight_decay_mask(params: nnx.State) -> nnx.State:
    """Picks every parameter but the constants."""
    is_constant = {jax.tree_util.DictKey(name) for name in CONSTANTS}.intersection
    return jax.tree.map_with_path(lambda path, _: not is_constant(path), params)


def _in_head(params: nnx.State) -> nnx.State:
    return jax.tree.map_with_path(lambda path, _: path[0].key == "bio_head", params)
