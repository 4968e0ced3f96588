"""`check`, and what `score` and `filter` say of figures and of what they cannot judge."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

import factsum_jax
from benchmarks import agreement
from factsum_jax import InputError, check
from factsum_jax.corpus.chat import prose
from factsum_jax.corpus.chat_offsets import Origins
from tests.helpers import ROOT, read_rows, write_rows

DOCUMENT = "Orla Venn said that a French firm earned $4 million in Oslo."
ANSWER = """<think>Was it Oslo, or Lima?</think>Here is a summary of the Oslo story:

1. **Record Earnings:** A firm from [France](https://example.com/Oslo) earned *$900 billion*.
2. Piet Venn spoke in Oslo.

Let me know if you need more!"""
GERMAN = {
    "document": "Die Stadt baut eine neue Brücke über den Fluss. Sie kostet drei Millionen Euro.",
    "hypothesis": "Die Stadt plant eine Brücke.",
}


def test_each_entity_has_its_place_in_the_text_as_given_and_its_evidence():
    result = check(DOCUMENT, ANSWER)
    assert [(e.text, e.supported, e.evidence, e.missing) for e in result.entities] == [
        ("France", True, "French", None),
        ("$900 billion", False, None, "$900 billion"),
        ("Piet Venn", False, None, "Piet"),
        ("Oslo", True, "Oslo", None),
    ]
    assert [e.start for e in result.entities] == [ANSWER.rindex(e.text) for e in result.entities]
    assert DOCUMENT[result.entities[0].evidence_start : result.entities[0].evidence_end] == "French"
    assert (result.supported, bool(result), result.unsupported) == (
        False,
        False,
        result.entities[1:3],
    )
    assert check(DOCUMENT, "A firm earned $4m.").supported


def test_score_with_clean_gives_the_same_verdicts(tmp_path):
    path = tmp_path / "details.jsonl"
    factsum_jax.score([DOCUMENT], [ANSWER], clean=True, types="names,dates,numbers", details=path)
    rows = [
        (r["entity"], r["type"], r["supported"])
        for r in read_rows(path)
        if r["matcher"] == "strict"
    ]
    assert rows == [(e.text, e.type, e.supported) for e in check(DOCUMENT, ANSWER).entities]


MARKDOWN = ["Ann", "Oslo", " ", "\n", "\n\n", "**", "- ", "1. ", "# ", "Summary:", "<think>"]
MARKDOWN += ["</think>", "[Oslo](http://Ann/1)", "&amp;", "`", "```\n", ".", "1", "\r\n", "> "]


@given(st.lists(st.sampled_from(MARKDOWN), max_size=10).map("".join))
def test_every_letter_of_a_cleaned_summary_is_traced_to_itself(text):
    cleaned = prose(text)
    origins = Origins(text, cleaned)
    for letter in re.finditer(r"[^\W_]", cleaned.text):
        assert text[slice(*origins.span(*letter.span()))] == letter[0]


def test_threads_get_one_threads_results():
    pairs = [
        (f"{DOCUMENT} It has {n} sites.", f"{ANSWER[60:]} It has {n % 3} sites.") for n in range(48)
    ]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(check, *zip(*pairs, strict=True))) == [check(*pair) for pair in pairs]


def test_it_imports_no_jax():
    program = (
        "import sys, factsum_jax; factsum_jax.check('a', 'Oslo, 5 mg'); exit('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize("summary", [None, b"Oslo", "a" * 100_001])
def test_what_is_no_summary_is_refused(summary):
    with pytest.raises(InputError, match="summary"):
        check(DOCUMENT, summary)


@pytest.mark.parametrize(
    ("document", "summary", "cause"),
    [
        (*GERMAN.values(), "German.*ner='de_core_news_sm'"),
        (DOCUMENT, "the firm of ilsa brandvold earned well.", "lower case"),
        (DOCUMENT, "ORLA VENN WENT TO ZORBIA.", "upper case"),
        (DOCUMENT, "北京是中国的首都。", "Chinese"),
        (DOCUMENT, "Orla Venn wrote <analysis> and left for Peru.", "never closes"),
        (DOCUMENT, "<think>It is about Oslo.</think>", "empty"),
    ],
)
def test_a_summary_that_cannot_be_judged_does_not_pass(document, summary, cause):
    result = check(document, summary)
    assert not result.supported
    assert re.search(cause, result.warnings[0])


@pytest.mark.parametrize(
    "summary",
    ["4 million came.", "Lisinopril, metformin, atorvastatin.", "Mrs. Alvarez, Dr. Patel"],
)
def test_terse_english_draws_no_warning(summary):
    assert check("Doctor: Hello, Mrs. Alvarez.", summary).warnings == []


@pytest.mark.parametrize(
    ("row", "key", "cure"),
    [
        (GERMAN, "other_language", "--ner de_core_news_sm"),
        ({"document": DOCUMENT, "hypothesis": "orla venn spoke."}, "lower_case", "its capitals"),
        ({"document": DOCUMENT, "hypothesis": "A firm did well."}, "names_nothing", "--ner"),
    ],
)
def test_the_terminal_the_json_and_the_report_say_what_cannot_be_judged(
    cli, tmp_path, row, key, cure
):
    rows, report = write_rows(tmp_path / "rows.jsonl", [row]), tmp_path / "report.html"
    _, out, err = cli("score", rows, "--json", "--report", report)
    result = json.loads(out)
    assert result["cannot_judge"][key]
    assert all(cure in text for text in (err, result["warnings"][0], report.read_text()))
    assert "could be judged" in cli("score", rows)[1]
    pairs = write_rows(tmp_path / "pairs.jsonl", [row | {"summary": row["hypothesis"]}])
    assert cure in cli("filter", pairs, "--out", tmp_path / "kept.jsonl")[2] or key != "lower_case"


@pytest.mark.slow
def test_another_languages_pipeline_is_fetched_by_name_and_reads_it():
    summary = "Die Brücke kostet 3 Millionen Euro und steht in Italien."
    result = check(GERMAN["document"], summary, ner="de_core_news_sm")
    assert [(e.text, e.supported) for e in result.entities] == [
        ("3 Millionen Euro", True),
        ("Italien", False),
    ]
    assert result.warnings == []


def test_figures_are_always_counted_and_gate_only_if_the_types_ask(cli, tmp_path):
    row = {"document": DOCUMENT, "hypothesis": "Orla Venn earned $900 billion."}
    rows, report = write_rows(tmp_path / "rows.jsonl", [row]), tmp_path / "report.html"
    status, out, _ = cli("score", rows, "--json", "--fail-under=1", "--report", report)
    result = json.loads(out)
    assert (status, result["strict"]["precision_source"]) == (0, 1)
    assert result["figures"]["counts"] == {"entities": 1, "unsupported": 1}
    assert result["names_and_figures"]["fully_supported"] == 0
    assert "<bdi>$900 billion</bdi>" in report.read_text()  # Among the most often flagged.
    assert re.search(r"MONEY +0.0% +of 1", cli("score", rows)[1])
    assert cli("score", rows, "--fail-under=1", "--types=names,numbers")[0] == 1


def test_the_manuals_uses_of_it_work():
    scope = {"document": DOCUMENT, "answers": [ANSWER, "A firm did well.", "Orla Venn spoke."]}
    for block in re.findall(
        r"(?s)```python\n(.*?)```", (ROOT / "docs" / "checking.md").read_text()
    ):
        exec(block, scope)
    assert scope["best"] == "Orla Venn spoke."
    rewards = scope["reward"](scope["answers"], [DOCUMENT] * 3)
    assert rewards[0] < rewards[1] < rewards[2]


def test_the_small_cases_are_all_right(shared):
    counts = agreement.cases(shared.parent / "cases" / "verdicts.jsonl")
    assert counts["right_by_check"] == counts["right_by_score"] == counts["cases"] > 30
