"""PEGASUS (Zhang et al. 2020) has BART's weights, but is pre-norm, with sinusoidal positions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jaxtyping import Float, Int

from factsum_jax.kernels.dropout import dropout
from factsum_jax.models.architecture import StackSizes, Tensors, dotted_name
from factsum_jax.models.attention import Context
from factsum_jax.models.families import bart
from factsum_jax.models.layers import LayerNorm, States, residual
from factsum_jax.models.mode import Mode
from factsum_jax.models.model import Stack
from factsum_jax.models.special_tokens import SpecialTokens

_PAD = 0
_WEIGHT_NAMES = bart.WEIGHT_NAMES | {"sinusoids": "embed_positions.weight", "norm": "layer_norm"}


@dataclass(frozen=True)
class PegasusConfig(bart.BartConfig):
    decoder_start: int = 0

    title = "PEGASUS"
    example = "google/pegasus-xsum"
    special_tokens = SpecialTokens(
        "Unigram",
        "PegasusTokenizer",
        masks=("<mask_1>",),  # The mask for whole sentences in pre-training.
        pattern=r"<(/?s|pad|unk|unk_\d+|mask_[12])>",
        reserved=("<mask_1>", "<mask_2>", *(f"<unk_{number}>" for number in range(2, 103))),
        line_end="<n>",
    )

    @property
    def stacks(self) -> tuple[StackSizes, StackSizes]:
        encoder, decoder = super().stacks
        return encoder._replace(pre_norm=True), decoder._replace(pre_norm=True)

    def build(self, rngs: nnx.Rngs) -> "Pegasus":
        return Pegasus(self, rngs)

    def config_extras(self) -> dict[str, Any]:
        return super().config_extras() | {"architectures": ["PegasusForConditionalGeneration"]}

    def weight_name(self, path: Sequence[object]) -> str:
        return dotted_name(path, _WEIGHT_NAMES)

    def after_reading(self, tensors: Tensors) -> Tensors:
        """Computes the position tables, where a checkpoint leaves them out."""
        names = (self.weight_name([stack, "sinusoids"]) for stack in ("encoder", "decoder"))
        table = sinusoids(self.max_positions, self.width)
        return dict.fromkeys(names, table) | super().after_reading(tensors)

    @classmethod
    def random_models(cls) -> Mapping[str, Self]:
        return {}

    @classmethod
    def known_sizes(cls) -> Mapping[str, Self]:
        return {}


def sinusoids(count: int, width: int) -> Float[np.ndarray, "positions embed"]:
    """Returns the encoding of each position: all of its sines, and then all of its cosines."""
    angles = np.arange(count)[:, None] / 10_000 ** (np.arange(0, width, 2) / width)
    return np.concatenate([np.sin(angles), np.cos(angles)], 1)[:, :width].astype(np.float32)


class PegasusEncoderLayer(bart.BartEncoderLayer):
    def __call__(self, x: States, context: Context, mode: Mode) -> States:
        modes = mode.split(4)
        x = residual(x, self.attention(self.attention_norm(x, mode), context, modes[0]), modes[1])
        return residual(x, self.mlp(self.mlp_norm(x, mode), modes[2]), modes[3])


class PegasusDecoderLayer(bart.BartDecoderLayer):
    def __call__(
        self, x: States, self_context: Context, cross_context: Context, mode: Mode
    ) -> tuple[States, Any]:
        first, *modes = mode.split(6)
        attended, cache = self.attention.attend(self.attention_norm(x, mode), self_context, first)
        x = residual(x, attended, modes[0])
        x = residual(x, self.cross(self.cross_norm(x, mode), cross_context, modes[1]), modes[2])
        return residual(x, self.mlp(self.mlp_norm(x, mode), modes[3]), modes[4]), cache


class PegasusStack(Stack):
    def __init__(self, config: PegasusConfig, layers: list[Any], rngs: nnx.Rngs) -> None:
        table = jnp.asarray(sinusoids(config.max_positions, config.width))
        self.sinusoids = nnx.Param(table, logical_axes=("positions", "embed"))
        self.layers = nnx.List(layers)
        self.norm = LayerNorm(config.width)

    def before_layers(
        self, embedded: States, positions: Int[Array, "batch length"], mode: Mode
    ) -> States:
        encoded = jnp.take(jax.lax.stop_gradient(self.sinusoids[...]), positions, 0, mode="clip")
        return dropout(embedded + encoded, mode.seeds, mode.dropout)

    def after_layers(self, x: States, mode: Mode) -> States:
        return self.norm(x, mode)


class Pegasus(bart.Bart):
    encoder_layer, decoder_layer, stack = PegasusEncoderLayer, PegasusDecoderLayer, PegasusStack

    def embed(self, ids: Int[Array, "batch length"]) -> States:
        """Passes no gradient to <pad>, as in transformers, though the decoder starts from it."""
        embedded = super().embed(ids)
        return jnp.where(ids[..., None] == _PAD, jax.lax.stop_gradient(embedded), embedded)
