"""Figures that the authors' own code gives on the XSum sample. More are in test_systems.py."""

import json

import pytest

import factsum_jax
from factsum_jax.corpus.reader import read_rows
from factsum_jax.entities.paper import paper
from factsum_jax.entities.recognisers.recogniser import load_recogniser


@pytest.fixture
def expected(shared):
    return json.loads((shared / "xsum" / "expected_counts.json").read_text())


def test_every_entity_and_its_fragments(shared):
    pairs = [row.fields for row in read_rows(shared / "xsum" / "test.jsonl.gz")]
    entities = load_recogniser("en_core_web_sm").entities([pair["summary"] for pair in pairs])
    found = [
        {
            "id": pair["id"],
            "entity": e.text,
            "fragments": [*paper(e.text, pair["document"]).fragments],
        }
        for pair, named in zip(pairs, entities, strict=True)
        for e in named
    ]
    assert found == [row.fields for row in read_rows(shared / "xsum" / "paper_matches.jsonl.gz")]


@pytest.mark.slow
def test_the_pairs_that_the_filter_keeps(shared, expected, tmp_path):
    source, out = shared / "xsum" / "test.jsonl.gz", tmp_path / "kept.jsonl"
    result = factsum_jax.filter_file(source, out=out, config="xsum")
    assert expected["test"] == {
        "pairs": result["pairs"],
        "reference_entities": result["entities"],
        "reference_in_source": result["entities_supported"],
        "pairs_with_every_entity_matched": result["pairs_kept"],
    }
