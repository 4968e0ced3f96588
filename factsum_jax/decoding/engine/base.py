"""An engine runs a model for decoding: the encoder once an article, and the decoder once a token.

`layer_engine.py` and `loop_engine.py` have the two kinds, which write the same tokens.
"""

from collections.abc import Callable

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Int

from factsum_jax.decoding.engine.batch import DecodingBatch
from factsum_jax.decoding.engine.programs import compiled
from factsum_jax.decoding.engine.stages import CacheShape, PackedSteering, idle_batch
from factsum_jax.decoding.search.beam_search import SearchState
from factsum_jax.decoding.search.settings import SearchSettings
from factsum_jax.kernels.backend import Backend
from factsum_jax.models.batch import Tokens
from factsum_jax.models.encoder_decoder import EncoderDecoder
from factsum_jax.models.layers import States
from factsum_jax.models.mode import Mode

OWN_TOKENS = 16  # The KV cache starts with room for so many that a beam shares with no other.
HostWork = Callable[[], bool]  # This does a small piece of work, and says whether it found any.


class Engine:
    def __init__(self, model: EncoderDecoder, backend: Backend, mesh: Mesh) -> None:
        self.model, self.mode, self.mesh = model, Mode(backend, most_examples=1), mesh
        self.vocab = model.config.padded_vocab

    def empty(self, search: SearchSettings, rows: int) -> DecodingBatch:
        """Makes a batch of idle rows."""
        raise NotImplementedError

    def row_bytes(self, search: SearchSettings) -> int | None:
        """Bounds the memory that each row of a batch adds, if a larger batch would be quicker."""
        return None

    def padded_length(self, source: int) -> int:
        """Returns the length that the encoder's batch is padded to. Each new one is compiled."""
        raise NotImplementedError

    def encode(self, source: Tokens) -> States:
        """Runs the encoder ahead of `admit`, in any thread."""
        raise NotImplementedError

    def admit(
        self,
        batch: DecodingBatch,
        source: Tokens,
        rows: Int[np.ndarray, "new"],
        encoded: States | None = None,
    ) -> None:
        """Encodes articles, unless that is done, and writes them into the cross-attention caches.

        `rows` gives each article's row among those of its own device. A number past the end marks
        an entry that only pads the encoder's batch.
        """
        raise NotImplementedError

    def fit(self, batch: DecodingBatch, longest_source: int) -> None:
        """Readies the batch for articles of up to so many tokens."""
        raise NotImplementedError

    def step(
        self,
        search: SearchSettings,
        batch: DecodingBatch,
        fresh: Bool[np.ndarray, "batch"],
        steering: PackedSteering,
        one_token: bool,
        meanwhile: HostWork,
    ) -> SearchState:
        """Writes one token or more on every beam, and returns the search's state on the host.

        The `fresh` rows start their search first. The host waits for the device here alone. If
        that leaves its cores idle, it calls `meanwhile`, which tokenises the next articles.
        """
        raise NotImplementedError

    def _idle(self, search: SearchSettings, rows: int, slots: int, source: int) -> DecodingBatch:
        stack, backend = self.model.config.stacks[1], self.mode.backend
        shape = CacheShape(stack.layers, stack.heads, stack.inner // stack.heads, backend)
        return compiled(self.mesh, idle_batch, search, shape, slots, source)(np.zeros(rows, bool))


def most_slots(search: SearchSettings) -> int:
    """Counts the slots that a row needs if its beams share nothing."""
    return search.max_tokens * search.beams


def round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit
