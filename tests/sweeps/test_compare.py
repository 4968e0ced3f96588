"""A sweep's tables, from counts that are made up so that the right figures are known."""

import csv
import json

import numpy as np
import pytest

import factsum_jax
from factsum_jax.scoring.metrics import VerdictCounts
from factsum_jax.sweeps.arm_results import SETS, write_counts
from factsum_jax.sweeps.folder import SweepFolder
from tests.helpers import text_of

TRAINING = {"run": "r", "pairs": 9, "steps": 4, "tokens_per_step": 8, "epochs": 1.5}
TRAINING |= {"training_loss": [[1, 3.0], [4, 2.0]], "validation_loss": [[0, 4.0], [4, 2.5]]}


def rows(right, wrong_figures=0, documents=None):
    """Each summary and reference has four names, and so many of them are `right` in all ways."""

    def row(at, n):
        passes = int(n == 4 and not wrong_figures)
        verdict = VerdictCounts(1, passes, 1, 20, wrong_figures, 0, 4 + wrong_figures, n, passes)
        document = documents[at] if documents else at
        return [at, *[4, 4, n, n, n] * 2, *[n / 4] * 4, *verdict, document]

    return [row(at, int(n)) for at, n in enumerate(right)]


def write(path, *arms):
    """Each arm is its group, seed, alpha, and what it gets right on test and on validation."""
    folder, listed = SweepFolder(path), []
    for key, (group, seed, alpha, test, validation) in enumerate(arms):
        arm = {"name": f"{group},seed={seed}", "group": group, "series": "s", "settings": {}}
        listed.append(arm | {"alpha": alpha, "seed": seed, "key": f"k{key}", "error": None})
        if test is not None:
            sets = {"validation": validation, "test": test, "filtered_test": test[:1]}
            counts = {name: rows(right) for name, right in sets.items()}
            write_counts(folder.counts(group, f"k{key}"), TRAINING, counts)
    common = {"budget": {"steps": 4}, "matcher": "paper", "baseline": None}
    folder.describe(common | {"recogniser": {"name": "n", "version": "1"}, "arms": listed})
    return path


def table(path, *arms, **options):
    result = factsum_jax.sweep(workdir=write(path, *arms), table_only=True, **options)
    return result, {group["name"]: group for group in result["groups"]}


def difference(group):
    found = group["test"]["difference"]
    return found["strict"]["precision_source"], found["intervals"]["strict"]["precision_source"]


NOISY = np.random.RandomState(0).randint(4, size=200)


def test_a_gain_on_every_row_has_no_width_however_the_rows_vary(tmp_path):
    _, groups = table(tmp_path, ("a", 0, 0, NOISY, [1]), ("b", 0, 0, NOISY + 1, [1]))
    gain, interval = difference(groups["b"])
    assert [gain, *interval] == pytest.approx([0.25] * 3)
    low, high = groups["b"]["test"]["intervals"]["strict"]["precision_source"]
    assert high - low == pytest.approx(2 * 1.96 * (NOISY / 4).std() / 200**0.5, rel=0.1)
    assert (groups["a"]["test"]["difference"], groups["b"]["one_seed"]) == (None, True)


def test_seeds_give_a_mean_and_a_spread_and_widen_the_interval(tmp_path):
    arms = [("a", seed, 0, [2] * 50, [1]) for seed in range(3)]
    arms += [("b", seed, 0, [right] * 50, [1]) for seed, right in enumerate([1, 3, 4])]
    _, groups = table(tmp_path, *arms)
    found = groups["b"]["test"]
    assert found["paper"]["f1"] == pytest.approx(8 / 12)
    assert found["spread"]["paper"]["f1"] == pytest.approx(np.std([0.25, 0.75, 1], ddof=1))
    gain, (low, high) = difference(groups["b"])
    assert (gain, low < 0 < high, groups["b"]["one_seed"]) == (pytest.approx(1 / 6), True, False)


def test_luck_that_the_same_seeds_share_cancels(tmp_path):
    arms = [(g, seed, 0, [seed + up] * 5, [1]) for up, g in enumerate("ab") for seed in range(3)]
    assert difference(table(tmp_path, *arms)[1]["b"])[1] == pytest.approx([0.25, 0.25])


def test_alpha_is_chosen_on_validation_though_test_says_otherwise(tmp_path):
    arms = ("a", 0, 0, [4], [1]), ("b", 0, 0.2, [0], [3]), ("c", 0, 0.4, [4], [3])
    (series,) = table(tmp_path, *arms)[0]["alphas"]
    assert (series["chosen"], series["alpha"]) == ("b", 0.2)
    assert series["validation_f1"] == [0.25, 0.75, 0.75]


def test_no_alpha_is_chosen_while_one_is_unfinished(tmp_path):
    arms = ("a", 0, 0, [4], [1]), ("b", 0, 0.2, [0], [3]), ("c", 0, 0.4, None, None)
    (series,) = table(tmp_path, *arms)[0]["alphas"]
    assert (series["chosen"], series["validation_f1"]) == (None, [0.25, 0.75])


@pytest.mark.parametrize(
    ("budget", "change"),
    [({"steps": 4}, {"tokens_per_step": 16}), ({"epochs": 1.5}, {"epochs": 1})],
)
def test_a_budget_that_an_arm_did_not_get_is_not_claimed(tmp_path, budget, change):
    folder = SweepFolder(write(tmp_path, ("a", 0, 0, [1], [1]), ("b", 0, 0, [3], [1])))
    folder.describe(folder.description() | {"budget": budget})
    assert factsum_jax.sweep(workdir=tmp_path, table_only=True)["budget"] == budget
    write_counts(folder.counts("b", "k1"), TRAINING | change, dict.fromkeys(SETS, rows([1])))
    assert factsum_jax.sweep(workdir=tmp_path, table_only=True)["budget"] is None


def test_any_arm_may_be_the_baseline(tmp_path):
    arms = ("a", 0, 0, [1], [1]), ("b", 0, 0, [3], [1])
    assert difference(table(tmp_path, *arms, baseline="b")[1]["a"])[0] == -0.5
    with pytest.raises(factsum_jax.InputError, match="Choose among: a; b"):
        table(tmp_path, *arms, baseline="c")


def test_without_its_baseline_an_arm_has_figures_and_no_differences(tmp_path, cli):
    write(tmp_path, ("a", 0, 0, None, None), ("b", 0, 0, [3], [1]), ("b", 1, 0, None, None))
    status, out, _ = cli("sweep", "--workdir", tmp_path, "--table-only")
    assert (status, "75.0%" in out, "1 of 2" in out, "Differences" in out) == (0, True, True, False)


def test_the_page_answers_first_though_the_first_arm_has_failed(tmp_path, cli):
    arms = ("a", 0, 0, None, None), ("b", 0, 0, NOISY, [1]), ("c", 0, 0, NOISY + 1, [1])
    SweepFolder(write(tmp_path, *arms)).error("a,seed=0", "k0").parent.mkdir(parents=True)
    SweepFolder(tmp_path).error("a,seed=0", "k0").write_text("No memory.")
    status, out, _ = cli("sweep", "--workdir", tmp_path, "--table-only")
    page = text_of(tmp_path / "results.html")
    assert (status, "+25.0*" in out) == (1, True)
    assert page.index("c ranks first") < 100
    assert "25.0 points ahead of b, the next, and the 95% interval, 25.0 to 25.0" in page
    for said in "a,seed=0 failed: No memory.", "a has no result, so differences are from b.":
        assert (said in out, said in page) == (True, True)


def test_a_page_with_nothing_to_plot_explains_n_a_and_keeps_no_caption(tmp_path):
    write(tmp_path, ("a", 0, 0, [1], [1]), ("b", 0, 0.3, [1], [1]))
    for path in tmp_path.glob("counts/*"):
        write_counts(
            path, TRAINING, {name: [[0, *[0] * 14, 1, 1, 1, 9, *[0] * 4, 1, 0]] for name in SETS}
        )
    factsum_jax.sweep(workdir=tmp_path, table_only=True)
    page = text_of(tmp_path / "results.html")
    assert "No arm wins" in page
    assert "a and b are not ranked. For each, it writes no name or figure." in page
    assert "factsum sweep --train" in page
    assert "n/a means" in page
    assert [word for word in ("top right", "a ring", "interval", "Bold") if word in page] == []


def test_an_arm_that_invents_figures_loses_to_one_with_worse_names(tmp_path, cli):
    folder = SweepFolder(write(tmp_path, ("a", 0, 0, [3] * 9, [1]), ("b", 0, 0, [4] * 9, [1])))
    write_counts(folder.counts("b", "k1"), TRAINING, dict.fromkeys(SETS, rows([4] * 9, 4)))
    _, out, _ = cli("sweep", "--workdir", tmp_path, "--table-only")
    assert "a ranks first: 25.0% of its names and figures" in " ".join(out.split())
    assert str(tmp_path / "results.html") in out
    with (tmp_path / "results.csv").open(encoding="utf-8-sig") as file:
        row = next(r for r in csv.DictReader(file) if (r["arm"], r["set"]) == ("b", "test"))
    shown = "strict_precision_source", "figures_precision_source", "passed"
    assert [row[key] for key in shown] == ["1.0", "0.0", "0.0"]


def test_copies_of_a_document_do_not_narrow_an_interval(tmp_path):
    folder = SweepFolder(write(tmp_path, ("a", 0, 0, NOISY, [1])))
    once = factsum_jax.sweep(workdir=tmp_path, table_only=True)["groups"][0]["test"]
    copies = rows([*NOISY] * 3, documents=[*range(len(NOISY))] * 3)
    write_counts(folder.counts("a", "k0"), TRAINING, dict.fromkeys(SETS, copies))
    thrice = factsum_jax.sweep(workdir=tmp_path, table_only=True)["groups"][0]["test"]
    assert thrice["intervals"]["strict"] == once["intervals"]["strict"]


def test_counts_that_were_stored_without_figures_are_ranked_by_names_and_say_so(tmp_path, cli):
    for path in write(tmp_path, ("a", 0, 0, [1, 2], [1]), ("b", 0, 0, [3, 4], [1])).glob(
        "counts/*"
    ):
        stored = json.loads(path.read_text())
        old = {name: [row[:15] for row in stored[name]] for name in SETS}
        path.write_text(json.dumps(stored | old | {"columns": stored["columns"][:15]}))
    out = " ".join(cli("sweep", "--workdir", tmp_path, "--table-only")[1].split())
    assert "b ranks first: 12.5% of its names are not in the source" in out
    assert "stored no counts of figures" in out


def test_terminal_spreadsheet_json_and_page_agree_and_keep_names_as_text(tmp_path, cli):
    name = "=1+<b>"
    write(tmp_path, ("a", 0, 0, [1, 2], [1]), (name, 0, 0.3, [3, 4], [2]))
    _, out, _ = cli("sweep", "--workdir", tmp_path, "--table-only")
    with (tmp_path / "results.csv").open(encoding="utf-8-sig") as file:
        sheet = {(row["arm"], row["set"]): row for row in csv.DictReader(file)}
    page, whole = (tmp_path / "results.html").read_text(), sheet[f"'{name}", "test"]
    assert (whole["strict_f1"], whole["rouge1_difference_low"]) == ("0.875", "0.5")
    assert (sheet[f"'{name}", "filtered_test"]["strict_f1"], whole["one_seed"]) == ("0.75", "True")
    assert difference(json.loads((tmp_path / "results.json").read_text())["groups"][1])[0] == 0.5
    for shown in "87.5%", "+50.0", "(one seed)", "a budget of 4 steps", "Alpha 0.3 is chosen":
        assert (shown in out, shown in page) == (True, True), shown
    assert ("<b>" in page, "=1+&lt;b&gt;" in page) == (False, True)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 2}, "Upgrade factsum"), ({"test": [[0, 1]]}, "is damaged")],
)
def test_counts_that_cannot_be_read_are_named(tmp_path, change, message):
    (path,) = write(tmp_path, ("a", 0, 0, [1], [1])).glob("counts/*")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(factsum_jax.InputError, match=f"{path.name}.*{message}"):
        factsum_jax.sweep(workdir=tmp_path, table_only=True)


def test_a_mistyped_folder_is_not_made(tmp_path, cli):
    status, _, err = cli("sweep", "--workdir", tmp_path / "none", "--table-only")
    assert (status, "has no sweep.json" in err, list(tmp_path.iterdir())) == (2, True, [])
