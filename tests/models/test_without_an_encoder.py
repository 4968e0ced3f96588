"""A model with no encoder, defined in this one file, trains and decodes as any other does."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import pytest
from flax import nnx

import factsum_jax
from factsum_jax.decoding.engine.scheduler import decode
from factsum_jax.decoding.engine.worker import Task
from factsum_jax.decoding.pipeline import Pipeline
from factsum_jax.kernels import device
from factsum_jax.models.architecture import Architecture, StackSizes
from factsum_jax.models.attention import Attention, SelfContext
from factsum_jax.models.build import abstract_model
from factsum_jax.models.families.bart import BartConfig
from factsum_jax.models.kv_cache import CachedSelfContext, length_of, map_cache, resized
from factsum_jax.models.layers import Embedding, FeedForward, RmsNorm
from factsum_jax.models.mode import Mode
from factsum_jax.models.model import Model, Stack
from factsum_jax.records.batches import collate
from factsum_jax.records.packing import Shape
from factsum_jax.settings import registry
from tests.helpers import random_examples, write_rows


@dataclass(frozen=True)
class ToyConfig(Architecture):
    title, special_tokens = "toy", BartConfig.special_tokens
    activation, max_positions = "relu", 128

    @property
    def stacks(self):
        return (StackSizes(self.decoder_layers, 2, self.width, 64),) * 2  # One stack does both.

    def build(self, rngs):
        return Toy(self, rngs)

    @classmethod
    def random_models(cls):
        return {"toy": cls(600, 32, encoder_layers=0, decoder_layers=2, decoder_start=2)}


class ToyLayer(nnx.Module):
    def __init__(self, width, rngs):
        self.attention, self.norm = Attention(width, 2, width // 2, rngs), RmsNorm(width, 1e-6)
        self.mlp = FeedForward(width, 64, "relu", rngs)

    def __call__(self, x, context, mode):
        attended, kv = self.attention.attend(self.norm(x, mode), context, mode)
        return x + attended + self.mlp(self.norm(x + attended, mode), mode), kv


class ToyStack(Stack):
    def __init__(self, config, rngs):
        self.positions = Embedding(config.max_positions, config.width, ("positions", "embed"), rngs)
        self.layers = nnx.List([ToyLayer(config.width, rngs) for _ in range(config.decoder_layers)])

    def before_layers(self, embedded, positions, mode):
        return embedded + self.positions(positions)


@dataclass(frozen=True, kw_only=True)
class BothCaches(CachedSelfContext):
    """One softmax spans the beams' tokens and the source."""

    source: object

    def project(self, layer, x, mode):
        queries, cache = super().project(layer, x, mode)
        return queries, map_cache(
            lambda axis, *both: jnp.concatenate(both, axis), cache, self.source
        )


class Toy(Model):
    def __init__(self, config, rngs):
        self.config, self.decoder = config, ToyStack(config, rngs)
        self.embedding = Embedding(config.padded_vocab, config.width, ("vocab", "embed"), rngs)

    def __call__(self, source, target, mode):
        both = jax.tree.map(lambda *sides: jnp.concatenate(sides, 1), source, target)
        x = self.embedded(both, mode)
        for layer in self.decoder.layers:
            x, _ = layer(x, causal(both.segments, mode), mode)
        states, written = jnp.split(x, [source.ids.shape[1]], 1)
        return self.logits(written, mode), states

    def embedded(self, tokens, mode):
        return self.decoder.before_layers(self.embed(tokens.ids), tokens.positions, mode)

    def prefill(self, source, run):
        x = run(Toy.embedded, self, source)
        for layer in self.decoder.layers:
            x, cache = run(prefill_layer, layer, x, source.segments)
            yield cache

    @staticmethod
    def decode_layer(layer, cache, source, x, step, mode):
        mask = jnp.concatenate([step.slots.paths, step.source_mask(source).visible()], -1)
        context = BothCaches(mask, cache=cache, newest_slot=step.slots.newest_slot, source=source)
        x, both = layer(x, context, mode)
        return x, resized(both, length_of(cache))


def causal(segments, mode):
    return SelfContext(mode.mask(segments, segments, causal=True))


def prefill_layer(layer, x, segments, mode):
    x, kv = layer(x, causal(segments, mode), mode)
    return x, mode.backend.prepare_source_cache(kv)


PAIRS = {
    "The ferry left Oslo at dawn.": "The ferry left.",
    "A storm shut the port of Leith.": "A storm came.",
    "Farmers met in the old hall.": "Farmers met.",
}


@pytest.fixture(scope="module")
def toy_run(tmp_path_factory, small_model):
    folder = tmp_path_factory.mktemp("toy")
    rows = [{"document": document, "summary": summary} for document, summary in PAIRS.items()]
    path = write_rows(folder / "pairs.jsonl", rows)
    config = {
        "model": "toy",
        "steps": 150,
        "alpha": 0.15,
        "precision": "float32",
        "optimizer": {"learning_rate": 1e-2},
        "data": {"drop_overlap": False},
        "batch": {"tokens": 128, "source_row": 128},
        "decoding": {"beams": 2, "max_length": 16},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ToyConfig, "example", str(small_model), raising=False)  # For its tokenizer.
        patch.setitem(registry.FAMILIES._entries, "toy", "ToyConfig")
        patch.setattr(factsum_jax, "ToyConfig", ToyConfig, raising=False)
        yield (
            folder / "run",
            factsum_jax.run(path, validation=path, test=path, out=folder / "run", config=config),
        )


def test_it_learns_its_pairs_and_writes_them(toy_run):
    run, result = toy_run
    assert result["train"]["bio_loss"] > 0  # The head read the source's states.
    assert factsum_jax.Summarizer(run)(list(PAIRS)) == list(PAIRS.values())


@pytest.mark.parametrize("tuning", [device.CPU_TUNING, device.ACCELERATOR_TUNING])
def test_either_engine_writes_what_the_training_pass_predicts(toy_run, monkeypatch, tuning):
    monkeypatch.setattr(device, "CPU_TUNING", tuning)
    pipeline = Pipeline(toy_run[0], beams=1, min_length=16, no_repeat_ngram=0, precision="float32")
    opened, examples = pipeline.model, random_examples([(9, 2), (70, 2), (30, 2)], 600)
    model = nnx.merge(abstract_model(opened.architecture)[0], opened.read_params())
    tasks = decode(pipeline.engines, pipeline.search, [Task(e.source) for e in examples], 2)
    written = [task.candidates[0][1:] for task in tasks]
    rows = [[e._replace(labels=tokens)] for e, tokens in zip(examples, written, strict=True)]
    batch = collate(rows, Shape(3, 72, 16), 2)
    logits, _ = nnx.jit(partial(Toy.__call__, mode=Mode()))(model, batch.source, batch.target)
    # The first and the last token are forced, and neither may be written in between.
    predicted = logits.at[..., jnp.array([0, 2])].set(-jnp.inf).argmax(-1)
    assert [tokens[1:-1] for tokens in written] == predicted[:, 1:14].tolist()
