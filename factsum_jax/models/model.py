"""`Model` is the interface through which training and decoding use a network.

Training calls it on a batch. Decoding calls `prefill` once for each source, and then `decode_layer`
for each layer and token. `encoder_decoder.py` implements all three.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Float, Int

from factsum_jax.kernels.attention import MASKED, KVCache, SourceCache
from factsum_jax.kernels.dropout import Seeds
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.batch import Chunks, Tokens
from factsum_jax.models.chunk_lines import encode_chunks
from factsum_jax.models.kv_cache import DecodingStep
from factsum_jax.models.layers import Embedding, States
from factsum_jax.models.mode import Mode

Logits = Float[Array, "batch length vocab"]


class Stack(nnx.Module):
    """An encoder or a decoder is a stack of layers, with a step before them and one after.

    Its layers must all have the same class and shapes, since one is traced for them all.
    """

    layers: nnx.List[Any]

    def before_layers(
        self, embedded: States, positions: Int[Array, "batch length"], mode: Mode
    ) -> States:
        """Turns token embeddings into the first layer's input."""
        return embedded

    def after_layers(self, x: States, mode: Mode) -> States:
        return x

    def position_bias(self, distances: Int[Array, "... n"]) -> Float[Array, "... heads n"] | None:
        """Returns self-attention's bias for each distance from a query to a key, if it has one."""
        return None

    def run_layers(
        self, apply: Callable[[Any, States, Mode], States], x: States, modes: Sequence[Mode]
    ) -> States:
        """Computes `x = apply(layer, x, mode)` for each layer. The modes differ only in seeds."""
        graph, mode = nnx.graphdef(self.layers[0]), modes[0]
        backend = mode.backend

        @cache  # Layers that have no static seed are traced only once.
        def step(static_seed: int | None) -> Callable[..., tuple[States, None]]:
            def one_layer(x: States, inputs: tuple[nnx.State, Seeds | None]) -> tuple[States, None]:
                weights, seeds = inputs
                layer = nnx.merge(graph, backend.gather_weights(weights))
                x = apply(layer, x, replace(mode, seeds=seeds, static_seed=static_seed))
                return backend.shard_activations(x), None

            if mode.rematerialise:
                return jax.checkpoint(one_layer, prevent_cse=not mode.scan_layers)
            return backend.rematerialise_selectively(one_layer, mode.scan_layers)

        each = [(nnx.state(layer), m.seeds) for layer, m in zip(self.layers, modes, strict=True)]
        x = backend.shard_activations(x)
        if mode.scan_layers:  # Stack the weights here, so that checkpoints need not change.
            stacked = jax.tree.map(lambda *parts: jnp.stack(parts), *each)
            return jax.lax.scan(step(None), x, stacked)[0]
        for inputs, layer_mode in zip(each, modes, strict=True):
            x, _ = step(layer_mode.static_seed)(x, inputs)
        return x


class Runner:
    """Calls a stage of decoding: a function such as one layer, or the search's choice of tokens.

    This class calls stages directly, inside a program that is jitted whole. `CompilingRunner` jits
    each stage separately. So both engines share one decoding code path.
    """

    def __init__(self, mode: Mode) -> None:
        self.mode = mode

    def __call__(self, stage: Callable, module: Any, *arrays: Any, donate: bool = False) -> Any:
        """Calls `stage(module, *arrays, mode)`. With `donate`, `arrays[0]` may be overwritten."""
        return stage(module, *arrays, self.mode)

    def weightless(self, stage: Callable, *constants: Any, donate: bool = False) -> Callable:
        """`weightless(stage, *constants)(*arrays)` calls `stage(*constants, *arrays)`."""
        return partial(stage, *constants)

    def over_chunks(self, encode: Callable[[Tokens], States], chunks: Chunks) -> States:
        """Encodes long sources chunk by chunk, and joins the hidden states."""
        return encode_chunks(encode, chunks)


class Model(nnx.Module):
    config: Architecture
    embedding: Embedding
    decoder: Stack
    bio_head: Callable[..., Array] | None  # Set by `build.py`.

    def __call__(self, source: Tokens, target: Tokens, mode: Mode) -> tuple[Logits, States]:
        """Returns the next token's logits at each target position, and the source's states."""
        raise NotImplementedError

    def prefill(self, source: Tokens, run: Runner) -> Iterable[SourceCache]:
        """Encodes one source per row, and returns each decoder layer's keys and values for it.

        Do all arithmetic through `run`. Return a generator to hold only one layer's result at a
        time.
        """
        raise NotImplementedError

    @staticmethod
    def decode_layer(
        layer: Any, cache: KVCache, source: SourceCache, x: States, step: DecodingStep, mode: Mode
    ) -> tuple[States, KVCache]:
        """Runs a decoder layer on each beam's newest token, and adds that token to `cache`.

        `x` has a row for each source, and its beams along the length axis.
        """
        raise NotImplementedError

    def embed(self, ids: Int[Array, "batch length"]) -> States:
        return self.embedding(ids)

    def unembed(self, x: States, mode: Mode) -> Logits:
        """Applies the output layer, which by default is tied to the embedding table."""
        return self.embedding.logits(x, mode)

    def logits(self, x: States, mode: Mode) -> Logits:
        """Turns the last decoder layer's output into logits, and masks the vocabulary's padding."""
        real = jnp.arange(self.config.padded_vocab) < self.config.vocab
        return jnp.where(real, self.unembed(self.decoder.after_layers(x, mode), mode), MASKED)
