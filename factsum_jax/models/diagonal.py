"""In the diagonal recurrence, each unit sees only its own past:

    h[t] = relu(W x[t] + u * h[t-1] + b)

With `u` in [0, 1) the state stays finite however long the input is.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Bool, Float, Int

Steps = Float[Array, "length batch units"]
Segments = Int[Array, "length batch"]  # The segment ids of packed rows.
Carried = Bool[Array, "length batch 1"]

_MOST_KEPT = 0.999


def carried(segments: Segments, reverse: bool) -> Carried:
    """Marks the steps that inherit the state: all but the first of each packed sequence."""
    same = segments[1:] == segments[:-1]
    return jnp.pad(same, ((0, 1) if reverse else (1, 0), (0, 0)))[..., None]


def sequential(
    drive: Steps,
    decay: Float[Array, "units"],
    segments: Segments,
    reverse: bool = False,
    activation: Callable[[Array], Array] = jax.nn.relu,
) -> Steps:
    """Runs the recurrence one step at a time. `drive` is `W x + b`, and `decay` is `u`."""

    def step(state: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        state = activation(inputs[0] + inputs[1] * decay * state)
        return state, state

    inputs = drive, carried(segments, reverse).astype(drive.dtype)
    return jax.lax.scan(step, jnp.zeros_like(drive[0]), inputs, reverse=reverse)[1]


def parallel(
    drive: Steps, decay: Float[Array, "units"], segments: Segments, reverse: bool = False
) -> Steps:
    """Runs the recurrence as an associative scan, in logarithmic depth.

    A step has the form `h -> max(c, a * h + b)`, and so do two steps together.
    """

    def clipped(first: tuple[Array, ...], second: tuple[Array, ...]) -> tuple[Array, ...]:
        return *linear(first, second), jnp.maximum(second[2], second[0] * first[2] + second[1])

    def linear(first: tuple[Array, ...], second: tuple[Array, ...]) -> tuple[Array, ...]:
        return second[0] * first[0], second[0] * first[1] + second[1]

    scan, kept = (
        partial(jax.lax.associative_scan, reverse=reverse),
        carried(segments, reverse) * decay,
    )
    _, b, c = scan(clipped, jax.lax.stop_gradient((kept, drive, jnp.zeros_like(drive))))
    # Take the gradient through a second, linear scan over the units that fire. In the first scan,
    # `maximum` ties wherever a decay is 0, which would give a wrong gradient.
    fires = jnp.maximum(b, c) > 0
    return scan(linear, (fires * kept, fires * drive))[1]


def initial_decay(units: int) -> nnx.Param:
    """Returns initial values of `u`, for memories that last from one step to a few dozen."""
    return nnx.Param(1 - jnp.geomspace(1, 0.05, units), logical_axes=("mlp",))


def stable(decay: Float[Array, "units"]) -> Float[Array, "units"]:
    return jnp.clip(decay, 0, _MOST_KEPT)
