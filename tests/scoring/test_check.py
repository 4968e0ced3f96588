"""`check`, and what `score` and `filter` say of figures and of what they cannot judge."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import factsum_jax
from benchmarks.scoring import agreement
from factsum_jax import InputError, check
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
        ("Oslo", True, "Oslo", None),
        ("France", True, "French", None),
        ("$900 billion", False, None, "$900 billion"),
        ("Piet Venn", False, None, "Piet"),
        ("Oslo", True, "Oslo", None),
    ]
    assert result.entities[0].start == ANSWER.index("Oslo story")
    assert all(e.start == ANSWER.rindex(e.text) for e in result.entities[1:])
    assert result.set_aside == [(0, ANSWER.index("Here"))]
    assert DOCUMENT[result.entities[1].evidence_start : result.entities[1].evidence_end] == "French"
    assert (result.supported, bool(result), result.unsupported) == (
        False,
        False,
        result.entities[2:4],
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


def test_threads_get_one_threads_results():
    pairs = [
        (f"{DOCUMENT} It has {n} sites.", f"{ANSWER[60:]} It has {n % 3} sites.") for n in range(48)
    ]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(check, *zip(*pairs, strict=True))) == [check(*pair) for pair in pairs]


FORKS = """
import os, signal, threading, factsum_jax

def keep_checking():
    for n in range(10**9):
        factsum_jax.check(f"Ann Lee has {n} boats.", f"Ann Lee has {n} boats in Oslo. " * 20)

threading.Thread(target=keep_checking, daemon=True).start()
for _ in range(12):  # The first forks come while that thread is still importing and loading.
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(factsum_jax.check("Ann Lee came.", "Ann Lee left Oslo.").supported)
    assert os.waitpid(child, 0)[1] == 0
os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_process_that_forks_while_a_thread_is_checking_can_check():
    assert subprocess.run([sys.executable, "-c", FORKS], timeout=200).returncode == 0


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
        (DOCUMENT, "La empresa ganó mucho dinero en la ciudad.", "Spanish"),
        (DOCUMENT, "北京是中国的首都。", "Chinese"),
        (DOCUMENT, "<think>It is about Oslo, so", "never closes"),
        (DOCUMENT, "<think>It is about Oslo.</think>", "empty"),
        (DOCUMENT, "Sure! Here is a summary:", "empty"),
    ],
)
def test_a_summary_that_cannot_be_judged_does_not_pass(document, summary, cause):
    result = check(document, summary)
    assert not result.supported
    assert re.search(cause, result.warnings[0])


@pytest.mark.parametrize(
    ("document", "summary"),
    [
        (DOCUMENT, "4 million came."),
        (DOCUMENT, "Lisinopril, metformin, atorvastatin."),
        (DOCUMENT, "Mrs. Alvarez, Dr. Patel"),
        (DOCUMENT, "orla venn spoke."),
        (DOCUMENT, "ORLA VENN SPOKE IN OSLO."),
        ("Loss: Rs 40 lakh.", "Loss was Rs 40 lakh."),
        ("Chloé: u ok?\nAndré: ya, ttyl", "Chloé will ring André."),
    ],
)
def test_terse_english_and_english_in_one_case_are_judged(document, summary):
    assert check(document, summary).warnings == []


@pytest.mark.parametrize(
    ("row", "key", "cure"),
    [
        (GERMAN, "other_language", "--ner de_core_news_sm"),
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
    assert (
        cure in cli("filter", pairs, "--out", tmp_path / "kept.jsonl")[2] or key == "names_nothing"
    )


@pytest.mark.slow
def test_another_languages_pipeline_is_fetched_by_name_and_reads_it():
    summary = "Die Brücke kostet 3 Millionen Euro und steht in Italien."
    result = check(GERMAN["document"], summary, ner="de_core_news_sm")
    assert [(e.text, e.supported) for e in result.entities] == [
        ("3 Millionen Euro", True),
        ("Italien", False),
    ]
    assert result.warnings == []
    lower = check(GERMAN["document"], summary.lower(), ner="de_core_news_sm")
    assert "lower case" in lower.warnings[0]


def test_figures_are_always_counted_and_gate_unless_the_types_leave_them_out(cli, tmp_path):
    row = {"document": DOCUMENT, "hypothesis": "Orla Venn earned $900 billion."}
    rows, report = write_rows(tmp_path / "rows.jsonl", [row]), tmp_path / "report.html"
    status, out, _ = cli("score", rows, "--json", "--fail-under=1", "--report", report)
    result = json.loads(out)
    assert (status, result["strict"]["precision_source"]) == (1, 1)
    assert result["figures"]["counts"] == {"entities": 1, "unsupported": 1}
    assert result["names_and_figures"]["fully_supported"] == 0
    assert "<bdi>$900 billion</bdi>" in report.read_text()  # Among the most often flagged.
    assert re.search(r"MONEY +0.0% +of 1", cli("score", rows)[1])
    assert cli("score", rows, "--fail-under=1", "--types=names,numbers")[0] == 1
    assert cli("score", rows, "--fail-under=1", "--types=names")[0] == 0


def test_the_manuals_uses_of_it_work():
    scope = {"document": DOCUMENT, "answers": [ANSWER, "A firm did well.", "Orla Venn spoke."]}
    for block in re.findall(
        r"(?s)```python\n(.*?)```", (ROOT / "docs" / "checking.md").read_text()
    ):
        exec(block, scope)
    assert scope["best"] == "Orla Venn spoke."
    rewards = scope["reward"](scope["answers"], [DOCUMENT] * 3)
    assert rewards[0] < rewards[1] < rewards[2]


@pytest.mark.parametrize("name", ["verdicts", "verdicts-more"])
def test_the_small_cases_are_all_right(shared, name):
    result = agreement.cases(shared.parent / "cases" / f"{name}.jsonl")
    assert result["wrong"] == []
    assert result["cases"] > 30
