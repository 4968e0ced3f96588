"""An `EncoderDecoder` encodes its source, and its decoder reads that by cross-attention.

An encoder layer is called as `layer(x, self_context, mode)`. A decoder layer is called as `layer(x,
self_context, cross_context, mode)`, returns its output and its self-attention's keys and values,
and must name its cross-attention `cross`.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

from jax import Array

from factsum_jax.kernels.attention import Bias, KVCache, SourceCache
from factsum_jax.models.attention import Attention, CrossContext, SelfContext
from factsum_jax.models.batch import Tokens
from factsum_jax.models.chunk_lines import encode_chunks
from factsum_jax.models.kv_cache import CachedCrossContext, DecodingStep
from factsum_jax.models.layers import States
from factsum_jax.models.mode import Mode
from factsum_jax.models.model import Logits, Model, Runner, Stack


class EncoderDecoder(Model):
    encoder: Stack

    def __call__(self, source: Tokens, target: Tokens, mode: Mode) -> tuple[Logits, States]:
        encoder_mode, decoder_mode = mode.split(2)
        if source.chunks is None:
            encoded = self._encode(source, encoder_mode)
        else:
            per_line = encoder_mode.repeat_rows(source.chunks.lines.ids.shape[1])
            encoded = encode_chunks(partial(self._encode, mode=per_line), source.chunks)

        first, *modes, last = decoder_mode.split(2 + len(self.decoder.layers))
        x = self.decoder.before_layers(self.embed(target.ids), target.positions, first)
        causal = mode.mask(target.segments, target.segments, causal=True)
        contexts = (
            SelfContext(causal, mode.backend.position_bias(self.decoder.position_bias, causal)),
            CrossContext(mode.mask(target.segments, source.segments), encoded=encoded),
        )
        x = self.decoder.run_layers(lambda layer, x, mode: layer(x, *contexts, mode)[0], x, modes)
        return self.logits(x, last), encoded

    def _encode(self, source: Tokens, mode: Mode) -> States:
        first, *modes, last = mode.split(2 + len(self.encoder.layers))
        x, bias = _encoder_input(self, source, first)
        context = SelfContext(mode.mask(source.segments, source.segments), bias)
        x = self.encoder.run_layers(lambda layer, x, mode: layer(x, context, mode), x, modes)
        return self.encoder.after_layers(x, last)

    def prefill(self, source: Tokens, run: Runner) -> Iterable[SourceCache]:
        def encode(tokens: Tokens) -> States:
            x, bias = run(_encoder_input, self, tokens)
            for layer in self.encoder.layers:
                x = run(encoder_layer, layer, x, tokens.segments, bias)
            return run(type(self.encoder).after_layers, self.encoder, x)

        encoded = run.over_chunks(encode, source.chunks) if source.chunks else encode(source)
        return (run(_source_cache, layer.cross, encoded) for layer in self.decoder.layers)

    @staticmethod
    def decode_layer(
        layer: Any, cache: KVCache, source: SourceCache, x: States, step: DecodingStep, mode: Mode
    ) -> tuple[States, KVCache]:
        cross_context = CachedCrossContext(step.source_mask(source), cache=source)
        return layer(x, step.self_context(cache), cross_context, mode)


def _encoder_input(model: EncoderDecoder, source: Tokens, mode: Mode) -> tuple[States, Bias]:
    """Returns the first encoder layer's input, and the position bias that all layers share."""
    x = model.encoder.before_layers(model.embed(source.ids), source.positions, mode)
    mask = mode.mask(source.segments, source.segments)
    return x, mode.backend.position_bias(model.encoder.position_bias, mask)


def encoder_layer(layer: Any, x: States, segments: Array, bias: Bias, mode: Mode) -> States:
    return layer(x, SelfContext(mode.mask(segments, segments), bias), mode)


def _source_cache(cross: Attention, encoded: States, mode: Mode) -> SourceCache:
    return mode.backend.prepare_source_cache(cross.project_kv(encoded, mode))
