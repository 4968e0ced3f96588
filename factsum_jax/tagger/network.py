"""Defines the tagger's network, which has three stages.

A feed-forward `gate` chooses what enters the `memory`, a diagonal RNN. A small recurrent `top` then
tags each word from its embedding and the memory's output, which `recall` gates.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jaxtyping import Float, Int, Int8

from factsum_jax.kernels.dropout import Seeds, dropout, fold
from factsum_jax.models.diagonal import Segments, Steps
from factsum_jax.tagger.cells import Bidirectional, Linear
from factsum_jax.tagger.inputs.spelling import SHAPES
from factsum_jax.tagger.settings import TaggerConfig
from factsum_jax.tagger.tags import Scores, tag_count


class WordInputs(NamedTuple):
    vectors: Int8[Array | np.ndarray, "*words dimensions"]
    features: Int[Array | np.ndarray, "*words slots"]


class Sizes(NamedTuple):
    """Holds the word vectors' width, and the numbers of spelling features and types."""

    dimensions: int
    features: int
    types: int


class Network(nnx.Module):
    def __init__(self, config: TaggerConfig, sizes: Sizes, rngs: nnx.Rngs) -> None:
        self.config, width = config, config.embedding
        self.features = nnx.Embed(sizes.features + 1, config.spelling, rngs=rngs)
        self.embedding = Linear(sizes.dimensions + config.spelling, width, rngs=rngs)
        self.gate = Linear(width, config.gate, rngs=rngs) if config.gate else None
        inputs = [config.gate or width, *[2 * config.memory] * (config.layers - 1)]
        self.memory = nnx.List(
            Bidirectional(config.cell, size, config.memory, config.activation, rngs)
            for size in inputs
        )
        self.recall = Linear(width, 2 * config.memory, rngs=rngs) if config.recall else None
        seen = 2 * config.memory + width
        self.top: Bidirectional | nnx.Linear | None = nnx.data(None)
        if config.top and config.recurrent_top:
            self.top = Bidirectional("elman", seen, config.top, "tanh", rngs)
        elif config.top:
            self.top = Linear(seen, 2 * config.top, rngs=rngs)
        self.out = Linear(2 * (config.top or config.memory), tag_count(sizes.types), rngs=rngs)

    def embed(
        self, words: WordInputs, seeds: Seeds | None = None
    ) -> Float[Array, "*words embedding"]:
        """Embeds words. This needs no context, so tagging does it once for each distinct word."""
        config, vectors = self.config, jnp.asarray(words.vectors, jnp.float32)
        features = jnp.asarray(words.features)
        vectors *= jax.lax.rsqrt(jnp.square(vectors).mean(-1, keepdims=True) + 1e-6)
        # Half the names in new text are unseen, so training often drops a whole vector.
        vectors *= (
            dropout(jnp.ones_like(vectors[..., :1]), _seeds_at(seeds, 0), config.word_dropout) > 0
        )
        known = 1.0 * (features > 0)
        letters = dropout(known[..., SHAPES:], _seeds_at(seeds, 1), config.feature_dropout)
        kept = known.at[..., SHAPES:].set(letters)
        spelling = (self.features(features) * kept[..., None]).sum(-2)
        both = jnp.concatenate([vectors, spelling], -1)
        return jax.nn.gelu(self.embedding(dropout(both, _seeds_at(seeds, 2), config.input_dropout)))

    def __call__(self, embedded: Steps, segments: Segments, seeds: Seeds | None = None) -> Scores:
        def dropped(x: Steps, index: int) -> Steps:
            return dropout(x, _seeds_at(seeds, 3 + index), self.config.dropout)

        x = embedded if self.gate is None else jnp.tanh(self.gate(embedded))
        for index, layer in enumerate(self.memory, 2):
            x = layer(dropped(x, index), segments)
        if self.recall is not None:
            x *= jax.nn.sigmoid(self.recall(embedded))
        if self.top is not None:
            x = dropped(jnp.concatenate([x, embedded], -1), 1)
            x = (
                self.top(x, segments)
                if isinstance(self.top, Bidirectional)
                else jnp.tanh(self.top(x))
            )
        return self.out(dropped(x, 0))


def _seeds_at(seeds: Seeds | None, index: int) -> Seeds | None:
    return None if seeds is None else fold(seeds, index)
