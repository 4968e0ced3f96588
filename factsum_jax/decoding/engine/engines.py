"""An engine holds a model on this host's devices, and runs the steps of `batch.py` on them.

There are two kinds, which write the same tokens. They differ in how much they compile into one
program, and in how coarsely they pad, since each new shape is compiled anew.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax import Array
from jax.sharding import Mesh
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
from factsum_jax.distributed.mesh import data_mesh, replicated, shard_rows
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

UNSHARED_TOKENS = 16  # A new KV cache has room for each beam to differ from the others in so many.
TOKENS_A_CALL = 10  # A `LoopEngine` writes so many. A row that ends is idle for the rest of them.
HostWork = Callable[[], bool]  # This does a small piece of work, and says whether it found any.


class Engine(ABC):
    def __init__(self, model: Model, backend: Backend, mesh: Mesh) -> None:
        self.model, self.backend, self.mesh = model, backend, mesh
        self.run = CompilingRunner(Mode(backend, most_examples=1), mesh)
        self.vocab = model.config.padded_vocab

    def empty(self, search: SearchSettings, size: int) -> DecodingBatch:
        """Makes a batch of at least `size` idle rows, with equally many on each device."""
        slots, source_room = self._first_sizes(search)
        shapes = self.model.config.cache_shape, self.backend, min(slots, _most_slots(search))
        make = self.run.weightless(idle_batch, search, *shapes, source_room)
        return make(np.zeros(_round_up(size, self.mesh.size), bool))

    def step(
        self,
        search: SearchSettings,
        batch: DecodingBatch,
        fresh: Bool[np.ndarray, "batch"],
        steering: PackedSteering,
        meanwhile: HostWork,
    ) -> tuple[DecodingBatch, SearchState]:
        """Writes a token or more on every beam. Returns the batch, and its state on the host.

        The `fresh` rows begin their search first. `steering.allowed` is None if no row is
        constrained. If the host would be idle until the device is done, it does `meanwhile`.
        """
        is_constrained = steering.allowed is not None
        if is_constrained:
            allowed = shard_rows(steering.allowed, self.mesh)
        else:
            allowed = _all_allowed(self.mesh, (len(fresh), search.beams, self.vocab // 8))
        steering = steering._replace(allowed=allowed)
        batch = self._write(search, batch, fresh, steering, is_constrained, meanwhile)
        state, slots = jax.device_get((batch.state, batch.beams.slots))
        count = self._slots_needed(search, int(slots.used().max()), slots.per_row)
        if count > slots.per_row:
            batch = batch._replace(beams=batch.beams.with_slots(count))
        return batch, state

    @abstractmethod
    def padded_length(self, source: int) -> int:
        """Returns the length that a source of so many tokens is padded to, for prefill."""

    @abstractmethod
    def prefill_rows(self, rows: int) -> int:
        """Returns how many articles each device prefills at once, for a batch of `rows`."""

    @abstractmethod
    def rows_ahead(self, rows: int) -> int:
        """Returns how many waiting articles are worth prefilling while the batch decodes."""

    @abstractmethod
    def fewer_rows(self, search: SearchSettings, rows: int) -> int:
        """Returns the size that a batch is worth shrinking to, as a job runs out of articles."""

    @abstractmethod
    def row_bytes(self, search: SearchSettings) -> int | None:
        """Bounds the memory that each row adds, or is None if a larger batch would not help."""

    @abstractmethod
    def begin_prefill(self, source: Tokens) -> Any:
        """Does the part of prefill that needs no batch, in any thread. `admit` takes the result."""

    @abstractmethod
    def admit(
        self, batch: DecodingBatch, source: Tokens, begun: Any, rows: np.ndarray, longest: int
    ) -> DecodingBatch:
        """Finishes the prefill of some articles, and writes their KV caches into the batch.

        `rows` gives each article's row among those of its device, and is out of range where
        `source` is only padding. `longest` is the length of the batch's longest article.
        """

    @abstractmethod
    def _first_sizes(self, search: SearchSettings) -> tuple[int, int]:
        """Returns the slots and the source tokens that a new batch's KV caches have room for."""

    @abstractmethod
    def _slots_needed(self, search: SearchSettings, used: int, slots: int) -> int:
        """Returns how many slots the next step needs, if its fullest row has `used` of `slots`."""

    @abstractmethod
    def _write(
        self,
        search: SearchSettings,
        batch: DecodingBatch,
        fresh: np.ndarray,
        steering: PackedSteering,
        one_token: bool,
        meanwhile: HostWork,
    ) -> DecodingBatch:
        """Does the devices' part of `step`."""


class LayerEngine(Engine):
    """Compiles each stage by itself, and calls the layers from a Python loop. It suits a CPU.

    A stack's layers share one program, so a new shape compiles in about a second, and padding can
    stay tight.
    """

    PREFILL_UNIT, SOURCE_UNIT, SLOT_UNIT = 128, 256, 64  # Lengths are padded to multiples of these.
    USUAL_LENGTH = 160  # A new KV cache has room for a summary of so many tokens.
    FEWEST_BEAMS = 8  # With fewer in the batch, a step is bound by reading the weights.

    def padded_length(self, source: int) -> int:
        return _bucket(source, self.PREFILL_UNIT)

    def prefill_rows(self, rows: int) -> int:
        return 1  # One article keeps a CPU busy, and needs no padding to another's length.

    def rows_ahead(self, rows: int) -> int:
        return rows if self.mesh.size == 1 else 0  # A step's small operations leave cores idle.

    def fewer_rows(self, search: SearchSettings, rows: int) -> int:
        pays = self.mesh.size == 1 and rows // 2 * search.beams >= self.FEWEST_BEAMS
        return rows // 2 if pays else rows

    def row_bytes(self, search: SearchSettings) -> int | None:
        return None

    def begin_prefill(self, source: Tokens) -> Any:
        return self.model.prefill(source, self.run)

    def admit(
        self, batch: DecodingBatch, source: Tokens, begun: Any, rows: np.ndarray, longest: int
    ) -> DecodingBatch:
        sources = batch.sources.with_room(_bucket(longest, self.SOURCE_UNIT))
        lengths = np.asarray(source.segments).sum(1)
        return batch._replace(sources=write_sources(self.run, sources, begun, lengths, rows))

    def _first_sizes(self, search: SearchSettings) -> tuple[int, int]:
        slots = min(search.max_tokens, self.USUAL_LENGTH) + UNSHARED_TOKENS * search.beams
        return _round_up(slots, self.SLOT_UNIT), 1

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
        meanwhile: HostWork,
    ) -> DecodingBatch:
        batch = batch._replace(state=self.run.weightless(restart, search)(batch.state, fresh))
        return write_token(self.model, self.run, search, batch, steering)


class LoopEngine(Engine):
    """Compiles the whole model into two programs, and writes many tokens in one call.

    That suits an accelerator, which would finish a layer before Python could ask for the next, and
    which loses less time to padding than to compiling.
    """

    UNIT, BUCKETS = 64, 4  # Usual sources are padded to one of 4 lengths, and so are longer ones.
    USUAL_SOURCE = 1024  # The KV cache gets room for a longer source only when one comes.
    USUAL_LENGTH = 256  # A new KV cache has room for a summary of so many tokens.

    def __init__(self, model: Model, backend: Backend, mesh: Mesh, longest_source: int) -> None:
        super().__init__(model, backend, mesh)
        self._longest_source = longest_source

    def padded_length(self, source: int) -> int:
        most = self._longest_source
        most = min(most, self.USUAL_SOURCE) if source <= self.USUAL_SOURCE else most
        unit = _round_up(most, self.BUCKETS * self.UNIT) // self.BUCKETS
        return min(_round_up(source, unit), _round_up(most, self.UNIT))

    def prefill_rows(self, rows: int) -> int:
        return math.ceil(rows / self.mesh.size / 4)

    def rows_ahead(self, rows: int) -> int:
        return 0  # The device is never idle.

    def fewer_rows(self, search: SearchSettings, rows: int) -> int:
        return rows  # Compiling for a smaller batch would take longer than it saves.

    def row_bytes(self, search: SearchSettings) -> int | None:
        if self.backend.reads_padding:  # Prefill's attention scores may then take the most memory.
            return None
        numbers, dtype = 2 * math.prod(self.model.config.cache_shape), np.dtype(self.backend.dtype)
        scores = 3 * 4 * search.beams * self.vocab  # The rules and the softmax make f32 copies.
        return numbers * dtype.itemsize * (self._longest_source + _most_slots(search)) + scores

    def begin_prefill(self, source: Tokens) -> Any:
        return None  # One program does it all in `admit`, and so writes the KV cache in place.

    def admit(
        self, batch: DecodingBatch, source: Tokens, begun: Any, rows: np.ndarray, longest: int
    ) -> DecodingBatch:
        sources, needed = batch.sources, self.padded_length(longest)
        if needed > sources.room:
            sources = sources.with_room(self.padded_length(self._longest_source))
        in_use = StaticInt(needed) if self.backend.reads_padding else None
        sources = self.run(prefill, self.model, sources, source, rows, donate=True)
        return batch._replace(sources=sources, source_in_use=in_use)

    def _first_sizes(self, search: SearchSettings) -> tuple[int, int]:
        unshared = (UNSHARED_TOKENS + TOKENS_A_CALL) * search.beams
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
        meanwhile: HostWork,
    ) -> DecodingBatch:
        count = 1 if one_token else TOKENS_A_CALL
        program = self.run.program(write_tokens, self.model, search, count, donate=True)
        running = program(batch, fresh, steering)
        while not running.state.searching.is_ready() and meanwhile():
            pass
        return running


def prefill(
    model: Model, old: SourceCaches, source: Tokens, rows: Array, mode: Mode
) -> SourceCaches:
    """Prefills articles, and writes their KV caches into `rows`. This is one program."""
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
    """Takes `count` decoding steps. This is a `LoopEngine`'s other program.

    The count is fixed, because a GPU would have to ask the host whether to go on with an open loop.
    """
    in_use = batch.source_in_use or batch.sources.room
    sources = batch.sources._replace(layers=[resized(c, in_use) for c in batch.sources.layers])

    def one_token(_: Array, carried: Any) -> tuple:
        old = DecodingBatch(carried[0], carried[1], sources)
        new = write_token(model, Runner(mode), search, old, steering)
        return new.state, new.beams

    first = restart(search, batch.state, fresh), batch.beams
    state, beams = jax.lax.fori_loop(0, count, one_token, first)
    return batch._replace(state=state, beams=beams)


def engine_for(
    architecture: Architecture, params: nnx.State, backend: Backend, longest_source: int
) -> Engine:
    """Puts a model on this host's devices, in the kind of engine that suits them."""
    mesh, in_a_loop = data_mesh(), Devices.here().tuning.decodes_in_a_loop
    model = prepared_model(architecture, params, backend, mesh, joined=in_a_loop)
    if in_a_loop:
        return LoopEngine(model, backend, mesh, longest_source)
    return LayerEngine(model, backend, mesh)


def prepared_model(
    architecture: Architecture,
    params: nnx.State,
    backend: Backend,
    mesh: Mesh,
    joined: bool = False,
) -> Model:
    """Converts weights to the backend's form for decoding, in place, so that none is held twice.

    With `joined`, a decoder layer projects a token's query, key and value in one matmul.
    """
    model = nnx.merge(abstract_model(architecture)[0], params)
    for layer in model.decoder.layers if joined else ():
        if type(getattr(layer, "attention", None)) is Attention:  # A family may have another kind.
            layer.attention.join_projections()
    weights = dict(nnx.to_flat_state(nnx.state(model)))
    for path, param in weights.items():
        value, is_kernel = param.get_value(), path[-1] == "kernel"
        if is_kernel or (path[-1] == "table" and has_row_per_token(param)):
            value = backend.prepare_weight(value, is_kernel)
        elif (*path[:-1], "kernel") in weights:  # A dense layer's bias would be cast at each token.
            value = value.astype(backend.activation_dtype)
        param.set_value(jax.device_put(value, replicated(mesh)))
    return model


@lru_cache(maxsize=4)
def _all_allowed(mesh: Mesh, shape: tuple[int, ...]) -> Any:
    return shard_rows(np.full(shape, 255, np.uint8), mesh)


def _most_slots(search: SearchSettings) -> int:
    """Counts the slots that a row needs if its beams share no token."""
    return search.max_tokens * search.beams


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def _bucket(length: int, unit: int) -> int:
    """Rounds up to a multiple of `unit`, with at most four results between two powers of two."""
    return _round_up(length, max(unit, 1 << max((length - 1).bit_length() - 3, 0)))
