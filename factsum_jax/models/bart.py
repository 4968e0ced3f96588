"""BART (Lewis et al. 2020): a post-norm encoder-decoder with learned positions and a tied head."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Float, Int

from factsum_jax.kernels.dropout import dropout
from factsum_jax.models.architecture import BartConfig
from factsum_jax.models.attention import Attention, Bias, Memory, Stored
from factsum_jax.models.bio_head import BioHead
from factsum_jax.models.encoder_decoder import EncoderDecoder, Stack
from factsum_jax.models.layers import Embedding, FeedForward, LayerNorm, States
from factsum_jax.models.mode import Mode

POSITION_OFFSET = 2  # Published tables keep fairseq's two unused rows in front.


def _attention(width: int, heads: int, rngs: nnx.Rngs) -> Attention:
    return Attention(width, heads, width // heads, rngs)


def _add_and_norm(norm: LayerNorm, x: States, update: States, mode: Mode) -> States:
    return norm(x + dropout(update, mode.seeds, mode.dropout))


class EncoderLayer(nnx.Module):
    def __init__(self, config: BartConfig, rngs: nnx.Rngs) -> None:
        self.attention = _attention(config.width, config.encoder_heads, rngs)
        self.attention_norm = LayerNorm(config.width)
        self.mlp = FeedForward(config.width, config.encoder_mlp, config.activation, rngs)
        self.mlp_norm = LayerNorm(config.width)

    def __call__(
        self, x: States, segments: Int[Array, "batch source"], bias: Bias, mode: Mode
    ) -> States:
        modes, memory = mode.split(4), self.attention.remember(x, mode)
        update = self.attention(x, segments, memory, segments, modes[0], bias)
        x = _add_and_norm(self.attention_norm, x, update, modes[1])
        return _add_and_norm(self.mlp_norm, x, self.mlp(x, modes[2]), modes[3])


class DecoderLayer(nnx.Module):
    def __init__(self, config: BartConfig, rngs: nnx.Rngs) -> None:
        self.attention = _attention(config.width, config.decoder_heads, rngs)
        self.attention_norm = LayerNorm(config.width)
        self.cross = _attention(config.width, config.decoder_heads, rngs)
        self.cross_norm = LayerNorm(config.width)
        self.mlp = FeedForward(config.width, config.decoder_mlp, config.activation, rngs)
        self.mlp_norm = LayerNorm(config.width)

    def before_attention(self, x: States) -> States:
        return x

    def __call__(
        self,
        x: States,
        looked_back: States,
        segments: Int[Array, "batch target"],
        source: Memory | Stored,
        source_segments: Int[Array, "batch source"],
        mode: Mode,
    ) -> States:
        """All that follows self-attention, whose result `looked_back` may come from a cache."""
        modes = mode.split(5)
        x = _add_and_norm(self.attention_norm, x, looked_back, modes[0])
        update = self.cross(x, segments, source, source_segments, modes[1])
        x = _add_and_norm(self.cross_norm, x, update, modes[2])
        return _add_and_norm(self.mlp_norm, x, self.mlp(x, modes[3]), modes[4])


class BartStack(Stack):
    def __init__(self, config: BartConfig, layers: list[Any], rngs: nnx.Rngs) -> None:
        rows = config.max_positions + POSITION_OFFSET
        self.positions = Embedding(rows, config.width, ("positions", "embed"), rngs)
        self.norm = LayerNorm(config.width)
        self.layers = nnx.List(layers)

    def enter(self, embedded: States, positions: Int[Array, "batch length"], mode: Mode) -> States:
        x = self.norm(embedded + self.positions(positions + POSITION_OFFSET))
        return dropout(x, mode.seeds, mode.dropout)


class Bart(EncoderDecoder):
    config: BartConfig

    def __init__(self, config: BartConfig, rngs: nnx.Rngs) -> None:
        self.config = config
        self.embedding = Embedding(config.padded_vocab, config.width, ("vocab", "embed"), rngs)
        self.logit_bias = nnx.Param(jnp.zeros(config.padded_vocab), logical_axes=("vocab",))
        self.encoder = BartStack(
            config, [EncoderLayer(config, rngs) for _ in range(config.encoder_layers)], rngs
        )
        self.decoder = BartStack(
            config, [DecoderLayer(config, rngs) for _ in range(config.decoder_layers)], rngs
        )
        self.bio_head = BioHead(config, rngs) if config.bio_head else None

    def embed(self, ids: Int[Array, "batch length"]) -> States:
        embedded = self.embedding(ids)
        return embedded * self.config.width**0.5 if self.config.scale_embedding else embedded

    def project(self, x: States, mode: Mode) -> Float[Array, "batch length vocab"]:
        # The bias is a constant in published models, and stays one.
        return self.embedding.logits(x, mode) + jax.lax.stop_gradient(self.logit_bias[...])
