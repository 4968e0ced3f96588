"""An `EncoderDecoder` is the network that a family builds. This file runs one, for training.

`decoding/engine/stages.py` runs the same layers one token at a time.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Float, Int

from factsum_jax.kernels.attention import MASKED, Bias
from factsum_jax.kernels.dropout import Seeds
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.attention import CrossContext, SelfContext
from factsum_jax.models.batch import Batch, Tokens
from factsum_jax.models.chunk_lines import stitched
from factsum_jax.models.layers import Embedding, States
from factsum_jax.models.lora import add_adapters
from factsum_jax.models.losses.bio_head import BioHead
from factsum_jax.models.losses.terms import ForwardPass
from factsum_jax.models.mode import Mode


class Stack(nnx.Module):
    """An encoder or a decoder is a stack of layers, with a step before them and one after.

    An encoder layer is called as `layer(x, own, mode)`, and a decoder layer as
    `layer(x, own, cross, mode)`, with the contexts of its self- and cross-attention. A decoder
    layer keeps its cross-attention as `cross`. All of a stack's layers must have the same class and
    shapes, because the first one's code is run with each one's weights.
    """

    layers: nnx.List[Any]

    def before_layers(
        self, embedded: States, positions: Int[Array, "batch length"], mode: Mode
    ) -> States:
        """Turns token embeddings into the first layer's input."""
        raise NotImplementedError

    def after_layers(self, x: States, mode: Mode) -> States:
        """Turns the last layer's output into the stack's."""
        return x

    def position_bias(self, distances: Int[Array, "... n"]) -> Float[Array, "... heads n"] | None:
        """Returns any bias that self-attention adds for a key so far after its query."""
        return None

    def run_layers(
        self, apply: Callable[[Any, States, Mode], States], x: States, modes: Sequence[Mode]
    ) -> States:
        """Computes `x = apply(layer, x, mode)` for each layer. The modes differ only in seeds."""
        graph, mode = nnx.graphdef(self.layers[0]), modes[0]
        backend = mode.backend

        @cache  # Layers that have no static seed are traced only once.
        def step(static_seed: int | None) -> Callable[..., tuple[States, None]]:
            def one_layer(x: States, own: tuple[nnx.State, Seeds | None]) -> tuple[States, None]:
                weights, seeds = own
                layer = nnx.merge(graph, backend.gather_weights(weights))
                x = apply(layer, x, replace(mode, seeds=seeds, static_seed=static_seed))
                return backend.shard_activations(x), None

            if mode.rematerialise:
                return jax.checkpoint(one_layer, prevent_cse=not mode.scan_layers)
            return backend.rematerialise_selectively(one_layer, mode.scan_layers)

        each = [(nnx.state(layer), m.seeds) for layer, m in zip(self.layers, modes, strict=True)]
        x = backend.shard_activations(x)
        if mode.scan_layers:  # Weights are stacked only here, so that checkpoints have one layout.
            stacked = jax.tree.map(lambda *parts: jnp.stack(parts), *each)
            return jax.lax.scan(step(None), x, stacked)[0]
        for own, own_mode in zip(each, modes, strict=True):
            x, _ = step(own_mode.static_seed)(x, own)
        return x


class EncoderDecoder(nnx.Module):
    config: Architecture
    embedding: Embedding
    encoder: Stack
    decoder: Stack
    bio_head: BioHead | None  # `build_model` adds this to any family.

    def embed(self, ids: Int[Array, "batch length"]) -> States:
        return self.embedding(ids)

    def unembed(self, x: States, mode: Mode) -> Float[Array, "batch length vocab"]:
        """Applies the family's output layer."""
        raise NotImplementedError

    def __call__(
        self, source: Tokens, target: Tokens, mode: Mode
    ) -> tuple[Float[Array, "batch target vocab"], States]:
        """Returns the next token's logits at each target position, and the encoder's output."""
        encoder_mode, decoder_mode = mode.split(2)
        encoded = self.encode(source, encoder_mode)

        first, *modes, last = decoder_mode.split(2 + len(self.decoder.layers))
        x = self.decoder.before_layers(self.embed(target.ids), target.positions, first)
        causal = mode.mask(target.segments, target.segments, causal=True)
        own = SelfContext(causal, mode.backend.position_bias(self.decoder.position_bias, causal))
        cross = CrossContext(mode.mask(target.segments, source.segments), encoded=encoded)
        x = self.decoder.run_layers(lambda layer, x, mode: layer(x, own, cross, mode), x, modes)
        return self.logits(x, last), encoded

    def encode(self, source: Tokens, mode: Mode) -> States:
        """Returns a hidden state for each source token, from the whole source or from chunks."""
        if source.chunks is None:
            return self._encode_rows(source, mode)
        batch, count, size = source.chunks.lines.ids.shape
        lines = jax.tree.map(lambda x: x.reshape(-1, size), source.chunks.lines)
        encoded = self._encode_rows(lines, mode.repeat_rows(count))
        return stitched(encoded.reshape(batch, count * size, -1), source.chunks.kept)

    def _encode_rows(self, source: Tokens, mode: Mode) -> States:
        first, *modes, last = mode.split(2 + len(self.encoder.layers))
        x, bias = self.encoder_input(source, first)
        own = SelfContext(mode.mask(source.segments, source.segments), bias)
        x = self.encoder.run_layers(lambda layer, x, mode: layer(x, own, mode), x, modes)
        return self.encoder.after_layers(x, last)

    def encoder_input(self, source: Tokens, mode: Mode) -> tuple[States, Bias]:
        """Returns the first encoder layer's input, and the position bias that all layers share."""
        x = self.encoder.before_layers(self.embed(source.ids), source.positions, mode)
        mask = mode.mask(source.segments, source.segments)
        return x, mode.backend.position_bias(self.encoder.position_bias, mask)

    def logits(self, x: States, mode: Mode) -> Float[Array, "batch length vocab"]:
        """Turns the last decoder layer's output into logits, and masks the vocabulary's padding."""
        real = jnp.arange(self.config.padded_vocab) < self.config.vocab
        return jnp.where(real, self.unembed(self.decoder.after_layers(x, mode), mode), MASKED)


def build_model(config: Architecture, rngs: nnx.Rngs) -> EncoderDecoder:
    """Builds a model of any family with random weights, and with any BIO head and adapters."""
    model = config.build(rngs)
    model.bio_head = BioHead(config, rngs) if config.bio_head else None
    if config.lora:
        add_adapters(model, config.lora, rngs)
    return model


def abstract_model(config: Architecture) -> tuple[nnx.GraphDef, nnx.State]:
    """Returns the model's graph and the shapes of its parameters, with no memory behind them."""
    graph, params = _abstract_model(config)
    return graph, jax.tree.map(lambda shape: shape, params)  # The caller may fill this copy.


@cache
def _abstract_model(config: Architecture) -> tuple[nnx.GraphDef, nnx.State]:
    return nnx.split(nnx.eval_shape(lambda: build_model(config, nnx.Rngs(0))))


def random_params(config: Architecture, key: Array) -> nnx.State:
    return nnx.state(build_model(config, nnx.Rngs(key)))


def forward_pass(graph: nnx.GraphDef, params: nnx.State, batch: Batch, mode: Mode) -> ForwardPass:
    """Runs a model on a batch. Under FSDP, each layer's weights are gathered only in its turn."""
    mode = replace(mode, most_examples=batch.most_examples)
    in_layers, others = nnx.split_state(params, nnx.PathContains("layers"), ...)
    model = nnx.merge(graph, in_layers, mode.backend.gather_weights(others))
    return ForwardPass(model, batch, mode, *model(batch.source, batch.target, mode))
