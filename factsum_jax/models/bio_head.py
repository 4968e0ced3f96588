"""The BIO head: which source tokens mention an entity that belongs in the summary."""

import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Float, Int

from factsum_jax.models import diagonal
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.layers import Dense, States
from factsum_jax.models.mode import Mode

_PRIOR = (0.98, 0.01, 0.01)  # Roughly the shares of O, B and I in news.


class BioHead(nnx.Module):
    """Its hidden layer is the paper's tanh, or a diagonal recurrence that reads both ways."""

    def __init__(self, config: Architecture, rngs: nnx.Rngs) -> None:
        self.hidden = Dense(config.width, config.width, ("embed", "mlp"), rngs)
        self.out = Dense(config.width, 3, ("mlp", "tags"), rngs)
        for layer in self.hidden, self.out:
            layer.kernel[...] = nnx.initializers.lecun_normal()(rngs.params(), layer.kernel.shape)
        # From even odds, the first updates would bend the whole encoder just to say "outside".
        self.out.bias = nnx.Param(jnp.log(jnp.array(_PRIOR)), logical_axes=("tags",))
        self.decay = diagonal.initial_decay(config.width) if config.diagonal_head else None

    def __call__(
        self, encoded: States, segments: Int[Array, "batch source"], mode: Mode
    ) -> Float[Array, "batch source 3"]:
        x = self.hidden(encoded, mode)
        if self.decay is None:
            return self.out(jnp.tanh(x), mode)
        # Every other unit reads backwards. Scaled, one with a long memory starts no larger.
        decay = self.decay[...]
        drive = x.swapaxes(0, 1) * (1 - diagonal.initial_decay(len(decay))[...])
        ways = [
            diagonal.parallel(drive[..., at::2], decay[at::2], segments.T, bool(at))
            for at in (0, 1)
        ]
        return self.out(jnp.concatenate(ways, -1).swapaxes(0, 1), mode)
