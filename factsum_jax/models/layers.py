"""These are the layers that the model families share.

Each parameter names its `logical_axes`, by which `distributed/sharding.py` shards it.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Float, Int

from factsum_jax.kernels.backend import DenseWeights
from factsum_jax.kernels.cpu.int8 import rows_of
from factsum_jax.kernels.dropout import dropout
from factsum_jax.models.mode import Mode

States = Float[Array, "batch length embed"]


def _gelu(x: Array) -> Array:
    """Computes exact GELU. It replaces `jax.nn.gelu`, whose gradient needs more memory."""
    return 0.5 * x * (1 + jax.lax.erf(x * 2**-0.5))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": _gelu,
    "gelu_new": partial(jax.nn.gelu, approximate=True),
    "relu": jax.nn.relu,
}
# Parameters with these names are stored with the weights, but are never trained.
CONSTANTS = ("logit_bias", "sinusoids")
_initial = nnx.initializers.normal(0.02)


class Adapter(nnx.Module):
    """Holds LoRA's two matrices for a kernel, initialised as in PEFT."""

    def __init__(self, kernel: nnx.Param, rank: int, scale: float, rngs: nnx.Rngs) -> None:
        (inputs, outputs), (before, after) = kernel.shape, kernel.logical_axes
        uniform = nnx.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
        self.a = nnx.Param(uniform(rngs.params(), (inputs, rank)), logical_axes=(before, "rank"))
        self.b = nnx.Param(jnp.zeros((rank, outputs)), logical_axes=("rank", after))
        self.scale = scale


class NewRows(nnx.Module):
    """Holds trainable embeddings for a few ids, which override those of a frozen table."""

    def __init__(self, table: nnx.Param, ids: tuple[int, ...]) -> None:
        self.rows = nnx.Param(table[...][jnp.array(ids)], logical_axes=("new_tokens", "embed"))
        self.ids = ids

    def __iter__(self) -> Iterator[tuple[int, Float[Array, "run embed"]]]:
        """Yields each run of consecutive ids, as its first id and its rows."""
        starts = [at for at, id in enumerate(self.ids) if not at or id != self.ids[at - 1] + 1]
        for start, end in pairwise([*starts, len(self.ids)]):
            yield self.ids[start], self.rows[start:end]


class Dense(nnx.Module):
    adapter: Adapter | None = None  # Set by `lora.py`.

    def __init__(
        self, inputs: int, outputs: int, axes: tuple[str, str], rngs: nnx.Rngs, bias: bool = True
    ) -> None:
        self.kernel = nnx.Param(_initial(rngs.params(), (inputs, outputs)), logical_axes=axes)
        self.bias = nnx.Param(jnp.zeros(outputs), logical_axes=axes[1:]) if bias else None

    @property
    def weights(self) -> DenseWeights:
        bias, adapter = None if self.bias is None else self.bias[...], self.adapter
        low_rank = None if adapter is None else (adapter.a[...], adapter.scale * adapter.b[...])
        return DenseWeights(self.kernel.get_value(), bias, low_rank=low_rank)

    def __call__(
        self, x: Float[Array, "batch length inputs"], mode: Mode
    ) -> Float[Array, "batch length outputs"]:
        return mode.backend.dense(x, self.weights)


class Embedding(nnx.Module):
    new_rows: NewRows | None = None  # Set by `lora.py`.

    def __init__(self, count: int, width: int, axes: tuple[str, str], rngs: nnx.Rngs) -> None:
        self.table = nnx.Param(_initial(rngs.params(), (count, width)), logical_axes=axes)

    def __call__(self, ids: Int[Array, "batch length"]) -> States:
        embedded = rows_of(self.table.get_value(), ids)
        for first, rows in self.new_rows or ():
            is_new = (first <= ids) & (ids < first + len(rows))
            new = jnp.take(rows, ids - first, 0, mode="clip")
            embedded = jnp.where(is_new[..., None], new, embedded)
        return embedded

    def logits(self, x: States, mode: Mode) -> Float[Array, "batch length vocab"]:
        """Uses the table as an output layer."""
        logits = mode.backend.unembed(x, self.table.get_value())
        for first, rows in self.new_rows or ():
            tokens, end = jnp.arange(logits.shape[-1]), first + len(rows)
            margins = [(0, 0)] * (x.ndim - 1) + [(first, len(tokens) - end)]
            new = jnp.pad(mode.backend.unembed(x, rows), margins)
            logits = jnp.where((first <= tokens) & (tokens < end), new, logits)
        return logits


def has_row_per_token(param: nnx.Variable) -> bool:
    return param.logical_axes[0] == "vocab"


class LayerNorm(nnx.Module):
    def __init__(self, width: int) -> None:
        self.scale = nnx.Param(jnp.ones(width), logical_axes=("embed",))
        self.bias = nnx.Param(jnp.zeros(width), logical_axes=("embed",))

    def __call__(self, x: States, mode: Mode) -> States:
        return mode.backend.normalise(x, self.scale[...], self.bias[...], 1e-5)


class RmsNorm(nnx.Module):
    def __init__(self, width: int, epsilon: float) -> None:
        self.scale = nnx.Param(jnp.ones(width), logical_axes=("embed",))
        self.epsilon = epsilon

    def __call__(self, x: States, mode: Mode) -> States:
        return mode.backend.normalise(x, self.scale[...], None, self.epsilon)


def residual(x: States, update: States, mode: Mode) -> States:
    return x + dropout(update, mode.seeds, mode.dropout)


class FeedForward(nnx.Module):
    def __init__(
        self,
        width: int,
        hidden: int,
        activation: str,
        rngs: nnx.Rngs,
        *,
        bias: bool = True,
        gated: bool = False,
    ) -> None:
        self.up = Dense(width, hidden, ("embed", "mlp"), rngs, bias)
        self.linear = Dense(width, hidden, ("embed", "mlp"), rngs, bias) if gated else None
        self.down = Dense(hidden, width, ("mlp", "embed"), rngs, bias)
        self.activation = activation

    def __call__(self, x: States, mode: Mode) -> States:
        hidden = ACTIVATIONS[self.activation](self.up(x, mode).astype(jnp.float32))
        if self.linear is not None:
            hidden *= self.linear(x, mode)
        return self.down(dropout(hidden, mode.seeds, mode.activation_dropout), mode)
