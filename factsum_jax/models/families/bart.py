"""BART (Lewis et al. 2020) is a post-norm encoder-decoder with learned positions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jaxtyping import Float, Int

from factsum_jax.kernels.dropout import dropout
from factsum_jax.models.architecture import Architecture, StackSizes, Tensors, dotted_name
from factsum_jax.models.attention import Attention, Context
from factsum_jax.models.encoder_decoder import EncoderDecoder
from factsum_jax.models.layers import Embedding, FeedForward, LayerNorm, States, residual
from factsum_jax.models.mode import Mode
from factsum_jax.models.model import Stack
from factsum_jax.models.special_tokens import SpecialTokens

POSITION_OFFSET = 2  # Published tables keep fairseq's two unused rows in front.
# Maps each part of our parameters' paths to transformers' name.
WEIGHT_NAMES = {
    "embedding": "shared",
    "positions": "embed_positions",
    "norm": "layernorm_embedding",
    "attention": "self_attn",
    "attention_norm": "self_attn_layer_norm",
    "cross": "encoder_attn",
    "cross_norm": "encoder_attn_layer_norm",
    "query": "q_proj",
    "key": "k_proj",
    "value": "v_proj",
    "out": "out_proj",
    "mlp": "",
    "up": "fc1",
    "down": "fc2",
    "mlp_norm": "final_layer_norm",
    "logit_bias": "final_logits_bias",
}


@dataclass(frozen=True)
class BartConfig(Architecture):
    """The default sizes are those of bart-base."""

    vocab: int = 50265
    width: int = 768
    encoder_layers: int = 6
    decoder_layers: int = 6
    decoder_start: int = 2
    encoder_heads: int = 12
    decoder_heads: int = 12
    encoder_mlp: int = 3072
    decoder_mlp: int = 3072
    max_positions: int = 1024
    activation: str = "gelu"
    scale_embedding: bool = False

    title = "BART"
    example = "facebook/bart-base"
    special_tokens = SpecialTokens("BPE", "BartTokenizer", bos="<s>")
    transformers_sizes: ClassVar = {
        "vocab": "vocab_size",
        "width": "d_model",
        "encoder_layers": "encoder_layers",
        "decoder_layers": "decoder_layers",
        "encoder_heads": "encoder_attention_heads",
        "decoder_heads": "decoder_attention_heads",
        "encoder_mlp": "encoder_ffn_dim",
        "decoder_mlp": "decoder_ffn_dim",
        "max_positions": "max_position_embeddings",
    }

    @property
    def stacks(self) -> tuple[StackSizes, StackSizes]:
        return (
            StackSizes(self.encoder_layers, self.encoder_heads, self.width, self.encoder_mlp),
            StackSizes(self.decoder_layers, self.decoder_heads, self.width, self.decoder_mlp),
        )

    def build(self, rngs: nnx.Rngs) -> "Bart":
        return Bart(self, rngs)

    @classmethod
    def read_config(cls, config: dict[str, Any]) -> Self:
        if not config.get("tie_word_embeddings", True):
            raise ValueError("has an untied output layer, which is not supported")
        return cls(
            **cls.sizes_in(config),
            activation=config.get("activation_function", "gelu"),
            scale_embedding=config.get("scale_embedding", False),
            decoder_start=config.get("decoder_start_token_id", cls.decoder_start),
        )

    def config_extras(self) -> dict[str, Any]:
        return {
            "architectures": ["BartForConditionalGeneration"],
            "activation_function": self.activation,
            "scale_embedding": self.scale_embedding,
        }

    def weight_name(self, path: Sequence[object]) -> str:
        return dotted_name(path, WEIGHT_NAMES)

    def after_reading(self, tensors: Tensors) -> Tensors:
        """Accepts a bare `BartModel` too, which has no logit bias."""
        tensors = super().after_reading(tensors)
        bias = tensors.get("final_logits_bias", np.zeros(self.vocab))
        return tensors | {"final_logits_bias": bias.ravel()}

    def before_writing(self, tensors: Tensors) -> Tensors:
        inner = {f"model.{name}": tensor for name, tensor in tensors.items()}
        bias = inner.pop("model.final_logits_bias", None)
        return inner if bias is None else inner | {"final_logits_bias": bias[None]}

    @classmethod
    def random_models(cls) -> Mapping[str, Self]:
        def sized(width: int, layers: int, heads: int, mlp: int) -> Any:
            sizes: dict[str, Any] = {
                f"{stack}_{name}": size
                for stack in ("encoder", "decoder")
                for name, size in {"layers": layers, "heads": heads, "mlp": mlp}.items()
            }
            return cls(width=width, **sizes)

        return {
            "tiny": sized(32, 2, 2, 64),
            "scratch-small": sized(128, 2, 4, 512),
            "scratch-base": sized(768, 6, 12, 3072),
            "scratch-large": sized(1024, 12, 16, 4096),
            "scratch-3b": sized(2048, 24, 32, 8192),
        }

    @classmethod
    def known_sizes(cls) -> Mapping[str, Self]:
        sizes = cls.random_models()
        return {f"facebook/bart-{name}": sizes[f"scratch-{name}"] for name in ("base", "large")}


def _attention(width: int, heads: int, rngs: nnx.Rngs) -> Attention:
    return Attention(width, heads, width // heads, rngs)


def _add_and_norm(norm: LayerNorm, x: States, update: States, mode: Mode) -> States:
    return norm(mode.backend.store(residual(x, update, mode)), mode)


class BartEncoderLayer(nnx.Module):
    def __init__(self, config: BartConfig, rngs: nnx.Rngs) -> None:
        self.attention = _attention(config.width, config.encoder_heads, rngs)
        self.attention_norm = LayerNorm(config.width)
        self.mlp = FeedForward(config.width, config.encoder_mlp, config.activation, rngs)
        self.mlp_norm = LayerNorm(config.width)

    def __call__(self, x: States, context: Context, mode: Mode) -> States:
        modes = mode.split(4)
        x = _add_and_norm(self.attention_norm, x, self.attention(x, context, modes[0]), modes[1])
        return _add_and_norm(self.mlp_norm, x, self.mlp(x, modes[2]), modes[3])


class BartDecoderLayer(nnx.Module):
    def __init__(self, config: BartConfig, rngs: nnx.Rngs) -> None:
        self.attention = _attention(config.width, config.decoder_heads, rngs)
        self.attention_norm = LayerNorm(config.width)
        self.cross = _attention(config.width, config.decoder_heads, rngs)
        self.cross_norm = LayerNorm(config.width)
        self.mlp = FeedForward(config.width, config.decoder_mlp, config.activation, rngs)
        self.mlp_norm = LayerNorm(config.width)

    def __call__(
        self, x: States, self_context: Context, cross_context: Context, mode: Mode
    ) -> tuple[States, Any]:
        first, others = mode.split(2)
        modes = others.split(5)
        attended, cache = self.attention.attend(x, self_context, first)
        x = _add_and_norm(self.attention_norm, x, attended, modes[0])
        x = _add_and_norm(self.cross_norm, x, self.cross(x, cross_context, modes[1]), modes[2])
        return _add_and_norm(self.mlp_norm, x, self.mlp(x, modes[3]), modes[4]), cache


class BartStack(Stack):
    def __init__(self, config: BartConfig, layers: list[Any], rngs: nnx.Rngs) -> None:
        rows = config.max_positions + POSITION_OFFSET
        self.positions = Embedding(rows, config.width, ("positions", "embed"), rngs)
        self.norm = LayerNorm(config.width)
        self.layers = nnx.List(layers)

    def before_layers(
        self, embedded: States, positions: Int[Array, "batch length"], mode: Mode
    ) -> States:
        x = self.norm(embedded + self.positions(positions + POSITION_OFFSET), mode)
        return mode.backend.store(dropout(x, mode.seeds, mode.dropout))


class Bart(EncoderDecoder):
    config: BartConfig
    # A subclass with the same weights but other layers overrides these.
    encoder_layer, decoder_layer = BartEncoderLayer, BartDecoderLayer
    stack: ClassVar[Callable[..., Stack]] = BartStack

    def __init__(self, config: BartConfig, rngs: nnx.Rngs) -> None:
        self.config = config
        self.embedding = Embedding(config.padded_vocab, config.width, ("vocab", "embed"), rngs)
        self.logit_bias = nnx.Param(jnp.zeros(config.padded_vocab), logical_axes=("vocab",))
        encoder = [self.encoder_layer(config, rngs) for _ in range(config.encoder_layers)]
        self.encoder = self.stack(config, encoder, rngs)
        decoder = [self.decoder_layer(config, rngs) for _ in range(config.decoder_layers)]
        self.decoder = self.stack(config, decoder, rngs)

    def embed(self, ids: Int[Array, "batch length"]) -> States:
        embedded = self.embedding(ids)
        return embedded * self.config.width**0.5 if self.config.scale_embedding else embedded

    def unembed(self, x: States, mode: Mode) -> Float[Array, "batch length vocab"]:
        # Do not train the bias: it is a constant in published models.
        return self.embedding.logits(x, mode) + jax.lax.stop_gradient(self.logit_bias[...])
