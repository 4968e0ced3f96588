"""Holds a tagger in memory, and finds the entities of raw text with it.

It always runs on the CPU, so every process finds the same entities, and JAX claims no GPU memory.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, count, pairwise
from threading import Lock

import jax
import numpy as np
from flax import nnx
from jax import Array
from jaxtyping import Float

from factsum_jax.distributed.process_pool import chunked
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.kernels.compiler import cpu_options
from factsum_jax.kernels.device import host_device
from factsum_jax.tagger.inputs.passages import Passage, packed, passages, segments_of, spread
from factsum_jax.tagger.inputs.spelling import SpellingFeatures
from factsum_jax.tagger.inputs.vectors import Vectors
from factsum_jax.tagger.network import Network, Sizes, WordInputs
from factsum_jax.tagger.settings import TaggerConfig
from factsum_jax.tagger.tags import best_tags, spans_of

_ROWS = (1, 8, 32)  # The batch sizes that are compiled.
_NEW_WORDS = 256  # Uncached words are embedded so many at a time.
_CACHED_WORDS = 200_000  # Distinct words.

_Job = tuple[Passage, list[Entity]]  # The list collects the entities of the passage's text.


@dataclass(frozen=True)
class TaggerSpec:
    """Holds all of a tagger but its weights."""

    config: TaggerConfig
    lang: str
    types: Sequence[str]
    spelling: SpellingFeatures
    vectors: Vectors

    def network(self) -> Network:
        sizes = Sizes(self.vectors.table.shape[1], len(self.spelling.known), len(self.types))
        return Network(self.config, sizes, nnx.Rngs(self.config.seed))

    def inputs(self, words: Sequence[str]) -> WordInputs:
        return WordInputs(self.vectors.table[self.vectors.find(words)], self.spelling(words))


class Model:
    def __init__(self, spec: TaggerSpec, graph: nnx.GraphDef, params: nnx.State) -> None:
        self.spec, self.graph = spec, graph
        self.params = jax.device_put(params, host_device())  # jit runs where its arguments are.
        self._word_ids: dict[str, int] = {}
        self._embedded = np.zeros((_CACHED_WORDS, spec.config.embedding), np.float32)
        self._lock = Lock()

    def stream(self, texts: Iterable[str]) -> Iterator[list[Entity]]:
        """Yields each text's entities, in order. It holds two batches, however long a text is."""
        pending: deque[list[Entity]] = deque()

        def jobs() -> Iterator[_Job]:
            for text in texts:
                pending.append(found := list[Entity]())
                yield from ((passage, found) for passage in passages(text))

        batches = chunked(packed(jobs(), lambda job: len(job[0].words)), _ROWS[-1])
        # The network works on one batch while the next is being cut into words.
        started: Iterator[Callable[[], list[Entity]]] = chain(map(self._start, batches), [list])
        for finish, _ in pairwise(started):
            unfinished = finish()
            while pending[0] is not unfinished:
                yield pending.popleft()
        yield from pending

    def _start(self, rows: list[list[_Job]]) -> Callable[[], list[Entity]]:
        """Starts the network on a batch, and returns a function that finishes it.

        That function waits for the tags, adds the entities, and returns the last text's list.
        """
        jobs = list(chain.from_iterable(rows))
        lengths = [[len(passage.words) for passage, _ in row] for row in rows]
        segments = segments_of(lengths, next(size for size in _ROWS if size >= len(rows)))
        embedded = self._embed([word[0] for passage, _ in jobs for word in passage.words], segments)
        tags = _jit(_tag_rows)(self.graph, self.params, embedded, segments.T)

        def finish() -> list[Entity]:
            types, numbers = self.spec.types, segments[segments > 0] - 1
            starts = np.searchsorted(numbers, np.arange(len(jobs))).tolist()
            for kind, first, last in spans_of(np.asarray(tags).T[segments > 0], len(types)):
                ((words, core), found), at = jobs[numbers[first]], starts[numbers[first]]
                start, end = words[first - at].start(), words[last - at].end()
                if first - at in core and not (found and start < found[-1].end):
                    found.append(Entity(words[0].string[start:end], types[kind], start, end))
            return jobs[-1][1]

        return finish

    def _embed(self, words: list[str], segments: np.ndarray) -> Float[np.ndarray, "length rows e"]:
        with self._lock:
            word_ids = self._word_ids
            if len(word_ids) + len(words) + _NEW_WORDS > _CACHED_WORDS:
                word_ids.clear()
            new = [word for word in dict.fromkeys(words) if word not in word_ids]
            for chunk in chunked(new, _NEW_WORDS):
                inputs = self.spec.inputs(chunk)
                padded = jax.tree.map(lambda x: np.resize(x, (_NEW_WORDS, x.shape[1])), inputs)
                embedded = _jit(_embed)(self.graph, self.params, padded)
                self._embedded[len(word_ids) :][:_NEW_WORDS] = embedded
                word_ids.update(zip(chunk, count(len(word_ids))))
            return self._embedded[spread(map(word_ids.__getitem__, words), segments)]


@cache
def _jit(function: Callable) -> Callable:
    """Compiles a function for the CPU. Its first argument, a `GraphDef`, is static."""
    return jax.jit(function, static_argnums=0, compiler_options=cpu_options())


def _tag_rows(graph: nnx.GraphDef, params: nnx.State, embedded: Array, segments: Array) -> Array:
    return best_tags(nnx.merge(graph, params)(embedded, segments), segments)


def _embed(graph: nnx.GraphDef, params: nnx.State, words: WordInputs) -> Array:
    return nnx.merge(graph, params).embed(words)
