"""Generation and export against transformers, in f32."""

import gzip
import json
from functools import partial
from itertools import islice, product

import pytest
import torch
import transformers

import factsum_jax
from factsum_jax.decoding.engine.scheduler import decode
from factsum_jax.decoding.engine.worker import Task
from factsum_jax.decoding.generation_config import TRANSFORMERS_NAMES
from factsum_jax.decoding.pipeline import Pipeline
from tests.helpers import SAMPLE, random_examples, read_rows, write_family, write_t5
from tests.parity.models import (
    VOCAB,
    random_bart,
    random_distilbart,
    random_mt5,
    random_pegasus,
    random_t5,
)

# transformers cannot generate with more decoder layers than encoder layers.
random_flan = partial(
    random_t5, feed_forward_proj="gated-gelu", tie_word_embeddings=False, num_layers=3
)


def our_tokens(pipeline, sources):
    tasks = decode(pipeline.engines, pipeline.search, map(Task, sources), 8)
    return [task.candidates[0] for task in tasks]


def load(name):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, use_safetensors=True)
    return model.eval(), transformers.AutoTokenizer.from_pretrained(name)


@pytest.mark.parametrize("make", [random_bart, random_flan], ids=["bart", "t5"])
@pytest.mark.parametrize(
    "settings",
    [
        {"num_beams": 1},
        {"num_beams": 1, "min_length": 9, "no_repeat_ngram_size": 1, "forced_eos_token_id": None},
        {
            "num_beams": 4,
            "early_stopping": True,
            "no_repeat_ngram_size": 3,
            "forced_bos_token_id": 0,
        },
        {"num_beams": 3, "early_stopping": False, "length_penalty": 2.0, "min_length": 6},
        {"num_beams": 3, "early_stopping": "never", "length_penalty": 0.6},
        {"num_beams": 5, "length_penalty": 0.0, "no_repeat_ngram_size": 2, "min_length": 4},
        {"num_beams": 2, "forced_eos_token_id": 7, "min_new_tokens": 8, "max_new_tokens": 11},
        {"num_beams": 2, "forced_bos_token_id": 5, "bad_words_ids": [[n] for n in range(4, 300)]},
    ],
    ids=json.dumps,
)
def test_search_gives_the_same_tokens(tmp_path, make, settings):
    assert_same_search(tmp_path, make, settings)


@pytest.mark.parametrize(
    "make",
    [random_pegasus, partial(random_mt5, num_layers=3), random_distilbart],
    ids=["pegasus", "mt5", "distilbart"],
)
def test_beam_search_gives_the_same_tokens_for_the_other_models(tmp_path, make):
    assert_same_search(tmp_path, make, {"num_beams": 4, "length_penalty": 0.6, "min_length": 4})


def assert_same_search(tmp_path, make, settings):
    # What generation_config.json leaves unset, we take from config.json and transformers does not.
    theirs = make(tmp_path, **{k: v for k, v in settings.items() if v is None})
    theirs.generation_config.update(max_length=20, **settings)
    theirs.generation_config.save_pretrained(tmp_path)
    sources = [e.source for e in random_examples([(n, 2) for n in range(5, 200, 17)], VOCAB)]
    expected = [theirs.generate(torch.tensor([source]))[0].tolist() for source in sources]
    assert our_tokens(Pipeline(tmp_path), sources) == expected
    assert len(set(map(tuple, expected))) > 1


@pytest.mark.parametrize("beams", [1, 4])
def test_the_real_bart_base_writes_the_same_text(tmp_path, beams):
    theirs, their_tokenizer = load("facebook/bart-base")
    out = tmp_path / "out.jsonl"
    flags = {"min_length": 12, "max_length": 30}
    factsum_jax.generate(SAMPLE["test"], model="facebook/bart-base", out=out, beams=beams, **flags)
    rows = read_rows(out)
    inputs = their_tokenizer([row["document"] for row in rows], return_tensors="pt", padding=True)
    tokens = theirs.generate(
        **inputs, **flags, num_beams=beams, no_repeat_ngram_size=3, early_stopping=True,
        forced_bos_token_id=0, forced_eos_token_id=2,
    )  # fmt: skip
    expected = their_tokenizer.batch_decode(tokens, skip_special_tokens=True)
    assert [row["hypothesis"] for row in rows] == [text.strip() for text in expected]


def test_the_real_t5_small_writes_the_same_tokens_for_real_articles(shared):
    theirs, tokenizer = load("google-t5/t5-small")
    pipeline = Pipeline("google-t5/t5-small")
    assert (pipeline.settings["beams"], pipeline.settings["prefix"]) == (4, "summarize: ")
    with gzip.open(shared / "cnndm" / "test.jsonl.gz") as file:
        documents = [json.loads(line)["document"] for line in islice(file, 20)]
    sources = tokenizer([f"summarize: {text}" for text in documents], truncation=True)["input_ids"]
    ours = pipeline.model.tokenizer
    assert [ours.encode_source(text, 512, "summarize: ").ids for text in documents] == sources
    settings = {TRANSFORMERS_NAMES[name]: pipeline.settings[name] for name in TRANSFORMERS_NAMES}
    expected = [theirs.generate(torch.tensor([s]), **settings)[0].tolist() for s in sources]
    assert our_tokens(pipeline, sources) == expected


BASES = {
    "t5": partial(write_t5, tie_word_embeddings=True),
    "flan": write_t5,
    "pegasus": partial(write_family, family="pegasus"),
    "mt5": partial(write_family, family="mt5"),
    "tied mt5": partial(write_family, family="mt5", tie_word_embeddings=True),
}


@pytest.mark.parametrize(
    ("family", "jaens"),
    [
        *product(["bart", "t5", "flan", "pegasus"], [False, True]),
        ("mt5", True),
        ("tied mt5", False),
    ],
)
def test_transformers_loads_an_export_and_writes_the_same_text(
    tmp_path, small_config, their_warnings, family, jaens
):
    config = small_config | {"jaens": jaens, "steps": 150, "checkpoint_every": 150}
    if family != "bart":
        config["model"] = BASES[family](tmp_path / "base")
    # Under JAENS, the two agree only where none of its rules has to act.
    decoding = {"beams": 1, "min_length": 0, "no_repeat_ngram": 0, "entity_budget": 50}
    config["decoding"] = decoding | {"max_length": 60} if jaens else {"max_length": 24}
    rows = read_rows(SAMPLE["train"])[:2]
    if family == "pegasus":
        rows = [{key: text.replace(" ", "\n", 1) for key, text in row.items()} for row in rows]
    source = tmp_path / "rows.jsonl"
    source.write_text("".join(json.dumps(row) + "\n" for row in rows * 4))
    overrides = {"optimizer.learning_rate": 0.01, "regularization.dropout": 0, "filter": False}
    splits = {"validation": source, "test": source}
    factsum_jax.run(source, **splits, out=tmp_path / "run", config=config, overrides=overrides)
    folder = tmp_path / "export"
    factsum_jax.export(tmp_path / "run", out=folder)

    _, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    recipe = (folder / "README.md").read_text().split("```")[1].removeprefix("python")
    outputs = read_rows(tmp_path / "run" / "outputs.jsonl")[:2]
    for row in outputs:
        exec(recipe, found := {"folder": folder, "document": row["document"]})
        assert found["summary"] == row["hypothesis"]
        assert not jaens or found["entities"] == ", ".join(row["entities"])
    assert outputs[0]["hypothesis"] != outputs[1]["hypothesis"]
    assert ("\n" in outputs[0]["hypothesis"]) == (family == "pegasus")
    # transformers 5 warns of every T5 with an output layer of its own, whatever its config says.
    is_untied = family in ("flan", "mt5")
    assert {"we will NOT tie them" in text for text in their_warnings} == (
        {True} if is_untied else set()
    )
    assert ("tie_word_embeddings" in (folder / "README.md").read_text()) == is_untied


def test_googles_own_flan_t5_draws_the_warning_that_its_export_does(their_warnings):
    """When this fails, transformers has been mended, and the card's note can go."""
    load("google/flan-t5-small")
    assert any("we will NOT tie them" in text for text in their_warnings)
