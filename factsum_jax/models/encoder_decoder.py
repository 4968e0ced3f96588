"""What BART and T5 have in common: a pass over whole targets, and a step of decoding."""

from typing import Any

import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Float, Int

from factsum_jax.models.architecture import Architecture
from factsum_jax.models.attention import Bias, Stored, Tokens, own_bias
from factsum_jax.models.bio_head import BioHead
from factsum_jax.models.blockwise import MASKED
from factsum_jax.models.cache import Slots, write
from factsum_jax.models.layers import Embedding, States
from factsum_jax.models.mode import Mode


class Stack(nnx.Module):
    """An encoder or a decoder: its layers, and what comes before and after them."""

    layers: nnx.List[Any]

    def enter(self, embedded: States, positions: Int[Array, "batch length"], mode: Mode) -> States:
        raise NotImplementedError

    def bias(self, distances: Int[Array, "... n"]) -> Float[Array, "... heads n"] | None:
        """What attention adds to its score for a key that lies so far after the query."""
        return None

    def leave(self, x: States, mode: Mode) -> States:
        return x


class EncoderDecoder(nnx.Module):
    config: Architecture
    embedding: Embedding
    encoder: Stack
    decoder: Stack
    bio_head: BioHead | None

    def embed(self, ids: Int[Array, "batch length"]) -> States:
        return self.embedding(ids)

    def project(self, x: States, mode: Mode) -> Float[Array, "batch length vocab"]:
        raise NotImplementedError

    def __call__(
        self, source: Tokens, target: Tokens, mode: Mode
    ) -> tuple[Float[Array, "batch target vocab"], States]:
        """The next token's logits at each target position, and the encoder's last states."""
        encoder_mode, decoder_mode = mode.split(2)
        encoded, segments = self.encode(source, encoder_mode), target.segments
        first, *modes, last = decoder_mode.split(2 + len(self.decoder.layers))
        x = self.decoder.enter(self.embed(target.ids), target.positions, first)
        bias = own_bias(self.decoder.bias, segments.shape[1], mode, causal=True)
        for layer, layer_mode in zip(self.decoder.layers, modes, strict=True):
            own, rest = layer_mode.split(2)
            seen = layer.before_attention(x)
            past = layer.attention.remember(seen, mode)
            looked_back = layer.attention(seen, segments, past, segments, own, bias, causal=True)
            memory = layer.cross.remember(encoded, mode)
            x = layer(x, looked_back, segments, memory, source.segments, rest)
        return self.logits(x, last), encoded

    def encode(self, source: Tokens, mode: Mode) -> States:
        first, *modes, last = mode.split(2 + len(self.encoder.layers))
        x, bias = self.enter_encoder(source, first)
        for layer, layer_mode in zip(self.encoder.layers, modes, strict=True):
            x = layer(x, source.segments, bias, layer_mode)
        return self.encoder.leave(x, last)

    def enter_encoder(self, source: Tokens, mode: Mode) -> tuple[States, Bias]:
        x = self.encoder.enter(self.embed(source.ids), source.positions, mode)
        return x, own_bias(self.encoder.bias, source.ids.shape[1], mode)

    def enter_step(
        self, tokens: Int[Array, "batch beams"], slots: Slots, mode: Mode
    ) -> tuple[States, Bias]:
        """For one more token on each beam. `step_layer` and `logits` follow."""
        x = self.decoder.enter(self.embed(tokens), slots.position[:, None], mode)
        bias = self.decoder.bias(slots.positions - slots.position[:, None])
        return x, None if bias is None else bias[:, :, None]

    def logits(self, x: States, mode: Mode) -> Float[Array, "batch length vocab"]:
        real = jnp.arange(self.config.padded_vocab) < self.config.vocab
        return jnp.where(real, self.project(self.decoder.leave(x, mode), mode), MASKED)


def step_layer(
    layer: Any,
    past: Stored,
    x: Float[Array, "batch beams embed"],
    slots: Slots,
    bias: Bias,
    source: Stored,
    source_segments: Int[Array, "batch source"],
    mode: Mode,
) -> tuple[Float[Array, "batch beams embed"], Stored]:
    """An article's beams act as its queries, and so share one copy of its keys and values."""
    seen = layer.before_attention(x)
    past = write(past, slots, layer.attention.remember(seen, mode).stored(mode))
    looked_back = layer.attention.masked(seen, past, slots.paths, mode, bias)
    return layer(x, looked_back, jnp.ones(x.shape[:2], int), source, source_segments, mode), past
