"""The KV cache and continuous batching change how soon a summary comes, and never what it is."""

import weakref
from dataclasses import replace

import jax
import numpy as np
import pytest
from flax import nnx

import factsum_jax
from benchmarks.generation.decoding_calls import counts
from factsum_jax.decoding import pipeline
from factsum_jax.decoding.engine.batch import SelfCaches, next_logits
from factsum_jax.decoding.engine.engines import LayerEngine, LoopEngine, engines_for, prepared_model
from factsum_jax.decoding.engine.scheduler import decode
from factsum_jax.decoding.engine.worker import Task
from factsum_jax.decoding.loading import open_model
from factsum_jax.decoding.search.state import Beams
from factsum_jax.kernels import device
from factsum_jax.kernels.backend import Backend
from factsum_jax.kernels.cpu.backends import CpuDecodingBackend, Int8Backend
from factsum_jax.models.build import abstract_model
from factsum_jax.models.mode import Mode
from factsum_jax.records.batches import collate
from factsum_jax.records.packing import Shape
from factsum_jax.training.monitoring import summaries
from tests.helpers import random_examples


def engine_of(model, device=0, backend=Backend(), longest_source=None):  # noqa: B008
    """With `longest_source`, it is the engine for accelerators."""
    device = jax.devices()[device]
    prepared = prepared_model(model.architecture, model.read_params(), backend, device)
    kind = LoopEngine if longest_source else LayerEngine
    return kind(prepared, backend, device, longest_source or 1024)


def with_article(engine, search, source):
    rows = engine.empty(search, 1)
    return engine.admit(rows, source, np.array([0]), source.ids.shape[1])


def logits_after(engine, rows, tokens, parents):
    """Steps as if the search had given each beam this token and this parent."""
    live = Beams(np.array([tokens])[..., None], rows.state.live.scores)
    state = rows.state._replace(live=live, parents=np.array([parents]))
    caches, logits = next_logits(engine.model, engine.run, rows._replace(state=state))
    return rows._replace(self_caches=caches), logits


@pytest.fixture
def as_on_an_accelerator(monkeypatch):
    return lambda: monkeypatch.setattr(device, "CPU_TUNING", device.ACCELERATOR_TUNING)


@pytest.fixture(scope="module")
def t5(small_t5):
    model = open_model(str(small_t5))
    return model, engine_of(model)


@pytest.mark.parametrize("backend", [Backend(), *(CpuDecodingBackend(streams=s) for s in (0, 1))])
@pytest.mark.parametrize("fixture", ["small_model", "small_t5"])
def test_cached_steps_equal_a_full_pass_while_beams_are_reordered(request, fixture, backend):
    model = open_model(str(request.getfixturevalue(fixture)))
    engine, example = engine_of(model, backend=backend), random_examples([(140, 2)], 600)[0]
    source = collate([[example]], Shape(1, 160, 8), 2).source
    rows = with_article(engine, replace(model.defaults, beams=3), source)
    rows = rows._replace(self_caches=rows.self_caches.with_slots(24))  # Too few, unless reused.
    random, paths, tokens, parents = np.random.RandomState(0), [[]] * 3, [2] * 3, [0] * 3
    for _ in range(12):
        paths = [[*paths[parent], token] for parent, token in zip(parents, tokens, strict=True)]
        rows, logits = logits_after(engine, rows, tokens, parents)
        tokens, parents = random.randint(4, 600, 3), random.randint(0, 3, 3)
    batch = collate([[example._replace(labels=[*p[1:], 0])] for p in paths], Shape(3, 140, 12), 2)
    whole = nnx.merge(abstract_model(model.architecture)[0], model.read_params())
    expected = nnx.jit(lambda m: m(batch.source, batch.target, Mode())[0][:, -1])(whole)
    np.testing.assert_allclose(logits[0], expected, atol=1e-5)


def candidates(engine, search, sources, batch_size):
    engines = engine if isinstance(engine, list) else [engine]
    return [task.candidates for task in decode(engines, search, map(Task, sources), batch_size)]


@pytest.mark.parametrize(
    ("devices", "batch_size", "longest_source"),
    [
        (1, 4, None),
        (1, 4, 150),
        pytest.param(2, 8, None, marks=pytest.mark.slow),
        pytest.param(2, 8, 150, marks=pytest.mark.slow),
    ],
)
def test_an_articles_output_depends_on_neither_its_batch_nor_the_engine(
    t5, as_on_an_accelerator, monkeypatch, devices, batch_size, longest_source
):
    model, engine = t5
    monkeypatch.setattr(LayerEngine, "SOURCE_UNIT", 128)  # The caches grow, and shrink again.
    sizes = [9, 140, 30, 5, 60, 150, 20, 44, 12, 7, 50]
    sources = [[], *(e.source for e in random_examples([(n, 2) for n in sizes], 600)), []]
    # A common word stands in for the end, so that rows finish at different times.
    search = replace(model.defaults, beams=2, max_length=14, early_stopping=True)
    written = [
        token for row in candidates(engine, search, sources, 1) for token in (row or [[]])[0]
    ]
    search = replace(search, eos=max(set(written) - {0}, key=written.count))
    alone = candidates(engine, search, sources, 1)
    assert len({len(row[0]) for row in alone[1:-1]}) > 2
    if longest_source:
        as_on_an_accelerator()
        monkeypatch.setattr(LoopEngine, "USUAL_SOURCE", 128 * devices)  # One device's caches grow.
    each = [engine_of(model, at, longest_source=longest_source) for at in range(devices)]
    assert candidates(each, search, sources, batch_size) == alone


@pytest.mark.slow
def test_the_cache_grows_when_beams_need_more_than_it_has(t5, monkeypatch, as_on_an_accelerator):
    model, engine = t5
    search = replace(model.defaults, beams=2, min_length=200, max_length=200, no_repeat_ngram=2)
    monkeypatch.setattr(LayerEngine, "USUAL_LENGTH", 1)
    sources, sizes, fit = [[5, 9, 300, 1]], [], SelfCaches.with_slots
    monkeypatch.setattr(SelfCaches, "with_slots", lambda old, n: sizes.append(n) or fit(old, n))
    grown = candidates(engine, search, sources, 1)
    assert sizes
    monkeypatch.setattr(LayerEngine, "SLOT_UNIT", 512)
    assert candidates(engine, search, sources, 1) == grown
    as_on_an_accelerator()
    monkeypatch.setattr(LoopEngine, "USUAL_LENGTH", 1)  # That leaves 64 slots for 200 tokens.
    assert candidates(engine_of(model, longest_source=8), search, sources, 1) == grown


@pytest.mark.slow
def test_validation_frees_its_copy_of_the_weights(prepared, small_config, tmp_path, monkeypatch):
    copies, alive, real_score = [], [], summaries.score

    def noting(*arguments):
        made = engines_for(*arguments)
        copies.append(weakref.ref(made[0].model.encoder.layers[0].mlp.up.kernel.get_value()))
        return made

    def score(*arguments, **named):
        alive.extend(copy() is not None for copy in copies)
        return real_score(*arguments, **named)

    monkeypatch.setattr(pipeline, "engines_for", noting)
    monkeypatch.setattr(summaries, "score", score)
    changes = {"steps": 1, "evaluation.best": "rouge1"}
    factsum_jax.train(small_config, overrides=changes, data=prepared, workdir=tmp_path)
    assert alive == [False]


def test_a_constraint_sees_every_token_in_either_engine(t5, as_on_an_accelerator):
    model, engine = t5
    search = replace(model.defaults, beams=2, min_length=14, max_length=14)

    def counting_up(tokens):
        return np.arange(599) == 100 + len(tokens)

    def written(engine):
        tasks = [Task([5, 9, 1]), Task([7, 1], constraint=counting_up), Task([300, 8, 1])]
        return [task.candidates[0] for task in decode([engine], search, tasks, 2)]

    expected = written(engine)
    assert expected[1][1:13] == [*range(101, 113)]
    as_on_an_accelerator()
    assert written(engine_of(model, longest_source=8)) == expected


@pytest.mark.slow
def test_an_accelerator_gets_few_programs_and_is_seldom_waited_for(t5, as_on_an_accelerator):
    as_on_an_accelerator()
    model, lengths = t5[0], np.random.RandomState(0).randint(5, 500, 300)
    sources = [e.source for e in random_examples([(n, 2) for n in lengths], 600)]
    search = replace(model.defaults, beams=2, max_length=23)
    seen = counts(engine_of(model, longest_source=512), search, sources)
    assert seen["articles"] == 300
    assert 6 <= seen["programs"] <= 9  # One starts the batch, and each of four lengths has two.
    assert seen["reads_per_token"] <= 1 / 8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "bound"),
    [
        (CpuDecodingBackend(jax.numpy.bfloat16), 0.05),
        (Backend(jax.numpy.bfloat16), 0.05),
        (Int8Backend(), 0.2),  # Rounding to int8 errs by 0.7% of an operand, and to bf16 by 0.17%.
    ],
)
def test_logits_in_fewer_bits_are_near_those_of_f32(t5, backend, bound):
    model, exact = t5
    source = collate([random_examples([(20, 2)], 600)], Shape(1, 32, 8), 0).source

    def logits(engine):
        rows = with_article(engine, model.defaults, source)
        return logits_after(engine, rows, [0], [0])[1][..., :600]

    error = np.abs(logits(engine_of(model, backend=backend)) - logits(exact))
    assert 0 < error.max() < bound


@pytest.mark.parametrize(("gib", "rows"), [(None, 32), (12, 32), (24, 64), (60, 128), (140, 128)])
def test_a_gpus_batch_grows_while_its_caches_fit_a_quarter_of_the_memory(monkeypatch, gib, rows):
    monkeypatch.setattr(device, "device_memory", lambda: gib and gib * 2**30)
    with device.standing_in(device.Devices("gpu")):
        assert device.decoding_rows(4, 1024, 70 * 10**6) == rows
        assert device.decoding_rows(4, 1024) == 32
