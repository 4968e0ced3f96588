"""How one pass through a network is computed, as opposed to what the network is."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import DTypeLike

from factsum_jax.kernels.dropout import Seeds, fold

# Attention, from queries, keys, values, the segments of both sides, a mode, and perhaps a bias.
Kernel = Callable[..., Array]


@dataclass(frozen=True)
class Placement:
    """Tells the compiler which devices hold what a layer works on. This one leaves it to choose."""

    def weights(self, weights: nnx.State) -> nnx.State:
        return weights

    def rows(self, x: Array) -> Array:
        return x

    def local(self, kernel: Kernel) -> Kernel:
        """The compiler cannot split a kernel, so each device runs it on its own rows and heads."""
        return kernel


@dataclass(frozen=True)
class Mode:
    dtype: DTypeLike = jnp.float32  # Of the operands of products; all else is f32.
    blockwise: bool = False  # Whether attention over long rows runs block by block.
    dropout: float = 0.0
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0
    seeds: Seeds | None = None  # One for each row. None turns all dropout off.
    fused: Kernel | None = None  # An accelerator's, for all attention but the causal.
    longest_source: int | None = None  # If it is known, fewer sizes of block are compiled.
    headwise: bool = False  # Whether attention runs head by head: quicker, with no gradient.
    turned: bool = False  # Whether kernels lie outputs first, as they do for generating.
    rematerialise: bool = False  # Whether a layer runs again for its gradient, to save memory.
    scan_layers: bool = False  # Whether one layer is compiled, and serves for all in its stack.
    placement: Placement = Placement()

    def split(self, count: int) -> list["Mode"]:
        """Modes for `count` sublayers, each with random bits of its own."""
        if self.seeds is None:
            return [self] * count
        return [replace(self, seeds=fold(self.seeds, index)) for index in range(count)]
