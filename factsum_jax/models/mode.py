"""A `Mode` is passed to every layer. It holds the backend, and one pass's dropout and seeds."""

from dataclasses import dataclass, replace

import jax.numpy as jnp
from numpy.random import SeedSequence

from factsum_jax.kernels.attention import SegmentMask, Segments
from factsum_jax.kernels.backend import Backend
from factsum_jax.kernels.dropout import Seeds, fold


@dataclass(frozen=True)
class Mode:
    backend: Backend = Backend()
    dropout: float = 0.0
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0
    seeds: Seeds | None = None  # A dropout seed for each row. None turns all dropout off.
    static_seed: int | None = None  # For a kernel that needs its dropout seed at compile time.
    most_examples: int | None = None  # The most examples in a packed row, if known.
    rematerialise: bool = False  # Whether a layer runs again for its gradient, to save memory.
    scan_layers: bool = False  # Whether one layer is compiled, and scanned over its whole stack.

    def split(self, count: int) -> list["Mode"]:
        """Returns modes with independent dropout seeds, as `jax.random.split` does with a key."""
        if self.seeds is None:
            return [self] * count
        return [
            replace(self, seeds=fold(self.seeds, index), static_seed=self._static_seed(index))
            for index in range(count)
        ]

    def _static_seed(self, index: int) -> int | None:
        if self.static_seed is None:
            return None
        return int(SeedSequence([self.static_seed, index]).generate_state(1)[0])

    def mask(self, queries: Segments, keys: Segments, causal: bool = False) -> SegmentMask:
        return SegmentMask(queries, keys, causal, self.most_examples)

    def repeat_rows(self, count: int) -> "Mode":
        """Returns the mode for a batch in which each row has become `count` rows."""
        if self.seeds is None:
            return self
        return replace(self, seeds=fold(self.seeds[:, None], jnp.arange(count)).ravel())
