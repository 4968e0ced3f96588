"""What BART and T5 have in common: a pass over whole targets, and a step of decoding."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Float, Int

from factsum_jax.kernels.cpu_attention import MASKED
from factsum_jax.kernels.dropout import Seeds
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.attention import Bias, Stored, Tokens, own_bias
from factsum_jax.models.bio_head import BioHead
from factsum_jax.models.kv_cache import Slots, write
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

    def through(
        self, apply: Callable[[Any, States, Mode], States], x: States, modes: Sequence[Mode]
    ) -> States:
        """Applies each layer in turn. The modes differ only in their seeds."""
        graph, mode = nnx.graphdef(self.layers[0]), modes[0]

        def one(x: States, own: tuple[nnx.State, Seeds | None]) -> tuple[States, None]:
            layer = nnx.merge(graph, mode.placement.weights(own[0]))
            return mode.placement.rows(apply(layer, x, replace(mode, seeds=own[1]))), None

        step = jax.checkpoint(one, prevent_cse=not mode.scan_layers) if mode.rematerialise else one
        each = [(nnx.state(layer), m.seeds) for layer, m in zip(self.layers, modes, strict=True)]
        x = mode.placement.rows(x)
        if mode.scan_layers:  # Stacked only here, so that checkpoints have one layout.
            return jax.lax.scan(step, x, jax.tree.map(lambda *parts: jnp.stack(parts), *each))[0]
        for own in each:
            x, _ = step(x, own)
        return x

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

        def apply(layer: Any, x: States, mode: Mode) -> States:
            own, rest = mode.split(2)
            seen = layer.before_attention(x)
            past = layer.attention.remember(seen, mode)
            looked_back = layer.attention(seen, segments, past, segments, own, bias, causal=True)
            memory = layer.cross.remember(encoded, mode)
            return layer(x, looked_back, segments, memory, source.segments, rest)

        x = self.decoder.through(apply, x, modes)
        return self.logits(x, last), encoded

    def encode(self, source: Tokens, mode: Mode) -> States:
        first, *modes, last = mode.split(2 + len(self.encoder.layers))
        x, bias = self.enter_encoder(source, first)
        x = self.encoder.through(lambda layer, x, m: layer(x, source.segments, bias, m), x, modes)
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


def placed(graph: nnx.GraphDef, params: nnx.State, mode: Mode) -> EncoderDecoder:
    """The model, with its weights where they are used. Those of a layer wait for their turn."""
    in_layers, others = nnx.split_state(params, nnx.PathContains("layers"), ...)
    return nnx.merge(graph, in_layers, mode.placement.weights(others))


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
