import json

import pytest

import factsum_jax
from factsum_jax.entities.cutting.sentences import sentence_spans
from factsum_jax.entities.recognisers.finder import Entity
from tests.helpers import read_rows, write_rows

DOCUMENT = "Floods hit Paris and Berlin. Angela Merkel spoke."


def filtered(tmp_path, rows, **overrides):
    out = tmp_path / "out.jsonl"
    result = factsum_jax.filter_file(
        write_rows(tmp_path / "in.jsonl", rows), out=out, overrides=overrides
    )
    return read_rows(out), result


@pytest.mark.parametrize(
    ("summary", "kept"),
    [
        ("Floods hit Paris. Rain fell in Madrid. Many fled.", "Floods hit Paris. Many fled."),
        ("Rain fell in Madrid\nFloods hit Paris", "Floods hit Paris"),
        ("floods hit Paris . rain fell in Madrid .", "floods hit Paris ."),
        ("Floods hit all day.", "Floods hit all day."),
        ("Mr. Merkel saw rain in Madrid. Floods hit hard.", "Floods hit hard."),
    ],
)
def test_sentences_with_unsupported_entities_are_dropped(tmp_path, summary, kept):
    rows, _ = filtered(tmp_path, [{"document": DOCUMENT, "summary": summary}])
    assert rows[0]["summary"] == kept


def test_ids_order_and_other_fields_survive_and_all_is_counted(tmp_path):
    rows = [
        {"id": "007", "document": DOCUMENT, "summary": "Floods hit Paris.", "tags": [1, None]},
        {"id": 5, "document": DOCUMENT, "summary": "Rain fell in Madrid."},
        {"document": DOCUMENT, "summary": ""},
        {"document": DOCUMENT, "summary": "Floods hit Berlin."},
    ]
    kept, result = filtered(tmp_path, rows)
    assert kept == [rows[0], rows[3] | {"id": 4}]
    assert (result["pairs"], result["pairs_kept"], result["skipped"]) == (
        3,
        2,
        {"empty summary": 1},
    )
    assert result["precision_source"] == pytest.approx(2 / 3)
    assert result["first_dropped"] == [
        {"id": 5, "sentence": rows[1]["summary"], "unsupported": ["Madrid"]}
    ]


def test_under_xsum_a_summary_is_one_sentence(tmp_path):
    summaries = ["Floods hit Paris. Rain fell in Madrid.", "Floods hit hard."]
    rows = [{"document": DOCUMENT, "summary": summary} for summary in summaries]
    assert [row["id"] for row in filtered(tmp_path, rows, **{"data.recipe": "xsum"})[0]] == [2]


def test_the_whole_source_counts_unless_the_cut_is_asked_for(tmp_path, small_model):
    rows = [
        {"document": "Paris" + " and" * 50 + " Berlin", "summary": f"Floods hit {city}."}
        for city in ("Paris", "Berlin")
    ]
    cut = {"model": small_model, "data.max_source_length": 20}
    assert len(filtered(tmp_path, rows, **cut)[0]) == 2
    assert len(filtered(tmp_path, rows, **cut, **{"data.filter_within_cut": True})[0]) == 1


def test_a_splitters_boundary_inside_an_entity_is_ignored():
    text, entity = "He saw St. Ives. It rained.", Entity("St. Ives", "GPE", 7, 15)
    assert sentence_spans(text, "split", [entity], [0, 11, 17]) == [(0, 17), (17, 27)]


def test_the_audit_shows_every_dropped_sentence_and_why(cli, tmp_path):
    summaries = ["Oslo was wet.\n  <b>Peru</b> had 9 floods.", "Oslo was wet.", "Rome was dry."]
    rows = [
        {"id": f"={at}", "document": "It rained in Oslo.", "summary": s}
        for at, s in enumerate(summaries)
    ]
    source, details, report = (tmp_path / name for name in ("in.jsonl", "why.jsonl", "why.html"))
    flags = "--out", tmp_path / "kept.jsonl", "--matcher=strict", "--types=names,numbers"
    assert (
        cli("filter", write_rows(source, rows), *flags, "--details", details, "--report", report)[0]
        == 0
    )
    found = read_rows(details)
    assert [(row["id"], row["entity"], row["pair_kept"]) for row in found] == [
        ("=0", "Peru", True),
        ("=0", "9", True),
        ("=2", "Rome", False),
    ]
    for row in found:
        summary = summaries[int(row["id"][1:])]
        assert summary[row["sentence_start"] : row["sentence_end"]] == row["sentence"]
        assert summary[row["start"] : row["end"]] == row["entity"]
    page = report.read_text()
    cards = json.loads(page.split('type="application/json">')[1].split("</script>")[0])
    assert ["".join(text for text, _ in card["summary"]) for card in cards] == [
        "<b>Peru</b> had 9 floods.",
        "Rome was dry.",
    ]
    assert "<b>" not in page
    write_rows(source, rows[2:])  # With no pair left the command fails, and the audit says why.
    assert cli("filter", source, *flags, "--details", details)[0] == 2
    assert [row["entity"] for row in read_rows(details)] == ["Rome"]
    assert cli("filter", source, *flags, "--report", source)[0] == 2
    assert cli("filter", source, *flags, "--details", flags[1])[0] == 2
