"""T5 (Raffel et al. 2020): a pre-norm encoder-decoder with relative positions and no biases.

Version 1.1 and Flan-T5 gate the feed-forward layers, and have an output layer of their own.
"""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jaxtyping import Float, Int

from factsum_jax.kernels.dropout import dropout
from factsum_jax.models.architecture import T5Config
from factsum_jax.models.attention import Attention, Bias, Memory, Stored
from factsum_jax.models.bio_head import BioHead
from factsum_jax.models.encoder_decoder import EncoderDecoder, Stack
from factsum_jax.models.layers import Embedding, FeedForward, RmsNorm, States
from factsum_jax.models.mode import Mode


def bucket_of(distances: Array, buckets: int, max_distance: int, causal: bool) -> Array:
    """Half of the buckets hold one distance each, and the others widen up to `max_distance`.

    An encoder has a set for the keys on each side of the query.
    """
    count = buckets if causal else buckets // 2
    exact, steps = count // 2, np.arange(max_distance + 1, dtype=np.float32)
    widening = np.log(np.maximum(steps / exact, 1)) / np.float32(math.log(max_distance / exact))
    table = np.minimum(steps, exact).astype(int) + (widening * (count - exact)).astype(int)
    bucket = jnp.take(np.minimum(table, count - 1), jnp.abs(distances), mode="clip")
    return jnp.where(distances > 0, 0 if causal else bucket + count, bucket)


def _add(x: States, update: States, mode: Mode) -> States:
    return x + dropout(update, mode.seeds, mode.dropout)


class _Layer(nnx.Module):
    def __init__(self, config: T5Config, rngs: nnx.Rngs) -> None:
        self.attention_norm = RmsNorm(config.width, config.epsilon)
        self.attention = Attention(config.width, config.heads, config.head_dim, rngs, bare=True)
        self.mlp_norm = RmsNorm(config.width, config.epsilon)
        self.mlp = FeedForward(
            config.width, config.mlp, config.activation, rngs, bias=False, gated=config.gated
        )


class EncoderLayer(_Layer):
    def __call__(
        self, x: States, segments: Int[Array, "batch source"], bias: Bias, mode: Mode
    ) -> States:
        modes, seen = mode.split(4), self.attention_norm(x)
        memory = self.attention.remember(seen, mode)
        x = _add(x, self.attention(seen, segments, memory, segments, modes[0], bias), modes[1])
        return _add(x, self.mlp(self.mlp_norm(x), modes[2]), modes[3])


class DecoderLayer(_Layer):
    def __init__(self, config: T5Config, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs)
        self.cross_norm = RmsNorm(config.width, config.epsilon)
        self.cross = Attention(config.width, config.heads, config.head_dim, rngs, bare=True)

    def before_attention(self, x: States) -> States:
        return self.attention_norm(x)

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
        x = _add(x, looked_back, modes[0])
        update = self.cross(self.cross_norm(x), segments, source, source_segments, modes[1])
        x = _add(x, update, modes[2])
        return _add(x, self.mlp(self.mlp_norm(x), modes[3]), modes[4])


class T5Stack(Stack):
    def __init__(self, config: T5Config, layers: list[Any], causal: bool, rngs: nnx.Rngs) -> None:
        self.relative = Embedding(config.buckets, config.heads, ("buckets", "heads"), rngs)
        self.layers = nnx.List(layers)
        self.norm = RmsNorm(config.width, config.epsilon)
        self.max_distance, self.causal = config.max_distance, causal

    def enter(self, embedded: States, positions: Int[Array, "batch length"], mode: Mode) -> States:
        return dropout(embedded, mode.seeds, mode.dropout)

    def bias(self, distances: Int[Array, "... n"]) -> Float[Array, "... heads n"]:
        buckets = len(self.relative.table[...])
        return self.relative(bucket_of(distances, buckets, self.max_distance, self.causal)).mT

    def leave(self, x: States, mode: Mode) -> States:
        return dropout(self.norm(x), mode.seeds, mode.dropout)


class T5(EncoderDecoder):
    def __init__(self, config: T5Config, rngs: nnx.Rngs) -> None:
        self.config = config
        sizes = config.padded_vocab, config.width, ("vocab", "embed")
        self.embedding = Embedding(*sizes, rngs)
        self.head = None if config.tied else Embedding(*sizes, rngs)
        encoder = [EncoderLayer(config, rngs) for _ in range(config.encoder_layers)]
        decoder = [DecoderLayer(config, rngs) for _ in range(config.decoder_layers)]
        self.encoder = T5Stack(config, encoder, False, rngs)
        self.decoder = T5Stack(config, decoder, True, rngs)
        self.bio_head = BioHead(config, rngs) if config.bio_head else None

    def project(self, x: States, mode: Mode) -> Float[Array, "batch length vocab"]:
        if self.head is None:
            return self.embedding.logits(x * self.config.width**-0.5, mode)
        return self.head.logits(x, mode)
