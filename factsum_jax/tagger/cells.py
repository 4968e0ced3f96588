"""Defines the tagger's recurrent layers. `drive` projects the input, and `past` the state."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from factsum_jax.models.diagonal import Segments, Steps, carried, initial_decay, sequential

Linear = partial(nnx.Linear, precision="highest")  # An accelerator would round f32 operands.
Activation = Callable[[Array], Array]


class Diagonal(nnx.Module):
    def __init__(self, inputs: int, units: int, activation: Activation, rngs: nnx.Rngs) -> None:
        self.drive = Linear(inputs, units, rngs=rngs)
        self.decay, self.activation = initial_decay(units), activation

    def __call__(self, x: Steps, segments: Segments, reverse: bool) -> Steps:
        return sequential(self.drive(x), self.decay[...], segments, reverse, self.activation)


class Elman(nnx.Module):
    def __init__(self, inputs: int, units: int, activation: Activation, rngs: nnx.Rngs) -> None:
        self.drive = Linear(inputs, units, rngs=rngs)
        initial = nnx.initializers.orthogonal(0.5)
        self.past = Linear(units, units, use_bias=False, kernel_init=initial, rngs=rngs)
        self.activation = activation

    def __call__(self, x: Steps, segments: Segments, reverse: bool) -> Steps:
        def step(state: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
            state = self.activation(inputs[0] + self.past(inputs[1] * state))
            return state, state

        drive = self.drive(x)
        inputs = drive, carried(segments, reverse).astype(x.dtype)
        return jax.lax.scan(step, jnp.zeros_like(drive[0]), inputs, reverse=reverse)[1]


class Lstm(nnx.Module):
    def __init__(self, inputs: int, units: int, activation: Activation, rngs: nnx.Rngs) -> None:
        """Ignores `activation`, because an LSTM always uses tanh."""
        self.drive = Linear(inputs, 4 * units, rngs=rngs)
        initial = nnx.initializers.orthogonal()
        self.past = Linear(units, 4 * units, use_bias=False, kernel_init=initial, rngs=rngs)

    def __call__(self, x: Steps, segments: Segments, reverse: bool) -> Steps:
        def step(carry: tuple[Array, Array], inputs: tuple[Array, Array]) -> tuple[tuple, Array]:
            state, cell = (inputs[1] * part for part in carry)
            i, f, g, o = jnp.split(inputs[0] + self.past(state), 4, -1)
            cell = jax.nn.sigmoid(f + 1) * cell + jax.nn.sigmoid(i) * jnp.tanh(g)
            state = jax.nn.sigmoid(o) * jnp.tanh(cell)
            return (state, cell), state

        zeros = jnp.zeros((x.shape[1], self.past.in_features))
        inputs = self.drive(x), carried(segments, reverse).astype(x.dtype)
        return jax.lax.scan(step, (zeros, zeros), inputs, reverse=reverse)[1]


_CELLS = {"diagonal": Diagonal, "elman": Elman, "lstm": Lstm}
_ACTIVATIONS: dict[str, Activation] = {"relu": jax.nn.relu, "tanh": jnp.tanh}


class Bidirectional(nnx.Module):
    def __init__(self, cell: str, inputs: int, units: int, activation: str, rngs: nnx.Rngs) -> None:
        self.forward, self.backward = (
            _CELLS[cell](inputs, units, _ACTIVATIONS[activation], rngs) for _ in range(2)
        )

    def __call__(self, x: Steps, segments: Segments) -> Steps:
        both = self.forward(x, segments, False), self.backward(x, segments, True)
        return jnp.concatenate(both, -1)
