"""Several systems side by side: joining them, and the intervals of their differences."""

import json

import numpy as np
import pytest

import factsum_jax
from factsum_jax.scoring.bootstrap import Sample, interval, resampled_sums
from tests.helpers import write_rows

DOCUMENTS = ["It rained in Spain.", "It snowed in Norway.", "It was dry in Peru."]
REFERENCES = ["Rain fell in Spain.", "Snow fell in Norway.", "No rain fell in Peru."]
SYSTEMS = {"good": DOCUMENTS, "bad": ["It rained in Spain.", "It snowed in Italy.", ""]}


def rows(**columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def lines(path, texts):
    path.write_text("".join(f"{text}\n" for text in texts))
    return path


def whole_files(folder):
    common = {"id": [1, 2, 3], "source": DOCUMENTS, "target": REFERENCES}
    good, bad = (rows(**common, prediction=texts) for texts in SYSTEMS.values())
    return [write_rows(folder / "good.jsonl", good), write_rows(folder / "bad.jsonl", bad[::-1])]


def columns_of_one_file(folder):
    table = write_rows(folder / "a.jsonl", rows(text=DOCUMENTS, summary=REFERENCES, **SYSTEMS))
    return [table, "--hypothesis-column", "good", "--hypothesis-column", "bad"]


def shared_documents(folder):
    corpus = rows(id=[7, 8, 9], document=DOCUMENTS, summary=REFERENCES)
    good = write_rows(folder / "good.jsonl", rows(id=[7, 8, 9], summary=DOCUMENTS))
    bad = lines(folder / "bad.csv", ["id,output", "9,", *map("{},{}".format, "78", SYSTEMS["bad"])])
    return [good, bad, "--documents", write_rows(folder / "test.jsonl", corpus)]


def fairseq_files(folder):
    shared = [lines(folder / "test.source", DOCUMENTS), lines(folder / "test.target", REFERENCES)]
    return [*shared, *(lines(folder / f"{name}.hypo", texts) for name, texts in SYSTEMS.items())]


@pytest.mark.parametrize(
    "layout", [whole_files, columns_of_one_file, shared_documents, fairseq_files]
)
def test_every_layout_gives_what_plain_lists_give(cli, tmp_path, layout):
    status, out, err = cli("score", *layout(tmp_path), "--json")
    assert status == 0, err
    assert json.loads(out) == factsum_jax.score(DOCUMENTS, SYSTEMS, REFERENCES)


def test_a_hypo_file_finds_its_source_and_target(tmp_path):
    fairseq_files(tmp_path)
    found = factsum_jax.score_file(lines(tmp_path / "test.hypo", SYSTEMS["bad"]))
    assert found == factsum_jax.score(DOCUMENTS, SYSTEMS["bad"], REFERENCES)


def test_a_difference_is_the_later_system_less_the_earlier():
    result = factsum_jax.score(DOCUMENTS, SYSTEMS, REFERENCES)
    (difference,) = result["differences"]
    assert (difference["system"], difference["baseline"]) == ("bad", "good")
    assert difference["strict"]["precision_source"] == 1 / 2 - 1
    assert difference["entities_per_summary"] == pytest.approx(2 / 3 - 1)


def test_differences_are_paired_so_a_system_never_differs_from_itself():
    result = factsum_jax.score(DOCUMENTS, {"a": SYSTEMS["bad"], "b": SYSTEMS["bad"]})
    assert result["systems"]["a"]["intervals"]["strict"]["precision_source"] == [0, 1]
    assert result["differences"][0]["intervals"]["strict"]["precision_source"] == [0, 0]


def test_an_interval_is_seeded_and_as_wide_as_theory_says():
    table = (np.arange(10_000) % 5 == 0).astype(float)[:, None]
    sample = Sample(table, np.arange(10_000))
    first, again, other = (
        interval(resampled_sums([sample], 1000, seed)[0][:, 0] / 10_000) for seed in (0, 0, 1)
    )
    assert first == again != other
    assert first == pytest.approx([0.2 - 1.96 * 0.004, 0.2 + 1.96 * 0.004], abs=0.001)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"id": 2}, "bad.jsonl, row 2: the id 2 is repeated"),
        ({"id": 4}, "good.jsonl, row 3: the id 3 is not in"),
        ({"source": "Another."}, "the document of id 3 is not"),
        ({"output": "Two."}, "could each be the hypothesis"),
    ],
)
def test_files_that_do_not_line_up_name_the_first_case(cli, tmp_path, change, cause):
    good, bad = whole_files(tmp_path)
    first, *rest = map(json.loads, bad.read_text().splitlines())
    status, _, err = cli("score", good, write_rows(bad, [first | change, *rest]))
    assert status == 2
    assert cause in err


def test_unequal_line_counts_name_the_first_line_with_no_partner(cli, tmp_path):
    files = fairseq_files(tmp_path)
    for given in [*files, lines(tmp_path / "test.hypo", DOCUMENTS[:2])], [tmp_path / "test.hypo"]:
        status, _, err = cli("score", *given)
        assert (status, "3 has no partner" in err) == (2, True)


def test_common_ids_are_scored_and_the_rest_counted(cli, tmp_path):
    good, bad = whole_files(tmp_path)
    lines(bad, bad.read_text().splitlines()[1:])
    result = json.loads(cli("score", good, bad, "--common-ids", "--json")[1])
    assert (result["n"], result["left_out"]) == (2, {str(good): 1})


@pytest.mark.slow
def test_the_filtered_bart_gains_precision_source_and_pays_in_recall(shared):
    names = ["outputs_bart", "outputs_pegasus", "outputs_bart_filtered"]
    result = factsum_jax.score_file([shared / "xsum" / f"{name}.jsonl.gz" for name in names])
    expected = json.loads((shared / "xsum" / "expected_counts.json").read_text())
    for name in names:
        assert result["systems"][name]["paper"]["counts"] == expected[name]
    for difference in result["differences"][1:]:
        for intervals in map(difference["intervals"].get, ["strict", "paper"]):
            assert intervals["recall_target"][1] < 0 < intervals["precision_source"][0]


def test_a_later_row_may_have_more_numbered_references(tmp_path):
    first = {"document": DOCUMENTS[0], "hypothesis": REFERENCES[0], "ref1": REFERENCES[0]}
    second = first | {"ref1": "Nothing.", "ref2": REFERENCES[0]}
    result = factsum_jax.score_file(write_rows(tmp_path / "a.jsonl", [first, second]))
    assert result["rouge"]["rouge1"] == 1


def test_a_title_does_not_make_stray_quotes_join_the_rows_of_a_tsv(tmp_path):
    table = ["Results", "document\thypothesis", 'In Spain.\t"In Spain.', 'In Peru.\tIn Peru."']
    assert factsum_jax.score_file(lines(tmp_path / "a.tsv", table))["n"] == 2


def test_a_csv_of_one_column_may_hold_an_empty_summary(cli, tmp_path):
    system = lines(tmp_path / "a.csv", ["prediction", "In Spain.", '""', "", "In Peru."])
    documents = lines(tmp_path / "documents.txt", DOCUMENTS)
    _, out, notes = cli("score", system, "--documents", documents, "--json")
    assert (json.loads(out)["n"], json.loads(out)["empty_hypotheses"]) == (3, 1)
    assert "taken in the order of" in notes


def test_fairseqs_references_can_be_left_out(tmp_path):
    *_, system = fairseq_files(tmp_path)
    system = system.rename(tmp_path / "test.hypo")
    assert factsum_jax.score_file(system)["has_references"]
    assert not factsum_jax.score_file(system, columns={"reference": ""})["has_references"]


def test_utf_16_without_its_mark_asks_for_the_encoding(tmp_path):
    (system := tmp_path / "a.txt").write_text("\n".join(DOCUMENTS), "utf-16-le")
    with pytest.raises(factsum_jax.InputError, match="--encoding"):
        factsum_jax.score_file(system, documents=lines(tmp_path / "documents.txt", DOCUMENTS))


def test_arrays_score_as_lists_and_dicts_are_refused():
    columns = DOCUMENTS, SYSTEMS["bad"], REFERENCES
    assert factsum_jax.score(*map(np.array, columns)) == factsum_jax.score(*columns)
    with pytest.raises(factsum_jax.InputError, match="documents is a dict"):
        factsum_jax.score(dict(zip("abc", DOCUMENTS, strict=True)), SYSTEMS["bad"])


@pytest.mark.parametrize("stream", ["-", "/dev/stdout"])
def test_details_are_not_written_over_a_stream(stream):
    with pytest.raises(factsum_jax.InputError, match="Name a file"):
        factsum_jax.score(DOCUMENTS, DOCUMENTS, details=stream)
