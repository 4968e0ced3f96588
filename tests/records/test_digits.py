"""A model reads spelt-out numbers in digits, where its references write them so."""

import re

import pytest

import factsum_jax
from factsum_jax.corpus.examples import Pair
from factsum_jax.decoding.pipeline import Pipeline, Request
from factsum_jax.entities.bio import tagged_spans
from factsum_jax.pretrained.model import find_model
from factsum_jax.records.manifest import open_prepared
from factsum_jax.records.preparing.digits import in_digits, needs_digits
from tests.helpers import write_rows

TALK = "Nurse: Your age? Patient: I am fifty eight, and I moved to Oslo in two thousand and four."
READ = "Nurse: Your age? Patient: I am 58, and I moved to Oslo in 2004."


@pytest.mark.parametrize(
    ("document", "read"),
    [
        (TALK, READ),
        ("Twenty-six-year-old men. Age: Ninety.", "26-year-old men. Age: 90."),
        ("A seventy six-year-old had two million five thousand.", "A 76-year-old had 2005000."),
        ("It cost three hundred million, or forty\ntwo each.", "It cost 300 million, or 42 each."),
    ],
)
def test_a_whole_number_from_ten_up_is_read_in_digits(document, read):
    assert in_digits(document).text == read


@pytest.mark.parametrize(
    "document",
    [
        "One of her two tenants often came sixteenth.",
        "In nineteen ninety, on the twenty first, in her forties.",
        "A hundred and twenty, or a thousand and forty.",
        "Take thirty one-milligram tablets, with twenty five-year-olds.",
        "One point five thousand, or a million five hundred thousand.",
        "They saw Ocean's Eleven. Twenty One Pilots played.",
    ],
)
def test_whatever_might_change_in_meaning_stays(document):
    assert in_digits(document).text == document


@pytest.mark.parametrize(
    ("summary", "others", "is_needed"),
    [("She is 58.", 19, True), ("She is 58.", 20, False), ("She is 57, or fifty eight.", 0, False)],
)
def test_it_is_on_if_one_reference_in_twenty_converts(summary, others, is_needed):
    pairs = [Pair(0, TALK, summary), *[Pair(1, "It is 12 years.", "12 years.")] * others]
    assert needs_digits(pairs) == is_needed


def test_training_generating_and_the_card_read_alike(tmp_path, small_config):
    rows = [{"document": f"{TALK} {n}", "summary": "She is 58, and in Oslo."} for n in range(6)]
    config = {"model": small_config["model"], "steps": 1, "data.max_source_length": 128}
    pairs = write_rows(tmp_path / "pairs.jsonl", rows)
    assert not factsum_jax.prepare(pairs, out=tmp_path / "paper", config="paper", overrides=config)[
        "settings"
    ]["digits"]
    factsum_jax.prepare(pairs, out=tmp_path / "data", config=config)
    record, tokenizer = (
        open_prepared(tmp_path / "data").split("test")[0],
        find_model(config["model"]).tokenizer,
    )
    assert record.document.startswith(TALK)
    assert tokenizer.decode(record.source).startswith(READ)
    tagged = [
        tokenizer.decode(record.source[a:b]) for a, b in tagged_spans(record.unfiltered.bio_tags)
    ]
    assert "Oslo" in tagged

    factsum_jax.train(config, data=tmp_path / "data", workdir=tmp_path / "run")
    factsum_jax.export(tmp_path / "run", out=tmp_path / "export")
    for model in "run", "export":
        task, _ = Pipeline(tmp_path / model).task(Request(record.document, []))
        assert list(task.source) == list(record.source)
    card, names = (tmp_path / "export" / "README.md").read_text(), {"document": TALK}
    exec(re.search(r"(?s)import re\n.*?as_digits, document\)", card)[0], names)
    assert names["document"] == READ
