"""An engine holds a model on one device, and runs the functions of `batch.py` there.

`LayerEngine` (for CPUs) and `LoopEngine` (for accelerators) write the same tokens. They differ in
how much they compile into one program, and in how coarsely they pad to avoid recompiling.
"""

import math
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax import Array
from jaxtyping import Bool

from factsum_jax.decoding.engine.batch import (
    DecodingBatch,
    PackedSteering,
    SourceCaches,
    idle_batch,
    write_sources,
    write_token,
)
from factsum_jax.decoding.engine.programs import CompilingRunner
from factsum_jax.decoding.search.settings import SearchSettings
from factsum_jax.decoding.search.state import SearchState, restart
from factsum_jax.kernels.backend import Backend
from factsum_jax.kernels.device import Devices
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.attention import Attention
from factsum_jax.models.batch import StaticInt, Tokens
from factsum_jax.models.build import abstract_model
from factsum_jax.models.kv_cache import resized
from factsum_jax.models.layers import has_row_per_token
from factsum_jax.models.mode import Mode
from factsum_jax.models.model import Model, Runner

TOKENS_A_CALL = 10  # Tokens per `LoopEngine.step` (1 if any row is constrained).


class Engine(ABC):
    FEWEST_ROWS = 1  # A small job gets only as many workers as have this many articles each.

    def __init__(
        self, model: Model, backend: Backend, device: jax.Device, longest_source: int
    ) -> None:
        self.model, self.backend, self.device = model, backend, device
        self._longest_source = longest_source
        self.run = CompilingRunner(Mode(backend, most_examples=1))
        self.vocab = model.config.padded_vocab

    def empty(self, search: SearchSettings, rows: int) -> DecodingBatch:
        """Makes a batch of idle rows."""
        slots, source_room = self._first_sizes(search)
        shapes = self.model.config.cache_shape, self.backend, min(slots, _most_slots(search))
        make = self.run.weightless(idle_batch, search, *shapes, source_room)
        return make(jax.device_put(np.zeros(rows, bool), self.device))

    def step(
        self,
        search: SearchSettings,
        batch: DecodingBatch,
        fresh: Bool[np.ndarray, "batch"],
        steering: PackedSteering,
    ) -> DecodingBatch:
        """Starts adding 1 to `TOKENS_A_CALL` tokens to every beam, by `write_token` for each.

        The `fresh` rows start a new search first. `steering.allowed` is None if no row is
        constrained.
        """
        if not (is_constrained := steering.allowed is not None):
            shape = len(fresh), search.beams, self.vocab // 8
            steering = steering._replace(allowed=_all_allowed(self.device, shape))
        return self._write(search, batch, fresh, steering, is_constrained)

    def after_step(
        self, search: SearchSettings, batch: DecodingBatch
    ) -> tuple[DecodingBatch, SearchState]:
        """Returns the batch with room for another step, and a host copy of its search state."""
        state, slots = jax.device_get((batch.state, batch.self_caches.slots))
        count = self._slots_needed(search, int(slots.used().max()), slots.per_row)
        if count > slots.per_row:
            batch = batch._replace(self_caches=batch.self_caches.with_slots(count))
        return batch, state

    def row_bytes(self, search: SearchSettings) -> int:
        """Returns the most bytes that a row's KV caches and logits take."""
        numbers, dtype = 2 * math.prod(self.model.config.cache_shape), np.dtype(self.backend.dtype)
        logits = 3 * 4 * search.beams * self.vocab  # The rules and the softmax make f32 copies.
        return numbers * dtype.itemsize * (self._longest_source + _most_slots(search)) + logits

    @abstractmethod
    def padded_length(self, source: int) -> int:
        """Returns the length that prefill pads a source of `source` tokens to."""

    @abstractmethod
    def prefill_rows(self, rows: int) -> int:
        """Returns how many articles are prefilled at once, for a batch of `rows`."""

    @abstractmethod
    def halves(self, search: SearchSettings, rows: int, steps: int) -> bool:
        """Says whether to halve a batch of `rows` that has been half empty for `steps` steps."""

    @abstractmethod
    def admit(
        self, batch: DecodingBatch, source: Tokens, rows: np.ndarray, longest: int
    ) -> DecodingBatch:
        """Prefills some articles, and writes their KV caches into the batch.

        Article `i` of `source` goes into row `rows[i]`. If that is out of range, the article is
        only padding, and is skipped. `longest` is the length of the longest source in the batch,
        including the new ones.
        """

    @abstractmethod
    def _first_sizes(self, search: SearchSettings) -> tuple[int, int]:
        """Returns the slots and the source tokens that a new batch's KV caches have room for."""

    @abstractmethod
    def _slots_needed(self, search: SearchSettings, used: int, slots: int) -> int:
        """Returns how many KV cache slots each row needs for the next step.

        Each row has `slots` slots now, and the fullest row occupies `used` of them.
        """

    @abstractmethod
    def _write(
        self,
        search: SearchSettings,
        batch: DecodingBatch,
        fresh: np.ndarray,
        steering: PackedSteering,
        one_token: bool,
    ) -> DecodingBatch:
        """Does the part of `step` that runs on the device."""


class LayerEngine(Engine):
    """Compiles each layer separately, and writes one token per step. It suits a CPU.

    A stack's layers share one program, so a new shape compiles in about a second, and padding can
    stay tight.
    """

    PREFILL_UNIT, SOURCE_UNIT, SLOT_UNIT = 128, 256, 64  # Lengths are padded to multiples of these.
    USUAL_LENGTH = 160  # The summary length, in tokens, that a new KV cache is sized for.
    # A batch shrinks only while it keeps this many beams over all its rows. With fewer, a step's
    # time goes into reading the weights, so shrinking saves little.
    FEWEST_BEAMS = 8
    # A smaller batch needs new programs, so a small model, whose steps are cheap, waits longer
    # before it shrinks: 12 layers of width 1,024 wait 2 steps, and 6 of width 512 wait 21.
    PATIENCE = 2**25
    FEWEST_ROWS = 4  # Each worker reads all the weights at every step, from the same memory.

    def padded_length(self, source: int) -> int:
        return _bucket(source, self.PREFILL_UNIT)

    def prefill_rows(self, rows: int) -> int:
        return 1  # One article keeps a CPU busy, and needs no padding to another's length.

    def halves(self, search: SearchSettings, rows: int, steps: int) -> bool:
        config = self.model.config
        is_overdue = steps * config.cache_shape.layers * config.width**2 > self.PATIENCE
        return is_overdue and rows // 2 * search.beams >= self.FEWEST_BEAMS

    def admit(
        self, batch: DecodingBatch, source: Tokens, rows: np.ndarray, longest: int
    ) -> DecodingBatch:
        sources = batch.source_caches.with_room(_bucket(longest, self.SOURCE_UNIT))
        new, lengths = self.model.prefill(source, self.run), source.segments.sum(1)
        return batch._replace(source_caches=write_sources(self.run, sources, new, lengths, rows))

    def _first_sizes(self, search: SearchSettings) -> tuple[int, int]:
        # Beams differ in up to about a third of their tokens. Growing would compile again.
        slots = min(search.max_tokens, self.USUAL_LENGTH) * (search.beams + 2) // 3
        return _round_up(slots + search.beams, self.SLOT_UNIT), 1

    def _slots_needed(self, search: SearchSettings, used: int, slots: int) -> int:
        needed = used + search.beams
        return _round_up(needed, self.SLOT_UNIT) if needed > slots else slots

    def _write(
        self,
        search: SearchSettings,
        batch: DecodingBatch,
        fresh: np.ndarray,
        steering: PackedSteering,
        one_token: bool,
    ) -> DecodingBatch:
        if fresh.any():
            batch = batch._replace(state=self.run.weightless(restart, search)(batch.state, fresh))
        return write_token(self.model, self.run, search, batch, steering)


class LoopEngine(Engine):
    """Compiles two programs, `prefill` and `write_tokens`. It suits an accelerator.

    An accelerator would finish a layer before Python could dispatch the next, and loses less time
    to padding than to compiling.
    """

    # Sources up to `USUAL_SOURCE` are padded to one of 4 lengths, and longer ones to 4 others.
    UNIT, BUCKETS = 64, 4
    USUAL_SOURCE = 1024  # The source cache starts at this length, and grows when it must.
    USUAL_LENGTH = 256  # The summary length, in tokens, that a new KV cache is sized for.
    UNSHARED_TOKENS = 16  # Extra KV slots per beam, for tokens that it shares with no other beam.

    def padded_length(self, source: int) -> int:
        most = self._longest_source
        most = min(most, self.USUAL_SOURCE) if source <= self.USUAL_SOURCE else most
        unit = _round_up(most, self.BUCKETS * self.UNIT) // self.BUCKETS
        return min(_round_up(source, unit), _round_up(most, self.UNIT))

    def prefill_rows(self, rows: int) -> int:
        return math.ceil(rows / 4)

    def halves(self, search: SearchSettings, rows: int, steps: int) -> bool:
        return False  # Compiling for a smaller batch would take longer than it saves.

    def admit(
        self, batch: DecodingBatch, source: Tokens, rows: np.ndarray, longest: int
    ) -> DecodingBatch:
        sources, needed = batch.source_caches, self.padded_length(longest)
        if needed > sources.room:
            sources = sources.with_room(self.padded_length(self._longest_source))
        in_use = StaticInt(needed) if self.backend.reads_padding else None
        sources = self.run(prefill, self.model, sources, source, rows, donate=True)
        return batch._replace(source_caches=sources, source_in_use=in_use)

    def _first_sizes(self, search: SearchSettings) -> tuple[int, int]:
        unshared = (self.UNSHARED_TOKENS + TOKENS_A_CALL) * search.beams
        slots = _round_up(min(search.max_tokens, self.USUAL_LENGTH) + unshared, self.UNIT)
        return slots, self.padded_length(min(self._longest_source, self.USUAL_SOURCE))

    def _slots_needed(self, search: SearchSettings, used: int, slots: int) -> int:
        is_enough = used + TOKENS_A_CALL * search.beams <= slots
        return slots if is_enough else min(2 * slots, _most_slots(search))

    def _write(
        self,
        search: SearchSettings,
        batch: DecodingBatch,
        fresh: np.ndarray,
        steering: PackedSteering,
        one_token: bool,
    ) -> DecodingBatch:
        count = 1 if one_token else TOKENS_A_CALL
        program = self.run.program(write_tokens, self.model, search, count, donate=True)
        return program(batch, fresh, steering)


def prefill(
    model: Model, old: SourceCaches, source: Tokens, rows: Array, mode: Mode
) -> SourceCaches:
    run = Runner(mode)
    return write_sources(run, old, model.prefill(source, run), source.segments.sum(1), rows)


def write_tokens(
    search: SearchSettings,
    count: int,
    model: Model,
    batch: DecodingBatch,
    fresh: Bool[Array, "batch"],
    steering: PackedSteering,
    mode: Mode,
) -> DecodingBatch:
    """Adds `count` tokens to every beam. A row that ends early idles for the remaining tokens.

    The count is fixed, because on a GPU a `while_loop` would wait for the host at every token.
    """
    sources = batch.source_caches
    in_use = batch.source_in_use or sources.room
    sources = sources._replace(layers=[resized(cache, in_use) for cache in sources.layers])

    def one_token(_: Array, carried: Any) -> tuple:
        old = DecodingBatch(carried[0], carried[1], sources)
        new = write_token(model, Runner(mode), search, old, steering)
        return new.state, new.self_caches

    first = restart(search, batch.state, fresh), batch.self_caches
    state, caches = jax.lax.fori_loop(0, count, one_token, first)
    return batch._replace(state=state, self_caches=caches)


def engines_for(
    architecture: Architecture, params: nnx.State, backend: Backend, longest_source: int
) -> list[Engine]:
    """Returns an engine for each of this host's accelerators, or one for all of its CPU's cores."""
    first, *others = jax.local_devices()
    if not Devices.here().tuning.decodes_in_a_loop:
        model = prepared_model(architecture, params, backend, first)
        return [LayerEngine(model, backend, first, longest_source)]
    model = prepared_model(architecture, params, backend, first, joined=True)
    return [
        LoopEngine(jax.device_put(model, device), backend, device, longest_source)
        for device in (first, *others)
    ]


def prepared_model(
    architecture: Architecture,
    params: nnx.State,
    backend: Backend,
    device: jax.Device,
    joined: bool = False,
) -> Model:
    """Converts weights to the backend's form for decoding, in place, so that none is held twice.

    With `joined`, a decoder layer projects a token's query, key and value in one matmul.
    """
    model = nnx.merge(abstract_model(architecture)[0], params)
    for layer in model.decoder.layers if joined else ():
        if type(getattr(layer, "attention", None)) is Attention:  # Skip subclasses.
            layer.attention.join_projections()
    weights = dict(nnx.to_flat_state(nnx.state(model)))
    for path, param in weights.items():
        value, is_kernel = param.get_value(), path[-1] == "kernel"
        if is_kernel or (path[-1] == "table" and has_row_per_token(param)):
            value = backend.prepare_weight(value, is_kernel)
        # Cast a dense layer's bias once, not at every token.
        elif (*path[:-1], "kernel") in weights:
            value = value.astype(backend.activation_dtype)
        param.set_value(jax.device_put(value, device))
    return model


@lru_cache(maxsize=32)
def _all_allowed(device: jax.Device, shape: tuple[int, ...]) -> Any:
    return jax.device_put(np.full(shape, 255, np.uint8), device)


def _most_slots(search: SearchSettings) -> int:
    """Counts the slots that a row needs if its beams share no token."""
    return search.max_tokens * search.beams


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def _bucket(length: int, unit: int) -> int:
    """Rounds a length up to a multiple of `unit`, in coarser steps for longer lengths.

    Each doubling of the length adds at most four padded sizes, so that few shapes are compiled.
    """
    return _round_up(length, max(unit, 1 << max((length - 1).bit_length() - 3, 0)))
