"""The BIO head: which source tokens mention an entity that belongs in the summary."""

import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Float

from factsum_jax.models.layers import Dense, States
from factsum_jax.models.mode import Mode

_PRIOR = (0.98, 0.01, 0.01)  # Roughly the shares of O, B and I in news.


class BioHead(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.hidden = Dense(width, width, ("embed", "mlp"), rngs)
        self.out = Dense(width, 3, ("mlp", "tags"), rngs)
        for layer in self.hidden, self.out:
            layer.kernel[...] = nnx.initializers.lecun_normal()(rngs.params(), layer.kernel.shape)
        # From even odds, the first updates would bend the whole encoder just to say "outside".
        self.out.bias = nnx.Param(jnp.log(jnp.array(_PRIOR)), logical_axes=("tags",))

    def __call__(self, encoded: States, mode: Mode) -> Float[Array, "batch source 3"]:
        return self.out(jnp.tanh(self.hidden(encoded, mode)), mode)
