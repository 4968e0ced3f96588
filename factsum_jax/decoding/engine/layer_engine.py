"""This engine has a small program for each stage, and calls them in a Python loop.

All the layers of a stack share one program, so a new shape compiles in about a second, and padding
can stay tight. That suits a device on which a layer takes much longer than a call does.
"""

from functools import partial
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh
from jaxtyping import Bool, Int

from factsum_jax.decoding.engine import stages
from factsum_jax.decoding.engine.base import OWN_TOKENS, Engine, HostWork, most_slots, round_up
from factsum_jax.decoding.engine.batch import DecodingBatch
from factsum_jax.decoding.engine.programs import compiled, compiled_for_each
from factsum_jax.decoding.search.beam_search import PerBeam, SearchState
from factsum_jax.decoding.search.rules import Scores
from factsum_jax.decoding.search.settings import SearchSettings
from factsum_jax.distributed.mesh import shard_rows
from factsum_jax.kernels.backend import Backend
from factsum_jax.models.batch import Tokens
from factsum_jax.models.chunk_lines import stitched
from factsum_jax.models.encoder_decoder import EncoderDecoder
from factsum_jax.models.layers import States

# Lengths are rounded up to a multiple of these: in the encoder, and in the two KV caches.
# Finer ones would save a little arithmetic, but each further shape takes seconds to compile.
_ENCODER_UNIT, _SOURCE_UNIT, _SLOT_UNIT = 128, 256, 64
_USUAL_LENGTH = 160  # The KV cache starts with room for a summary so long, and grows if it must.


class LayerEngine(Engine):
    def __init__(self, model: EncoderDecoder, backend: Backend, mesh: Mesh) -> None:
        super().__init__(model, backend, mesh)
        compile_for, decoder = partial(compiled_for_each, mesh, self.mode), model.decoder.layers
        (self._encoder_input,) = compile_for([model], type(model).encoder_input)
        self._encoder_layers = compile_for(model.encoder.layers, stages.encoder_layer)
        (self._encoder_output,) = compile_for([model.encoder], type(model.encoder).after_layers)
        cross = [layer.cross for layer in decoder]
        self._cross_cache_writers = compile_for(cross, stages.write_cross_cache, donate=True)
        (self._decoder_input,) = compile_for([model], stages.decoder_input)
        self._decoder_layers = compile_for(decoder, stages.decoder_layer, donate=True)
        (self._logits,) = compile_for([model], type(model).logits)

    def empty(self, search: SearchSettings, rows: int) -> DecodingBatch:
        usual = min(search.max_tokens, _USUAL_LENGTH) + OWN_TOKENS * search.beams
        return self._idle(search, rows, min(round_up(usual, _SLOT_UNIT), most_slots(search)), 1)

    def padded_length(self, source: int) -> int:
        return _rounded(source, _ENCODER_UNIT)

    def encode(self, source: Tokens) -> States:
        """Reads chunks one after another, so that one compiled shape serves every length."""
        if source.chunks is None:
            return self._encode_rows(source)
        lines = jax.device_get(source.chunks.lines)
        in_use = np.flatnonzero(lines.segments.any((0, 2)))
        each = (jax.tree.map(itemgetter(np.s_[:, at]), lines) for at in in_use)
        encoded = [self._encode_rows(shard_rows(line, self.mesh)) for line in each]
        encoded += encoded[:1] * (lines.ids.shape[1] - len(encoded))  # These are never picked.
        return compiled(self.mesh, _stitched)(encoded, source.chunks.kept)

    def _encode_rows(self, source: Tokens) -> States:
        x, bias = self._encoder_input(source)
        for layer in self._encoder_layers:
            x = layer(x, source.segments, bias)
        return self._encoder_output(x)

    def admit(
        self,
        batch: DecodingBatch,
        source: Tokens,
        rows: Int[np.ndarray, "new"],
        encoded: States | None = None,
    ) -> None:
        encoded = self.encode(source) if encoded is None else encoded
        for index, write in enumerate(self._cross_cache_writers):
            batch.cross_caches[index] = write(batch.cross_caches[index], encoded, rows)
        # With only the lengths as input, every length of article shares one program.
        lengths = np.asarray(source.segments).sum(1)
        write_segments = compiled(self.mesh, stages.write_segments)
        batch.source_segments = write_segments(batch.source_segments, lengths, rows)

    def fit(self, batch: DecodingBatch, longest_source: int) -> None:
        batch.resize_cross_caches(_rounded(longest_source, _SOURCE_UNIT))

    def next_logits(self, batch: DecodingBatch, tokens: PerBeam, parents: PerBeam) -> Scores:
        """Runs the decoder on each beam's newest token, which also adds that to the KV cache."""
        batch.slots, x, bias = self._decoder_input(batch.slots, tokens, parents)
        for index, layer in enumerate(self._decoder_layers):
            source = batch.cross_caches[index], batch.source_segments
            x, batch.self_caches[index] = layer(
                batch.self_caches[index], x, batch.slots, bias, *source
            )
        return self._logits(x)

    def step(
        self,
        search: SearchSettings,
        batch: DecodingBatch,
        fresh: Bool[np.ndarray, "batch"],
        steering: stages.PackedSteering,
        one_token: bool,
        meanwhile: HostWork,
    ) -> SearchState:
        state, tokens = compiled(self.mesh, stages.restart_rows, search)(batch.state, fresh)
        logits = self.next_logits(batch, tokens, state.parents)
        advance = compiled(self.mesh, stages.advance_search, search)
        batch.state, batch.slots, used = advance(state, batch.slots, logits, steering)
        state, used = jax.device_get((batch.state, used))
        # The next step needs one free slot for each beam.
        if (needed := int(used.max()) + search.beams) > batch.slots.paths.shape[-1]:
            batch.resize_self_caches(round_up(needed, _SLOT_UNIT))
        return state


def _rounded(length: int, unit: int) -> int:
    """Rounds a length up to a multiple of `unit`, or for a long one to a quarter of an octave."""
    return round_up(length, max(unit, 1 << max((length - 1).bit_length() - 3, 0)))


def _stitched(lines: list[States], kept: Int[Array, "batch source"]) -> States:
    return stitched(jnp.concatenate(lines, axis=1), kept)
