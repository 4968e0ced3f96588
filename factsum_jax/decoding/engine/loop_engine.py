"""This engine compiles the whole model into a few programs, and writes many tokens in one call.

That suits an accelerator, which would finish a layer before Python could ask for the next, and
which loses less to padding than to compiling.
"""

from dataclasses import replace
from functools import cache, partial

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh
from jaxtyping import Bool, Int

from factsum_jax.decoding.engine import stages
from factsum_jax.decoding.engine.base import OWN_TOKENS, Engine, HostWork, most_slots, round_up
from factsum_jax.decoding.engine.batch import DecodingBatch
from factsum_jax.decoding.engine.programs import Program, compiled, compiled_for_each
from factsum_jax.decoding.search import beam_search
from factsum_jax.decoding.search.beam_search import SearchState
from factsum_jax.decoding.search.settings import SearchSettings
from factsum_jax.kernels.backend import Backend
from factsum_jax.models.batch import Tokens
from factsum_jax.models.encoder_decoder import EncoderDecoder
from factsum_jax.models.kv_cache import resized
from factsum_jax.models.layers import States
from factsum_jax.models.mode import Mode

TOKENS_A_CALL = 10  # A row that has ended is idle until the call is over.
_LENGTHS = 4  # Usual sources are padded to one of so many lengths, and so are longer ones.
_USUAL_SOURCE = 1024  # The caches get room for longer sources only when one comes.
_USUAL_LENGTH = 256  # The KV cache starts with room for a summary so long, and doubles if it must.
_UNIT = 64


class LoopEngine(Engine):
    def __init__(
        self, model: EncoderDecoder, backend: Backend, mesh: Mesh, longest_source: int
    ) -> None:
        super().__init__(model, backend, mesh)
        self._longest_source = longest_source
        self.program = cache(partial(_program, mesh, self.mode, model))

    def empty(self, search: SearchSettings, rows: int) -> DecodingBatch:
        usual = min(search.max_tokens, _USUAL_LENGTH) + (OWN_TOKENS + TOKENS_A_CALL) * search.beams
        slots = min(round_up(usual, _UNIT), most_slots(search))
        source = self.padded_length(min(self._longest_source, _USUAL_SOURCE))
        return self._idle(search, rows, slots, source)

    def row_bytes(self, search: SearchSettings) -> int | None:
        if self.mode.backend.reads_padding:  # The encoder's scores may then be the most of it.
            return None
        stack, size = self.model.config.stacks[1], np.dtype(self.mode.backend.dtype).itemsize
        positions = self._longest_source + most_slots(search)
        scores = 3 * 4 * search.beams * self.vocab  # The rules and the softmax make f32 copies.
        return 2 * stack.layers * stack.inner * size * positions + scores

    def padded_length(self, source: int) -> int:
        most = self._longest_source
        most = min(most, _USUAL_SOURCE) if source <= _USUAL_SOURCE else most
        unit = round_up(most, _LENGTHS * _UNIT) // _LENGTHS
        return min(round_up(source, unit), round_up(most, _UNIT))

    def admit(
        self,
        batch: DecodingBatch,
        source: Tokens,
        rows: Int[np.ndarray, "new"],
        encoded: States | None = None,
    ) -> None:
        caches = batch.cross_caches, batch.source_segments
        batch.cross_caches, batch.source_segments = self.program(admit)(caches, source, rows)

    def fit(self, batch: DecodingBatch, longest_source: int) -> None:
        if (needed := self.padded_length(longest_source)) > batch.source_segments.shape[1]:
            batch.resize_cross_caches(self.padded_length(self._longest_source))
        room = batch.source_segments.shape[1]
        batch.source_in_use = needed if self.mode.backend.reads_padding else room

    def step(
        self,
        search: SearchSettings,
        batch: DecodingBatch,
        fresh: Bool[np.ndarray, "batch"],
        steering: stages.PackedSteering,
        one_token: bool,
        meanwhile: HostWork,
    ) -> SearchState:
        program = self.program(write_tokens, search, 1 if one_token else TOKENS_A_CALL)
        written, used = program(batch, fresh, steering)
        vars(batch).update(vars(written))
        while not used.is_ready() and meanwhile():
            pass
        state, used = jax.device_get((batch.state, used))
        # Each of the next call's tokens may need a free slot for each beam.
        slots, most = batch.slots.paths.shape[-1], most_slots(search)
        if min(int(used.max()) + TOKENS_A_CALL * search.beams, most) > slots:
            grow = compiled(self.mesh, _with_slots, min(2 * slots, most))
            batch.slots, batch.self_caches = grow((batch.slots, batch.self_caches))
        return state


def _program(
    mesh: Mesh, mode: Mode, model: EncoderDecoder, function: Program, *constants: object
) -> Program:
    return compiled_for_each(mesh, mode, [model], function, *constants, donate=True)[0]


def admit(model: EncoderDecoder, old: tuple, source: Tokens, rows: Array, mode: Mode) -> tuple:
    """Encodes articles, and writes them into the cross-attention caches and the segments."""
    (caches, segments), encoded = old, model.encode(source, mode)
    return [
        stages.write_cross_cache(layer.cross, cache, encoded, rows, mode)
        for layer, cache in zip(model.decoder.layers, caches, strict=True)
    ], stages.write_segments(segments, source.segments.sum(1), rows)


def write_tokens(
    search: SearchSettings,
    count: int,
    model: EncoderDecoder,
    batch: DecodingBatch,
    fresh: Bool[Array, "batch"],
    steering: stages.PackedSteering,
    mode: Mode,
) -> tuple[DecodingBatch, Int[Array, "batch"]]:
    """Writes `count` tokens, and counts each row's slots in use.

    The count is fixed, because a GPU would stop to tell the host whether a loop goes on.
    """
    cross_caches = [resized(cache, batch.source_in_use) for cache in batch.cross_caches]
    segments = batch.source_segments[:, : batch.source_in_use]

    def one_token(_: Array, carried: tuple) -> tuple:
        state, slots, old_caches = carried
        tokens, caches = beam_search.newest_tokens(state), []
        slots, x, bias = stages.decoder_input(model, slots, tokens, state.parents, mode)
        for layer, own, cross in zip(model.decoder.layers, old_caches, cross_caches, strict=True):
            x, own = stages.decoder_layer(layer, own, x, slots, bias, cross, segments, mode)
            caches.append(own)
        state, slots, _ = stages.advance_search(
            search, state, slots, model.logits(x, mode), steering
        )
        return state, slots, caches

    start = beam_search.restart(search, batch.state, fresh), batch.slots, batch.self_caches
    state, slots, caches = jax.lax.fori_loop(0, count, one_token, start)
    return replace(batch, state=state, slots=slots, self_caches=caches), slots.used()


def _with_slots(count: int, old: tuple) -> tuple:
    slots, caches = old
    return slots.with_count(count), [resized(cache, count) for cache in caches]
