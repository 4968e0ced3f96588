"""Long documents are read in chunks, in training and in generation."""

import json

import jax
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st

import factsum_jax
from factsum_jax.decoding.engine.engines import LoopEngine, prepared_model
from factsum_jax.decoding.engine.scheduler import decode
from factsum_jax.decoding.engine.worker import Task
from factsum_jax.decoding.pipeline import Pipeline
from factsum_jax.kernels.backend import Backend
from factsum_jax.models.build import abstract_model
from factsum_jax.models.chunk_lines import lay_out, room_for
from factsum_jax.models.mode import Mode
from factsum_jax.models.sled import Chunking
from factsum_jax.pretrained.model import find_model
from factsum_jax.pretrained.weights import initial_params
from factsum_jax.records.batches import collate
from factsum_jax.records.manifest import open_prepared
from factsum_jax.records.packing import Shape
from factsum_jax.settings.keys import flatten
from factsum_jax.settings.presets import load_config
from tests.helpers import (
    SAMPLE,
    outcome,
    random_examples,
    read_rows,
    write_model,
    write_random_weights,
    write_rows,
)

DOCUMENTS = [row["document"] for row in read_rows(SAMPLE["test"])]


@st.composite
def chunkings(draw):
    prefix, overlap, stride = (draw(st.integers(low, 12)) for low in (0, 0, 1))
    return Chunking(prefix + overlap + stride + 1, overlap, prefix)


def test_each_chunk_has_the_prefix_and_the_end_and_answers_for_its_middle():
    chunks = Chunking(size=9, overlap=2, prefix=2).split([-1, -2, *range(13), -3])
    assert [(chunk.ids.tolist(), chunk.ids[chunk.kept].tolist()) for chunk in chunks] == [
        ([-1, -2, 0, 1, 2, 3, 4, 5, -3], [-1, -2, 0, 1, 2, 3, 4]),
        ([-1, -2, 4, 5, 6, 7, 8, 9, -3], [5, 6, 7, 8]),
        ([-1, -2, 8, 9, 10, 11, 12, -3], [9, 10, 11, 12, -3]),
    ]


@given(chunkings(), st.lists(st.integers(1, 90), min_size=1, max_size=12))
def test_a_row_holds_whatever_its_positions_allow_and_loses_no_token(chunking, lengths):
    ids = np.arange(1, 1 + sum(lengths))
    sources = np.split(ids, np.cumsum(lengths)[:-1])
    width = room_for(chunking, np.array(lengths)).sum()
    lines, kept = lay_out(chunking, [sources, []], 2, width)
    assert lines.ids[0].ravel()[kept[0, : len(ids)]].tolist() == ids.tolist()
    found = [
        (line[segments == n].tolist(), positions[segments == n].tolist())
        for line, segments, positions in zip(*(x[0] for x in lines[:3]), strict=True)
        for n in range(1, segments.max() + 1)
    ]
    wanted = [chunk.ids.tolist() for source in sources for chunk in chunking.split(source)]
    assert sorted(found) == sorted((chunk, [*range(len(chunk))]) for chunk in wanted)
    assert not lines.segments[1].any()


def test_chunks_have_dropout_masks_of_their_own(small_model):
    model = find_model(str(small_model))
    params = initial_params(model.architecture, model.weight_files(), 0, 600)
    network = nnx.merge(abstract_model(model.architecture)[0], params)
    (example,) = random_examples([(31, 2)], 600)
    twice = example._replace(source=[*[7] * 30, 2])
    batch = collate([[twice]], Shape(1, 32, 4), 0, chunking=Chunking(16))
    for rate in 0, 0.5:
        mode = Mode(dropout=rate, seeds=np.ones(1, np.uint32))
        encoded = jax.jit(lambda b, mode=mode: network(b.source, b.target, mode)[1])(batch)[0]
        assert np.allclose(encoded[:15], encoded[15:30]) == (rate == 0)


def test_a_corpus_that_fits_one_chunk_trains_and_writes_exactly_as_without(tmp_path, small_config):
    rows = [r | {"document": r["document"][:120]} for r in read_rows(SAMPLE["train"])[:12]]
    files = dict.fromkeys(SAMPLE, write_rows(tmp_path / "short.jsonl", rows))
    config = small_config | {"steps": 2, "filter": False}
    chunked = {"data.max_source_length": 1000}
    for name, overrides in ("plain", {}), ("chunked", chunked):
        factsum_jax.run(**files, out=tmp_path / name, config=config, overrides=overrides)
    plain, in_chunks = tmp_path / "plain", tmp_path / "chunked"
    assert json.loads((in_chunks / "config.json").read_text())["data"]["chunk"] == 128
    assert outcome(in_chunks) == outcome(plain)
    assert read_rows(in_chunks / "outputs.jsonl") == read_rows(plain / "outputs.jsonl")


@pytest.fixture(scope="module")
def long_run(tmp_path_factory, small_config):
    """Its sources are up to three times the model's limit."""
    folder = tmp_path_factory.mktemp("long")
    config = flatten(small_config) | {"data.max_source_length": 400, "jaens": True, "steps": 2}
    rows = [r | {"document": "It rained. " * 30 + r["document"]} for r in read_rows(SAMPLE["test"])]
    files = dict.fromkeys(SAMPLE, write_rows(folder / "long.jsonl", rows))
    return folder, config, factsum_jax.run(**files, out=folder / "run", config=config)


def test_a_cut_past_the_models_limit_reads_and_tags_whole_documents(long_run):
    _, _, result = long_run
    counts = result["prepare"]["splits"]["train"]
    assert (counts["sources_cut"], counts["entities_lost_to_cut"]) == (0, 0)
    assert result["train"]["bio_f1"] is not None
    assert result["generate"]["sources_cut"] == 0
    assert result["generate"]["settings"].items() >= {"chunk": 128, "chunk_overlap": 16}.items()


def test_a_run_resumes_with_its_own_chunks_and_no_others(long_run):
    folder, config, _ = long_run
    where = {"data": folder / "run" / "data", "workdir": folder / "run"}
    assert factsum_jax.train(config, **where)["resumed_from"] == 2
    with pytest.raises(factsum_jax.InputError, match=r"data\.chunk is 128 there and 64 here"):
        factsum_jax.train(config | {"data.chunk": 64}, **where)


def test_a_folders_chunks_are_kept_and_an_arm_cannot_drop_them(tmp_path, small_config, prepared):
    config, data = small_config | {"steps": 1}, tmp_path / "data"
    factsum_jax.prepare(**SAMPLE, out=data, config=config | {"data.chunk": 48})
    assert factsum_jax.prepare(**SAMPLE, out=data, config=config)["settings"]["chunk"] == 48
    for folder in data, prepared:  # The second has none, and the run keeps its own.
        factsum_jax.train(config, data=folder, workdir=tmp_path / "run")
        assert json.loads((tmp_path / "run" / "config.json").read_text())["data"]["chunk"] == 48
    with pytest.raises(factsum_jax.InputError, match="chunk is 48 there and null here"):
        factsum_jax.sweep(config, data=data, workdir=tmp_path / "w", vary={"data.chunk": [None]})


def test_a_model_with_a_lower_limit_than_the_folders_cut(tmp_path, small_config, prepared):
    """It reads in chunks if it is asked for the whole cut, unless its run began without them."""
    model = write_model(tmp_path / "model", weights=False, layers=1, max_position_embeddings=100)
    write_random_weights(model, json.loads((model / "config.json").read_text()))
    config, whole = small_config | {"model": model, "steps": 1}, {"data.max_source_length": 128}
    folder, architecture = open_prepared(prepared), find_model(str(model)).architecture
    data = folder.applied(load_config(config, whole), architecture).data
    assert (data.max_source_length, data.chunk) == (128, 100)
    for overrides in {}, whole:
        factsum_jax.train(config, data=prepared, workdir=tmp_path / "run", overrides=overrides)
        data = json.loads((tmp_path / "run" / "config.json").read_text())["data"]
        assert (data["max_source_length"], data["chunk"]) == (100, None)
        # The first release cut at the limit even when it was asked for more.
        stored = json.loads((path := tmp_path / "run" / "run.json").read_text())
        path.write_text(json.dumps(stored | {"requested": stored["requested"] | whole}))


def test_an_export_reads_in_chunks_and_says_that_transformers_would_cut(long_run):
    folder = long_run[0]
    factsum_jax.export(folder / "run", out=folder / "export")
    assert (
        "transformers would cut such a document at 128" in (folder / "export/README.md").read_text()
    )
    assert (
        json.loads((folder / "export/tokenizer_config.json").read_text())["model_max_length"] == 128
    )
    rows = read_rows(folder / "run" / "outputs.jsonl")[:2]
    written = factsum_jax.Summarizer(folder / "export").stream(row["document"] for row in rows)
    assert [(s.text, s.source_cut) for s in written] == [(row["hypothesis"], False) for row in rows]


def test_both_engines_write_the_same_tokens_and_a_short_source_is_read_as_ever(small_t5):
    pipeline = Pipeline(small_t5, max_source_length=700, chunk=64, beams=2, max_length=6)
    assert pipeline.chunking == Chunking(
        64, 8, len(pipeline.model.tokenizer.encode("sum up:", 99).ids)
    )
    sources = [e.source for e in random_examples([(n, 2) for n in (60, 700, 65, 200)], 600)]

    def tokens(engine, chunking):
        done = decode(engine, pipeline.search, map(Task, sources), 4, chunking)
        return [task.candidates for task in done]

    model, first = pipeline.model, jax.devices()[0]
    network = prepared_model(model.architecture, model.read_params(), Backend(), first)
    found, whole = tokens(pipeline.engines, pipeline.chunking), tokens(pipeline.engines, None)
    assert tokens([LoopEngine(network, Backend(), first, 700)], pipeline.chunking) == found
    assert (found[0] == whole[0], found[1:] == whole[1:]) == (True, False)


def test_sixteen_thousand_tokens_are_read_under_the_guard(small_model):
    flags = {"max_source_length": 16_000, "beams": 1, "max_length": 8, "guard": True}
    summarize = factsum_jax.Summarizer(small_model, **flags)
    tokenizer, text = find_model(str(small_model)).tokenizer, " ".join(DOCUMENTS * 20)
    ends = [end for _, end in tokenizer.encode(text, 17_000).spans]
    summaries = list(summarize.stream([text[: ends[15_990]], text[: ends[16_010]]]))
    assert [summary.source_cut for summary in summaries] == [False, True]
    for summary in summaries:  # Random weights write no real words, and the guard must say so.
        checked = factsum_jax.check(text, summary.text)
        is_clean = not (summary.failed or summary.not_judged)
        assert (checked.unsupported, checked.supported) == ([], is_clean)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"chunk": 129}, "reads at most 128 at once"),
        (
            {"chunk": 64, "chunk_overlap": 64},
            "overlap is 64 tokens, and a chunk of 64 holds only 62",
        ),
        ({"chunk": 64, "chunk_overlap": 62}, "overlap is 62"),
        ({"max_source_length": 999, "chunk_overlap": 128}, "a chunk of 128 holds"),
    ],
)
def test_chunks_that_cannot_work_are_refused_first(
    tmp_path, small_model, prepared, settings, cause
):
    config, out = {"model": str(small_model), "data": settings}, tmp_path / "out"
    for command in (
        lambda: factsum_jax.prepare(**SAMPLE, out=out, config=config),
        lambda: factsum_jax.train(config, data=prepared, workdir=out),
        lambda: factsum_jax.plan(config),
        lambda: factsum_jax.Summarizer(small_model, **settings),
    ):
        with pytest.raises(factsum_jax.InputError, match=cause):
            command()
    assert not out.exists()


@pytest.mark.parametrize(("cut", "warns"), [(32, True), (500, False)])
def test_prepare_names_the_cure_for_a_cut_that_loses_much(
    tmp_path, small_model, caplog, cut, warns
):
    config = {"model": str(small_model), "data.max_source_length": cut}
    factsum_jax.prepare(**SAMPLE, out=tmp_path, config="paper", overrides=config)
    assert ("shortens 100% of the training sources, and hides" in caplog.text) == warns
    assert ("--config.data.max_source_length=512 --config.data.chunk=128" in caplog.text) == warns


@pytest.mark.parametrize("attention", ["auto", "plain"])
def test_a_plans_work_and_memory_grow_linearly(attention):
    plans = [
        factsum_jax.plan({"data.max_source_length": n, "batch.tokens": n, "attention": attention})
        for n in (4000, 16_000)
    ]
    short, long = (plan["batch"]["source_row"] for plan in plans)
    assert (short, long) == (5 * 1024, 18 * 1024)
    assert plans[1]["flops_per_step"] < long / short * plans[0]["flops_per_step"]
    assert plans[1]["memory"]["activations"] < long / short * plans[0]["memory"]["activations"]


@pytest.mark.slow
def test_arms_that_differ_in_their_chunks_share_one_preparation(tmp_path, small_config):
    config = flatten(small_config) | {"data.max_source_length": 300, "steps": 1}
    result = factsum_jax.sweep(config, workdir=tmp_path, **SAMPLE, vary={"data.chunk": [48, 96]})
    assert (result["failed"], len(list((tmp_path / "prepared").glob("*/manifest.json")))) == (0, 1)
    runs = tmp_path.glob("runs/*/config.json")
    assert sorted(json.loads(run.read_text())["data"]["chunk"] for run in runs) == [48, 96]
