"""One verdict on each summary, and the gate, the ranks and the groups that are made of it."""

import csv
import json
from datetime import date, timedelta

import pytest

import factsum_jax
from factsum_jax import InputError
from factsum_jax.corpus import reader
from tests.helpers import read_rows, write_rows

DOCUMENT = "Edda Voss sold the mill in Tarn for $4 million. The buyers will reopen it soon."
RIGHT = "Edda Voss sold the mill in Tarn for $4 million."
SUMMARIES = {
    RIGHT: [],
    "The buyers will reopen the mill.": [],
    "Here is a summary:\n- **Edda Voss** sold it in _Peru_": ["names"],
    "Edda Voss got $9 million.": ["figures"],
    "Ilan Roth got $9 million.": ["names", "figures"],
    " ": ["empty"],
    "Sure! Here is a summary:": ["empty"],
    "<think>Edda Voss sold": ["cut_off"],
    "Error: upstream request timed out": ["not_judged"],
    "I'm sorry, but I can't help with that.": ["not_judged"],
    "这家工厂已经被卖给了新的买家。": ["not_judged"],
}


def assert_all_agree(tmp_path, path, **options):
    result = factsum_jax.score_file(path, verdicts=tmp_path / "verdicts.jsonl", **options)
    lines = read_rows(tmp_path / "verdicts.jsonl")
    rows = (row.fields for row in reader.read_rows(path))
    for row, line in zip(rows, lines, strict=True):
        checked = factsum_jax.check(row["document"], row["hypothesis"], **options)
        flagged = [entity.text for entity in checked.unsupported]
        assert (line["passed"], line["unsupported"]) == (checked.supported, flagged)
    assert result["passed"] == sum(line["passed"] for line in lines) / len(lines)
    return result, lines


def file_of(tmp_path, summaries):
    rows = [{"document": DOCUMENT, "hypothesis": text} for text in summaries]
    return write_rows(tmp_path / "a.jsonl", rows)


def test_a_row_passes_when_check_passes_it_and_the_rest_say_why_not(tmp_path):
    result, lines = assert_all_agree(tmp_path, file_of(tmp_path, SUMMARIES))
    assert [line["stopped_by"] for line in lines] == list(SUMMARIES.values())
    stopped = {"names": 2, "figures": 2, "empty": 2, "failed": 0, "cut_off": 1, "not_judged": 3}
    assert (result["stopped"], result["nothing_to_check"]) == (stopped, 1)
    assert assert_all_agree(tmp_path, tmp_path / "a.jsonl", types="names")[0]["passed"] == 3 / 11


LABELLED = "ragtruth", "diasumfact", "bump", "defacto", "summedits"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["chat_outputs/news", *(f"labelled/{name}" for name in LABELLED)])
def test_they_agree_on_every_row_of_real_summaries(shared, tmp_path, name):
    assert 0 < assert_all_agree(tmp_path, shared / f"{name}.jsonl.gz")[0]["passed"] < 1


def test_an_error_is_not_taken_for_a_summary_of_a_long_source_that_has_its_words():
    filler = "The mill stood by the river. " * 20
    document = filler.join(["A request came.", "It was an error.", "They rowed upstream."])
    assert not factsum_jax.check(document, "Error: upstream request timed out")
    assert factsum_jax.check(document, "A mill stands on a river.")


def test_plain_text_has_the_same_paper_counts_whether_cleaning_is_on_or_off():
    texts = ["Edda Voss sold it\nTarn  mourns .\n\nPeru", " Mr Voss of Tarn\tMill Ltd won"]
    on, off = (
        factsum_jax.score([DOCUMENT] * 2, texts, texts[::-1], clean=c) for c in (True, False)
    )
    assert on == off | {"cleaned": True}


def test_details_list_figures_with_their_places_in_the_summary_as_it_was_given(tmp_path):
    summary = "## Summary\n\n* **Edda Voss** got *$9 million*"
    factsum_jax.score([DOCUMENT], [summary], ["Edda Voss sold."], details=tmp_path / "d.jsonl")
    rows = read_rows(tmp_path / "d.jsonl")
    (figure,) = (row for row in rows if row["matcher"] == "figures")
    assert (figure["entity"], figure["supported"]) == ("$9 million", False)
    for row in rows:
        prefix, key = (
            ("", "entity") if row["found_in"] == "hypothesis" else ("evidence_", "evidence")
        )
        assert summary[row[f"{prefix}start"] : row[f"{prefix}end"]] == row[key]


def test_verdicts_stay_text_in_a_spreadsheet(cli, tmp_path):
    rows = [{"m": "=1+1", "document": DOCUMENT, "hypothesis": "Ilan Roth got $9 million."}]
    cli("score", write_rows(tmp_path / "a.jsonl", rows), "--by=m", "--verdicts", tmp_path / "v.csv")
    (row,) = csv.DictReader((tmp_path / "v.csv").read_text("utf-8-sig").splitlines())
    assert (row["group"], row["unsupported"]) == ("'=1+1", "Ilan Roth; $9 million")
    assert cli("score", tmp_path / "a.jsonl", "--verdicts", tmp_path / "a.jsonl")[0] == 2


@pytest.mark.parametrize(
    ("summaries", "flags", "gate"),
    [
        ([RIGHT] * 4, [], 1),
        ([RIGHT, "Edda Voss got $9 million."], [], 4 / 5),
        (
            [RIGHT, "", "Error: upstream request timed out", "这家工厂已经被卖给了新的买家。"],
            [],
            1 / 4,
        ),
        ([RIGHT, "Ilan Voss got $9 million.", ""], [], 3 / 5 * 2 / 3),
        ([RIGHT, "Ilan Voss got $9 million.", ""], ["--matcher=paper"], 3 / 4 * 2 / 3),
    ],
)
def test_the_gate_is_the_supported_share_times_the_share_that_was_checked(
    cli, tmp_path, summaries, flags, gate
):
    path = file_of(tmp_path, summaries)
    assert cli("score", path, *flags, f"--fail-under={gate}")[0] == 0
    assert gate == 1 or cli("score", path, *flags, f"--fail-under={gate + 0.001}")[0] == 1


def ranking(**systems):
    columns = {name: (texts * 10)[:10] for name, texts in systems.items()}
    return factsum_jax.score([f"{DOCUMENT} {'x' * at}" for at in range(10)], columns)["ranking"]


def test_systems_are_ranked_by_names_and_figures_together():
    found = ranking(figures=["Edda Voss got $9 million."], names=[RIGHT, RIGHT.replace("Ta", "Bo")])
    assert (found["order"], found["lead"]["over"]) == (["names", "figures"], "figures")


def test_saying_less_wins_nothing():
    sound = [RIGHT] * 9 + ["Edda Voss got $9 million."]
    quiet = [RIGHT] + ["The buyers will reopen the mill soon."] * 9
    found = ranking(terse=["Edda Voss."], quiet=quiet, gaps=[RIGHT, RIGHT, ""], sound=sound)
    assert (found["order"], list(found["not_ranked"])) == (["sound", "gaps"], ["terse", "quiet"])
    assert ranking(loops=["It was in Peru. " * 50], sound=[RIGHT])["order"] == ["sound", "loops"]


def test_copies_of_a_document_do_not_narrow_an_interval():
    documents = [f"{DOCUMENT} {'x' * at}" for at in range(20)]
    summaries = [RIGHT, "It was in Peru."] * 10
    once, often = (factsum_jax.score(documents * n, summaries * n) for n in (1, 5))
    assert (often["documents"], often["intervals"]["passed"]) == (20, once["intervals"]["passed"])
    assert factsum_jax.score([DOCUMENT] * 20, summaries)["intervals"]["passed"] is None


def test_groups_are_scored_as_they_would_be_alone_and_may_share_ids(cli, tmp_path):
    texts = {
        "ours": [RIGHT, RIGHT, "It was in Peru."],
        "theirs": [RIGHT, "", "It cost $9 million."],
    }
    answers = [{"id": at, "Model": m, "output": t} for m in texts for at, t in enumerate(texts[m])]
    documents = [{"id": at, "document": f"{DOCUMENT} {'x' * at}"} for at in range(3)]
    files = write_rows(tmp_path / "a.jsonl", answers), write_rows(tmp_path / "d.jsonl", documents)
    command = "score", files[0], "--documents", files[1]
    result = json.loads(cli(*command, "--by=model", "--json")[1])
    for name, own in texts.items():
        alone = factsum_jax.score([row["document"] for row in documents], own)
        assert result["groups"][name].items() <= alone.items()
    assert (result["passed"], result["trend"]) == (1 / 2, None)
    assert "By model: ours ranks first" in cli(*command, "--by=model")[1]
    assert "pass --by" in cli(*command)[2]
    assert 'No file has a "week" field' in cli("score", file_of(tmp_path, [RIGHT]), "--by=week")[2]


def test_the_summaries_own_column_makes_the_groups_and_a_row_may_lack_it(tmp_path):
    documents = [{"id": at, "day": "old", "document": DOCUMENT} for at in range(2)]
    answers = [{"id": 0, "output": RIGHT}, {"id": 1, "day": "new", "output": RIGHT}]
    files = write_rows(tmp_path / "a.jsonl", answers), write_rows(tmp_path / "d.jsonl", documents)
    result = factsum_jax.score_file(files[0], documents=files[1], by="day")
    assert {name: own["passed"] for name, own in result["groups"].items()} == {
        "new": 1,
        "(none)": 1,
    }


@pytest.mark.parametrize(
    "spelt",
    [
        date.isoformat,
        lambda day: (day - date(1899, 12, 30)).days,
        lambda day: day.strftime("Week %V"),
        lambda day: day.strftime("%G-W%V"),
        lambda day: day.strftime("%d/%m/%Y"),
        lambda day: f"{day}T09:30:00Z",
        lambda day: 86_400_000 * (day - date(1970, 1, 1)).days,
    ],
)
def test_dates_are_put_in_order_and_get_a_trend(tmp_path, spelt):
    rows = [
        {
            "week": spelt(date(2031, 1, 6) + timedelta(weeks=week)),
            "document": f"{DOCUMENT} {'x' * at}",
            "hypothesis": RIGHT if at >= 2 * week else "It was in Peru.",
        }
        for week in (3, 0, 4, 1, 2)
        for at in range(10)
    ]
    result = factsum_jax.score_file(write_rows(tmp_path / "a.jsonl", rows), by="week")
    assert [own["passed"] for own in result["groups"].values()] == [1, 0.8, 0.6, 0.4, 0.2]
    assert (result["trend"]["passed"], result["trend"]["per"]) == (pytest.approx(-0.2), "week")
    assert result["trend"]["interval"][1] < 0


def test_many_days_are_grouped_by_week_and_too_many_labels_are_refused():
    days = [date(2031, 1, 6) + timedelta(days=at) for at in range(210)]
    columns = [DOCUMENT] * 210, [RIGHT] * 210
    assert len(factsum_jax.score(*columns, by=days)["groups"]) == 30
    with pytest.raises(InputError, match="210 different values"):
        factsum_jax.score(*columns, by=range(210))
    unclear = factsum_jax.score(*columns, by=["01/02/2031", "03/02/2031"] * 105)
    assert (len(unclear["groups"]), unclear["trend"]) == (2, None)


def test_many_systems_with_long_names_fit_a_terminal(cli, tmp_path):
    names = [f"our-team/bart-large-xsum-filtered-with-a-long-name-{at}" for at in range(6)]
    texts = list(SUMMARIES)
    rows = [
        {"document": f"{DOCUMENT} {'x' * at}", "reference": RIGHT, "half": at % 2}
        | {name: texts[(at + n) % len(texts)] for n, name in enumerate(names)}
        for at in range(12)
    ]
    flags = [f"--hypothesis-column={name}" for name in names]
    _, out, _ = cli("score", write_rows(tmp_path / "a.jsonl", rows), *flags, "--by=half")
    assert max(map(len, out.splitlines())) <= 100
    assert all(name in "".join(out.split()) for name in names)


def test_a_mixed_file_names_each_of_its_languages():
    texts = ["افتتحت الشركة مصنعا جديدا في المدينة هذا الأسبوع", "这家工厂已经被卖给了新的买家。"]
    (warning,) = factsum_jax.score([DOCUMENT] * 300, [texts[0]] * 200 + [texts[1]] * 100)[
        "warnings"
    ]
    assert "seem to be Arabic and Chinese" in warning
