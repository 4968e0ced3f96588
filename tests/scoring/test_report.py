"""`--details` and `--report`."""

import csv
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import factsum_jax
from factsum_jax.scoring.report import excerpts, worst
from tests.helpers import read_rows, text_of, write_rows

MARKUP = '</script><script>window.ran = 1</script><img src="x" onerror="window.ran = 1"><!--'
DOCUMENTS = ["😀 A French firm hired John Doe.", f"It rained in Spain. {MARKUP}"]
SYSTEMS = {
    "good": ["A firm in France hired John Doe.", "It rained in Spain."],
    "<b>bad": ["John Smith was hired in Italy.", f"It rained in Peru. {MARKUP}"],
}


def test_details_hold_every_verdict_with_its_evidence(tmp_path):
    path = tmp_path / "details.jsonl"
    result = factsum_jax.score(DOCUMENTS, SYSTEMS, ["In France.", "In Spain."], details=path)
    rows = read_rows(path)
    for name, system in result["systems"].items():
        for matcher in "strict", "paper":
            own = [row for row in rows if (row["system"], row["matcher"]) == (name, matcher)]
            named, referred, *supported = system[matcher]["counts"].values()
            assert len(own) == 2 * named + referred
            assert sum(row["supported"] for row in own) == sum(supported)
    first = rows[0]
    assert (first["entity"], first["evidence"]) == ("France", "French")
    assert DOCUMENTS[0][first["evidence_start"] : first["evidence_end"]] == "French"
    assert next(row for row in rows if row["entity"] == "John Smith")["missing"] == "Smith"


def test_a_formula_stays_text_in_a_spreadsheet(cli, tmp_path):
    row = {"id": "=1+1", "document": "In Spain.", "hypothesis": "It rained in Spain."}
    cli("score", write_rows(tmp_path / "@a.jsonl", [row]), "--details", tmp_path / "details.csv")
    first, _ = csv.DictReader((tmp_path / "details.csv").read_text("utf-8-sig").splitlines())
    assert (first["id"], first["system"], first["entity"]) == ("'=1+1", "'@a", "Spain")


@pytest.mark.parametrize("flag", ["--details", "--report"])
def test_an_output_never_replaces_an_input(cli, tmp_path, flag):
    source, hypo = tmp_path / "a.source", tmp_path / "a.hypo"
    for path in source, hypo:
        path.write_text("In Spain.\n")
    assert cli("score", hypo, flag, hypo)[0] == cli("score", hypo, flag, source)[0] == 2
    assert hypo.read_text() == source.read_text() == "In Spain.\n"


def test_a_report_holds_a_stated_number_of_examples_and_cuts_long_sources(tmp_path, monkeypatch):
    monkeypatch.setattr(worst, "EXAMPLES", 2)
    summaries = ["In Spain.", "In Peru and Spain.", "In Spain.", "In Peru, Italy and Spain."]
    documents = ["word " * 100_000 + "Spain" + " word" * 100_000] * 4
    factsum_jax.score(documents, summaries, report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    examples = json.loads(page.split('type="application/json">')[1].split("</script>")[0])
    assert [example["id"] for example in examples] == ["4", "2"]
    assert ["Spain", [2]] in examples[0]["source"]
    assert "the 2 summaries of each system" in page
    assert len(page) < 50_000


def reported(tmp_path, systems, rows=1, **options):
    columns = {name: (texts * rows)[:rows] for name, texts in systems.items()}
    documents = [f"It rained in Spain on day {at}." for at in range(rows)]
    factsum_jax.score(documents, columns, report=tmp_path / "r.html", **options)
    return text_of(tmp_path / "r.html")


RIGHT, WRONG = "It rained in Spain.", "It rained in Peru."


def test_the_page_opens_with_what_invents_least_and_how_sure_that_is(tmp_path):
    systems = {"worst": [WRONG], "best": [RIGHT] * 9 + [WRONG], "next": [RIGHT, WRONG]}
    text = reported(tmp_path, systems, 40)
    answer = "best ranks first: 10.0% of its names and figures are not in the source. That is 40.0"
    assert (
        text.index("Summaries that pass: 90.0% for best, 50.0% for next and 0.0% for worst") < 100
    )
    assert text.index(f"{answer} points ahead of next, the next, and the 95% interval") < 200
    assert "more than chance" in text
    assert "36 of 40" in text
    close = {"a": [WRONG, RIGHT, RIGHT, RIGHT], "b": [RIGHT, WRONG, WRONG, RIGHT]}
    assert "does not rule out chance" in reported(tmp_path, close, 4)
    assert "a and b are level." in reported(tmp_path, {"a": [RIGHT], "b": [RIGHT]}, 2)
    alone = reported(tmp_path, {"a": [RIGHT, WRONG]}, 4)
    assert "Of the 4 names and figures in the summaries, 2 (50.0%) are not in the source." in alone


@pytest.mark.parametrize("quiet", [[""], [RIGHT, "", "", ""]])
def test_a_system_that_writes_nothing_does_not_rank_first(tmp_path, quiet):
    text = reported(tmp_path, {"quiet": quiet, "a": [RIGHT, WRONG], "b": [WRONG]}, 4)
    assert "a ranks first" in text
    assert "quiet is not ranked" in text
    assert "n/a means" in text


@pytest.mark.parametrize(("rows", "resamples"), [(1, 1000), (4, 0)])
def test_with_nothing_resampled_no_interval_is_shown_or_spoken_of(tmp_path, rows, resamples):
    text = reported(tmp_path, {"a": [RIGHT], "b": [WRONG]}, rows, resamples=resamples)
    assert "100.0 points ahead of b" in text
    assert not re.search(r"interval|Bold|\[", text)
    assert 'class="clear"' not in (tmp_path / "r.html").read_text()


def test_the_page_carries_the_terminals_warnings_and_says_what_was_cleaned(cli, tmp_path):
    row = {"document": RIGHT, "reference": [RIGHT, WRONG], "hypothesis": f"<pad>{RIGHT}"}
    path, page = write_rows(tmp_path / "a.jsonl", [row]), tmp_path / "r.html"
    told = cli("score", path, "--report", page)[2].replace("Warning: ", "").splitlines()
    assert len(told) == 1
    assert [line for line in told if line not in text_of(page)] == []
    assert "read as their plain text: 1." in text_of(page)
    cli("score", path, "--report", page, "--no-clean")
    assert "left as they stand: 1." in text_of(page)


@given(st.lists(st.sets(st.integers(0, 2999), max_size=3), min_size=1, max_size=4))
def test_merged_excerpts_are_the_excerpt_around_all_their_marks(marks):
    text = "".join(f"{number:04d} " for number in range(3000))
    spans = [{(5 * at, 5 * at + 4): [0] for at in own} for own in marks]
    merged = excerpts.merged(excerpts.pieces(text, own, 500) for own in spans)
    offset = 0
    for passage, gap in re.findall(r"(?s)(.*?)(?: \[… ([\d,]+) characters …\] |\Z)", merged):
        assert text.startswith(passage, offset)
        offset += len(passage) + int(gap.replace(",", "") or 0)
    assert offset == len(text)
    assert all(text[start:end] in merged for own in spans for start, end in own)


def test_the_terminal_answers_too_and_counts_empty_summaries_against_the_leader(cli, tmp_path):
    rows = [{"document": RIGHT, "a": text, "b": WRONG} for text in (RIGHT, RIGHT, "")]
    flags = "--hypothesis-column=a", "--hypothesis-column=b"
    out = " ".join(cli("score", write_rows(tmp_path / "a.jsonl", rows), *flags)[1].split())
    assert "a ranks first" in out
    assert "33.3% of its summaries could not be checked. That is 66.7 points ahead of b" in out
