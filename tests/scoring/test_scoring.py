import json
import subprocess
import sys

import pytest

import factsum_jax
from factsum_jax.scoring import tables
from tests.helpers import ROOT, write_rows

ROWS = [
    {
        "document": "Talks were held in Paris and in Berlin.",
        "reference": "Talks were held in Paris, Madrid and Rome.",
        "hypothesis": "Talks were held in Paris and London.",
    },
    {
        "document": "It rained in Spain.",
        "reference": "It rained.",
        "hypothesis": "It rained in Spain.",
    },
    {"document": "It rained.", "reference": "It rained.", "hypothesis": ""},
]


def test_pooled_and_mean_metrics_of_a_worked_example(cli, tmp_path):
    status, out, _ = cli("score", write_rows(tmp_path / "rows.jsonl", ROWS), "--json")
    result = json.loads(out)
    assert (status, result["n"], result["empty_hypotheses"]) == (0, 3, 1)
    names = ("precision_source", "precision_target", "recall_target", "f1")
    assert [result["paper"][n] for n in names] == pytest.approx([2 / 3, 1 / 3, 1 / 3, 1 / 3])
    assert [result["paper"]["mean"][n] for n in names] == pytest.approx(
        [3 / 4, 1 / 4, 1 / 3, 2 / 7]
    )
    columns = ([row[key] for row in ROWS] for key in ("document", "hypothesis", "reference"))
    assert factsum_jax.score(*columns) == result


def test_the_terminal_opens_with_the_verdict_and_has_the_papers_metrics_lower(cli, tmp_path):
    _, out, _ = cli("score", write_rows(tmp_path / "rows.jsonl", ROWS))
    assert out.startswith("33.3% of the summaries pass")
    assert "Stopped: 1 for an unsupported name and 1 empty." in " ".join(out.split())
    (line,) = (line for line in out.splitlines() if "precision-source" in line)
    assert line.split()[:2] == ["precision-source", "66.7%"]


def test_scores_that_a_run_stored_before_there_were_verdicts_can_still_be_shown():
    stored = factsum_jax.score(["In Spain."], ["It rained in Spain."])
    del stored["passed"], stored["checked"], stored["words_per_summary"]
    stored["names_and_figures"] = {"fully_supported": 1.0}
    assert [name for name, cells in tables.statistics({"": stored}).rows if cells] == [
        "names",
        "precision-source",
    ]


def test_precision_and_recall_have_their_own_numerators():
    result = factsum_jax.score(["-"], ["Spain beat Italy, and Spain won."], ["Spain met Peru."])
    assert (result["paper"]["precision_target"], result["paper"]["recall_target"]) == (2 / 3, 1 / 2)


def test_a_ratio_with_nothing_to_count_is_null():
    metrics = factsum_jax.score(["It rained."], ["It rained."], ["It rained."])["paper"]
    assert {metrics[name] for name in metrics["mean"]} == {*metrics["mean"].values()} == {None}


def test_without_references_only_precision_source_is_given():
    metrics = factsum_jax.score(["In Spain."], ["It rained in Spain."])["paper"]
    assert (metrics["precision_source"], metrics["precision_target"], metrics["f1"]) == (
        1,
        None,
        None,
    )


def test_the_whole_of_a_long_source_is_searched():
    result = factsum_jax.score(["word " * 400_000 + "Spain"], ["It rained in Spain."])
    assert result["paper"]["precision_source"] == result["strict"]["precision_source"] == 1


def test_naming_less_is_seen_and_entities_are_broken_down():
    documents = ["John Doe is in Spain.", "word " * 200 + "Peru", "It rained."]
    result = factsum_jax.score(documents, ["John Smith is in Spain.", "It is in Peru.", "No."])
    strict = result["strict"]
    assert (result["entities_per_summary"], strict["fully_supported"]) == (1, 2 / 3)
    assert strict["by_type"]["PERSON"] == {"entities": 1, "unsupported": 1, "precision_source": 0}
    assert result["paper"]["by_type"]["PERSON"]["precision_source"] == 1
    by_length = [group["precision_source"] for group in strict["by_source_length"].values()]
    assert by_length == [1 / 2, 1, None, None]


def test_any_reference_supports_a_name_and_the_best_is_recalled():
    references = [["It rained.", "It rained in Spain and Italy.", "It rained in Peru."], None]
    result = factsum_jax.score(["", "-"], ["It rained in Spain and Peru.", "In Chad."], references)
    assert (result["strict"]["precision_target"], result["strict"]["recall_target"]) == (1, 1)
    assert result["rouge"]["rouge1"] == pytest.approx(5 / 6)
    assert (result["without_reference"], result["empty_documents"]) == (1, 1)


def test_dates_and_numbers_are_scored_on_request():
    columns = ["It cost £3m on Monday."], ["It cost £3 million on Tuesday."]
    assert factsum_jax.score(*columns)["entities_per_summary"] == 0
    by_type = factsum_jax.score(*columns, types="dates,numbers")["strict"]["by_type"]
    assert (by_type["MONEY"]["precision_source"], by_type["DATE"]["precision_source"]) == (1, 0)
    with pytest.raises(factsum_jax.InputError, match="does not recognise DRUG"):
        factsum_jax.score(*columns, types="names,drug")


@pytest.mark.parametrize(
    ("hypothesis", "flags", "status"),
    [
        ("John Smith is in Spain.", ["0.5"], 0),
        ("John Smith is in Spain.", ["51%"], 1),
        ("John Smith is in Spain.", ["90", "--matcher", "paper"], 0),
        ("", ["0.5"], 1),
    ],
)
def test_fail_under_sets_the_status_and_still_prints(cli, tmp_path, hypothesis, flags, status):
    row = {"document": "John Doe is in Spain.", "hypothesis": hypothesis}
    done = cli("score", write_rows(tmp_path / "a.jsonl", [row]), "--json", "--fail-under", *flags)
    assert (done[0], json.loads(done[1])["n"]) == (status, 1)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [(("a", "b"), "one string"), ((["a"], []), "1 documents but 0"), ((["a"], [7]), r"\[0\]")],
)
def test_columns_that_do_not_line_up_are_refused(columns, cause):
    with pytest.raises(factsum_jax.InputError, match=cause):
        factsum_jax.score(*columns)


@pytest.mark.parametrize(
    ("program", "absent"),
    [
        ("import factsum_jax.cli.main; factsum_jax.score(['a'], ['b'])", ["jax"]),
        ("from factsum_jax.cli.main import main; main(['score', '--help'])", ["spacy", "numpy"]),
        ("import factsum_jax.records.preparing.prepare", ["tensorflow_datasets", "jax", "nltk"]),
        (
            "import factsum_jax.decoding.summarizer, benchmarks.train, benchmarks.train_ours",
            ["spacy", "tensorflow_datasets", "ml_collections", "orbax"],
        ),
    ],
)
def test_each_layer_imports_only_what_it_needs(program, absent):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({absent}))"
    done = subprocess.run(
        [sys.executable, "-c", f"{blocked}; {program}"], capture_output=True, cwd=ROOT
    )
    assert done.returncode == 0, done.stderr.decode()
