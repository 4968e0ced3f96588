"""The automatic cut reads nearly every document whole, as far as the memory allows."""

import pytest

import factsum_jax
from factsum_jax import InputError
from factsum_jax.corpus import splits
from factsum_jax.corpus.source import Reading
from factsum_jax.pretrained.model import find_model
from factsum_jax.records.preparing.prepare import check_corpus
from factsum_jax.runs.folder import RunFolder
from factsum_jax.settings.presets import load_config
from factsum_jax.training.setup import fit
from tests.helpers import SAMPLE, write_rows


def documents_of(sentences):
    return [f"Note {at}. " + "It rained in Oslo. " * count for at, count in enumerate(sentences)]


@pytest.fixture
def corpus(tmp_path):
    def write(sentences):
        rows = [{"document": each, "summary": "Rain."} for each in documents_of(sentences)]
        return write_rows(tmp_path / "train.jsonl", rows)

    return write


@pytest.fixture
def chosen(corpus, small_model):
    """Gives the data settings for documents of so many sentences, and the share that they fit."""

    def choose(sentences, config=None, **settings):
        config = load_config(config, {"model": small_model} | settings)
        held_out = SAMPLE["validation"], SAMPLE["test"]
        data = check_corpus(corpus(sentences), *held_out, Reading(), config).annotator.settings
        encode, cut = find_model(str(small_model)).tokenizer.encode_source, data.max_source_length
        fits = [not encode(each, cut).cut for each in documents_of(sentences)]
        return cut, data.chunk, sum(fits) / len(fits)

    return choose


def test_short_documents_keep_the_models_usual_cut_whatever_a_few_long_ones(chosen):
    assert chosen([3] * 19 + [900]) == (128, None, 0.95)


def test_nineteen_documents_in_twenty_fit_with_no_chunk_to_spare(chosen):
    sentences = [5 * n for n in range(1, 41)]
    cut, chunk, share = chosen(sentences)
    assert (chunk, 0.95 <= share < 1) == (128, True)
    assert chosen(sentences, **{"data.max_source_length": cut - 110})[2] < 0.95


@pytest.mark.parametrize("order", [1, -1])
def test_a_sorted_corpus_is_judged_by_a_fair_sample(chosen, monkeypatch, order):
    monkeypatch.setattr(splits, "_SAMPLE", 100)
    assert chosen(list(range(1, 301))[::order])[2] >= 0.95


def test_the_cut_stops_at_16000_tokens(chosen):
    assert chosen([4000, 4001]) == (16_000, 128, 0)


def test_the_paper_and_a_given_cut_stay_as_they_are(chosen):
    assert chosen([200, 201], "paper")[:2] == (128, None)
    assert chosen([200, 201], **{"data.max_source_length": 64})[:2] == (64, None)


def test_the_cost_is_said_first(chosen, caplog):
    with caplog.at_level("INFO", "factsum_jax"):
        cut = chosen([100, 100])[0]
    assert f"read up to {cut:,} tokens, which fits 100% of them. An epoch has " in caplog.text


def test_a_run_reads_as_much_as_the_memory_holds(corpus, small_config, tmp_path, monkeypatch):
    config = {"model": small_config["model"], "steps": 1, "decoding.max_length": 4}
    model = find_model(config["model"])

    def fitting(memory):
        monkeypatch.setattr(fit, "memory_here", lambda: memory)
        return fit.chunks_that_fit(load_config(config), model.architecture, 128, 40)

    memory = next(2**power for power in range(20, 40) if fitting(2**power) > 2)
    assert (count := fitting(memory)) < 40
    monkeypatch.setattr(fit, "memory_here", lambda: memory)
    files = {"train": corpus([900, 901]), "validation": SAMPLE["validation"]}
    factsum_jax.run(**files, test=SAMPLE["test"], out=tmp_path / "run", config=config)
    data = RunFolder(tmp_path / "run").config().data
    assert model.chunking(data).count(data.max_source_length) == count

    monkeypatch.setattr(fit, "memory_here", lambda: 2**16)
    with pytest.raises(InputError, match=r"needs about .* Prepare with a lower"):
        factsum_jax.train(config, data=tmp_path / "run" / "data", workdir=tmp_path / "other")


def test_layers_are_rematerialised_only_if_a_row_needs_that(small_model):
    def plan(accelerator, **settings):
        settings |= {"model": "scratch-3b", "lora.rank": 8, "data.max_source_length": 16_000}
        return factsum_jax.plan(settings, accelerator=accelerator)["mesh"]["rematerialise"]

    assert (plan("tpu-v5e"), plan("tpu-v5e", **{"mesh.rematerialise": False})) == (True, False)
    assert not factsum_jax.plan({"data.max_source_length": 4096})["mesh"]["rematerialise"]


@pytest.mark.parametrize("fixture", ["small_model", "small_t5"])
def test_lengths_counted_together_are_those_of_the_encoded_sources(request, fixture):
    tokenizer = find_model(str(request.getfixturevalue(fixture))).tokenizer
    texts = ["", " \n", "A <s> in Oslo."] + ["Rain fell. " * count for count in range(70)]
    expected = [len(tokenizer.encode_source(text, 9999, "sum up: ").ids) for text in texts]
    assert list(tokenizer.source_lengths(texts, 10**4, "sum up: ")) == expected
    assert 10 < next(tokenizer.source_lengths(["word " * 10**6], 10)) < 2000
