"""Trains a tagger until it stops improving on the dev set."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, count, islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import regex
from flax import nnx
from jax import Array

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import bar
from factsum_jax.distributed.process_pool import chunked
from factsum_jax.kernels.dropout import fold
from factsum_jax.tagger import tags
from factsum_jax.tagger.inputs.passages import LONGEST, packed, passages, segments_of, spread
from factsum_jax.tagger.inputs.spelling import SpellingFeatures
from factsum_jax.tagger.inputs.vectors import Vectors
from factsum_jax.tagger.labelled.text import LabelledText
from factsum_jax.tagger.metrics import evaluate
from factsum_jax.tagger.model import Model, TaggerSpec
from factsum_jax.tagger.network import WordInputs
from factsum_jax.tagger.settings import TaggerConfig
from factsum_jax.training.max_norm import clamp_recurrence_decay, max_norm, named

_BATCH_ROWS = 8
_FEWEST_STEPS = 50  # In an epoch. A small corpus is repeated to fill it.
_EMA_DECAY = 0.999


class _State(NamedTuple):
    params: nnx.State
    optimizer: optax.OptState
    average: nnx.State  # The EMA of the weights, which is saved. It stands in for LR decay.


class _Sequence(NamedTuple):
    words: list[str]
    tags: list[int]


def fit(
    train: Sequence[LabelledText],
    dev: Sequence[LabelledText],
    config: TaggerConfig,
    lang: str,
    vectors: Vectors,
) -> tuple[Model, dict[str, Any]]:
    """Trains a tagger, and returns the best epoch's model with each epoch's dev F1."""
    types = sorted({entity.label for sample in train for entity in sample.entities})
    sequences = [sequence for sample in train for sequence in _sequences(sample, types)]
    words = [word for sequence in sequences for word in sequence.words]
    spec = TaggerSpec(config, lang, types, SpellingFeatures.learn(words), vectors)
    graph, params = nnx.split(spec.network())
    state = _State(params, _optimizer(config).init(params), jax.tree.map(jnp.copy, params))
    step = jax.jit(partial(_step, graph, config), donate_argnums=0)

    batches = enumerate(_batches(sequences, spec))
    steps = max(len(list(packed(sequences, lambda s: len(s.words)))) // _BATCH_ROWS, _FEWEST_STEPS)
    history, best_epoch, best = list[float](), 0, None
    with bar("Training the tagger", unit=" epochs") as progress:
        for epoch in range(1, config.max_epochs + 1):
            for number, batch in islice(batches, steps):
                state, loss = step(state, number, *batch)
            if not np.isfinite(loss):
                raise InputError("The tagger's loss is not finite. Lower --config.learning_rate.")
            model = Model(spec, graph, jax.tree.map(jnp.copy, state.average))
            history.append(evaluate(model, dev)["f1"])
            if best is None or history[-1] > history[best_epoch - 1]:
                best, best_epoch = model, epoch
            progress.set_postfix_str(f"best dev F1 {max(history):.1%}", refresh=False)
            progress.update()
            if epoch - best_epoch >= config.patience:
                break
    assert best is not None
    return best, {"words": len(words), "best_epoch": best_epoch, "dev_f1_by_epoch": history}


def _optimizer(config: TaggerConfig) -> optax.GradientTransformation:
    bounded = named("kernel", lambda layer: layer != ["out"])
    return optax.chain(
        optax.clip_by_global_norm(1.0),
        optax.adam(config.learning_rate, b2=0.99),
        max_norm(config.max_norm, bounded) if config.max_norm else optax.identity(),
        clamp_recurrence_decay(),
    )


def _step(
    graph: nnx.GraphDef,
    config: TaggerConfig,
    state: _State,
    number: Array,
    words: WordInputs,
    targets: Array,
    segments: Array,
) -> tuple[_State, Array]:
    seeds = fold(fold(jnp.uint32(config.seed), number), jnp.arange(LONGEST))

    def loss(params: nnx.State) -> Array:
        network = nnx.merge(graph, params)
        scores = network(network.embed(words, seeds), segments, seeds)
        return tags.loss(scores, targets, segments) / segments.size

    value, grads = jax.value_and_grad(loss)(state.params)
    updates, optimizer = _optimizer(config).update(grads, state.optimizer, state.params)
    params = optax.apply_updates(state.params, updates)
    decay = jnp.minimum(_EMA_DECAY, number / (number + 10))
    average = optax.incremental_update(params, state.average, 1 - decay)
    return _State(params, optimizer, average), value


def _batches(
    sequences: Sequence[_Sequence], spec: TaggerSpec
) -> Iterator[tuple[WordInputs, np.ndarray, np.ndarray]]:
    distinct = list(dict.fromkeys(word for sequence in sequences for word in sequence.words))
    inputs, word_ids = spec.inputs(distinct), dict(zip(distinct, count()))
    random = np.random.default_rng(spec.config.seed)
    endless = (sequences[at] for _ in count() for at in random.permutation(len(sequences)))
    for rows in chunked(packed(endless, lambda sequence: len(sequence.words)), _BATCH_ROWS):
        segments = segments_of([[len(s.words) for s in row] for row in rows], _BATCH_ROWS)
        # The first row is one segment, so that training sees the recurrent states that a long
        # text without sentence ends gives.
        segments[0] = segments[0] > 0
        words, targets = map(chain.from_iterable, zip(*chain.from_iterable(rows), strict=True))
        ids = spread(map(word_ids.__getitem__, words), segments)
        yield WordInputs(*(x[ids] for x in inputs)), spread(targets, segments), segments.T


def _sequences(sample: LabelledText, types: Sequence[str]) -> Iterator[_Sequence]:
    """Cuts a labelled text where tagging would cut it, unless that is inside an entity."""
    words, cuts = list[regex.Match](), []
    for passage in passages(sample.text):
        cuts.append(len(words))
        words += passage.words[passage.core.start : passage.core.stop]
    starts, targets = [word.start() for word in words], [tags.OUTSIDE] * len(words)
    inside = set[int]()
    for entity in sample.entities:
        first, stop = bisect_left(starts, entity.start), bisect_left(starts, entity.end)
        targets[first:stop] = tags.tags_of(types.index(entity.label), stop - first, len(types))
        inside.update(range(first + 1, stop))
    start = 0
    for cut in [cut for cut in cuts[1:] if cut not in inside] + [len(words)]:
        while start < cut:
            end = min(cut, start + LONGEST)
            while end in inside:
                end -= 1
            yield _Sequence([word[0] for word in words[start:end]], targets[start:end])
            start = end
