"""Constrains the weights, by optax transformations that go last in a chain.

Max-norm scales each unit's incoming weights back into a ball after every update.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from factsum_jax.models.diagonal import stable


def max_norm(radius: float, mask: Any = None) -> optax.GradientTransformation:
    """Acts on the arrays that `mask` picks, as in `optax.masked`, or else on every matrix.

    An array's last axis indexes its output units, as in a Flax kernel.
    """
    if not radius > 0:
        raise ValueError(f"The radius must be above 0, and is {radius}.")

    def into_ball(kernel: Array) -> Array:
        norms = jnp.sqrt(jnp.square(kernel).sum(range(kernel.ndim - 1), keepdims=True))
        return kernel * (radius / jnp.maximum(norms, radius))

    return _projected(into_ball, _matrices if mask is None else mask)


def clamp_recurrence_decay() -> optax.GradientTransformation:
    """Keeps the `decay` of every diagonal recurrence in [0, 1)."""
    return _projected(stable, named("decay"))


def named(leaf: str, within: Callable[[list[Any]], bool] = lambda path: True) -> Callable:
    """Returns a mask of the parameters with this name, in the layers that `within` accepts."""

    def is_chosen(path: tuple[Any, ...], _: Array) -> bool:
        *layer, name = (step.key for step in path if isinstance(step, jax.tree_util.DictKey))
        return name == leaf and within(layer)

    return lambda params: jax.tree.map_with_path(is_chosen, params)


def _matrices(params: Any) -> Any:
    return jax.tree.map(lambda x: x.ndim >= 2, params)


def _projected(project: Callable[[Array], Array], mask: Any) -> optax.GradientTransformation:
    def corrected(update: Array, param: Array | None) -> Array:
        if param is None:
            raise ValueError("A constraint needs the parameters: pass them to `update`.")
        moved = param + update
        return update + (project(moved) - moved)  # Exactly the update, if it stays inside.

    return optax.masked(optax.stateless_with_tree_map(corrected), mask)
