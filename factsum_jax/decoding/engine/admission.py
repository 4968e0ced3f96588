"""Puts new articles into a batch's free rows: picks the rows, pads the articles, and prefills.

Prefill has a separate, smaller batch, whose rows are called places here. An article's place must be
on the same device as its row in the decoding batch.
"""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby, islice
from typing import Any

import numpy as np

from factsum_jax.decoding.engine.batch import DecodingBatch
from factsum_jax.decoding.engine.engines import Engine
from factsum_jax.distributed.mesh import shard_rows
from factsum_jax.models.batch import Chunks, Tokens
from factsum_jax.models.chunk_lines import lay_out
from factsum_jax.models.sled import Chunking, Ids


class Admission:
    def __init__(self, engine: Engine, rows: int, chunking: Chunking | None) -> None:
        self._engine, self._chunking, self._devices = engine, chunking, engine.mesh.size
        self._per_device = engine.prefill_rows(rows)
        self._thread = ThreadPoolExecutor(1)
        self._ahead: deque[Future[tuple[Tokens, Any]]] = deque()  # Prefills begun early, in order.

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def openings(self, free: Iterable[int], rows: int) -> list[int]:
        """Lists the free rows that one prefill can fill.

        The list is empty if those rows would fill less than half of the prefill batch.
        """
        found = list(self._places(free, rows))
        return found if 2 * len(found) >= self._devices * self._per_device else []

    def look_ahead(self, waiting: Iterable[Ids], rows: int) -> None:
        """Starts prefill in a thread for the next `Engine.rows_ahead` waiting articles."""
        for source in islice(waiting, len(self._ahead), self._engine.rows_ahead(rows)):
            self._ahead.append(self._thread.submit(self._begin, {0: source}))

    def admit(self, batch: DecodingBatch, new: Mapping[int, Ids], longest: int) -> DecodingBatch:
        """Prefills each new article into its row. `longest` is as in `Engine.admit`."""
        rows = len(batch.state.searching)
        places, device_rows = self._places(new, rows), rows // self._devices
        local_rows = np.full(self._devices * self._per_device, device_rows)  # Out of range: unused.
        local_rows[[*places.values()]] = [row % device_rows for row in places]
        by_place = {places[row]: source for row, source in new.items()}
        source, begun = self._ahead.popleft().result() if self._ahead else self._begin(by_place)
        return self._engine.admit(batch, source, begun, local_rows, longest)

    def _places(self, wanted: Iterable[int], rows: int) -> dict[int, int]:
        """Gives each wanted row a place on its device, until that device's places run out."""
        return {
            row: place
            for device, on_device in groupby(wanted, lambda row: row * self._devices // rows)
            for place, row in enumerate(
                islice(on_device, self._per_device), device * self._per_device
            )
        }

    def _begin(self, by_place: Mapping[int, Ids]) -> tuple[Tokens, Any]:
        count = self._devices * self._per_device
        source = self._padded([by_place.get(place, ()) for place in range(count)])
        return source, self._engine.begin_prefill(source)

    def _padded(self, sources: Sequence[Ids]) -> Tokens:
        longest = max(map(len, sources))
        length, chunking = self._engine.padded_length(longest), self._chunking
        ids, segments = np.zeros((2, len(sources), length), np.int32)
        for row, source in enumerate(sources):
            ids[row, : len(source)], segments[row, : len(source)] = source, 1
        positions, chunks = segments * np.arange(length, dtype=np.int32), None
        if chunking and longest > chunking.size:
            rows = [[source] if len(source) else [] for source in sources]
            lines, kept = lay_out(chunking, rows, len(rows), chunking.count(length) * chunking.size)
            chunks = Chunks(lines, kept[:, :length])
        return Tokens._make(shard_rows((ids, segments, positions, chunks), self._engine.mesh))
