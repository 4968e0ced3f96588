"""Whole sweeps, on a corpus that a small model can learn by heart."""

import json
import shutil
import subprocess

import jax
import pytest

import factsum_jax
from factsum_jax.settings.keys import flatten
from factsum_jax.sweeps import jobs, work
from tests.commands.test_run import INVENTED, PAIRS
from tests.helpers import SAMPLE, command, outcome, read_rows, write_rows

HALF_TRUE = {"document": "The river in Paris rose.", "summary": "Floods hit Paris.\nTokyo is dry."}
ARMS = [
    {"name": "baseline", "filter": False, "alpha": 0},
    {"name": "bio", "alpha": 0.5},
    {"name": "guard", "alpha": 0.5, "decoding.guard": True},
    {"name": "other", "alpha": 0.2, "seed": 1, "optimizer.learning_rate": 0.02},
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    splits = {"train": [*PAIRS, INVENTED], "validation": PAIRS[:4]}
    splits["test"] = [PAIRS[2], INVENTED, HALF_TRUE, PAIRS[1]]
    return {name: write_rows(folder / f"{name}.jsonl", rows) for name, rows in splits.items()}


@pytest.fixture(scope="module")
def config(small_config):
    settings = {"steps": 100, "checkpoint_every": 100, "evaluation.every": 100}
    settings |= {"optimizer.learning_rate": 0.01, "regularization.dropout": 0.01}
    settings |= {"decoding.max_length": 20}  # Room for a whole name.
    return flatten(small_config) | settings


@pytest.fixture(scope="module")
def swept(tmp_path_factory, files, config):
    """The folder, the result, and what was compiled for each arm."""
    folder, compiled, attempt = tmp_path_factory.mktemp("sweep"), [], work.Worker._attempt

    def note(event, seconds, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            compiled[-1].append(details["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(note)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(work.Worker, "_attempt", lambda *it: (compiled.append([]), attempt(*it)))
        result = factsum_jax.sweep(config, workdir=folder, arms=ARMS, **files)
    jax.monitoring.unregister_event_duration_listener(note)
    assert [arm["error"] for arm in result["arms"]] == [None] * len(ARMS)
    return folder, result, dict(zip((arm["name"] for arm in ARMS), compiled, strict=True))


@pytest.fixture
def again(swept, files, config, tmp_path):
    """Goes on in a copy, and says which of its runs' logs and counts were written."""
    folder = shutil.copytree(swept[0], tmp_path / "copy")

    def stamps():
        paths = [*folder.glob("runs/*/metrics.jsonl"), *folder.glob("counts/*")]
        return {(path.relative_to(folder).parts[:2], path.stat().st_mtime_ns) for path in paths}

    def go_on(arms=ARMS, **changes):
        before = stamps()
        result = factsum_jax.sweep(config, workdir=folder, arms=arms, **files | changes)
        written = (f"{kind}/{name.rpartition('-')[0]}" for (kind, name), _ in stamps() - before)
        return result, sorted(written)

    go_on.folder = folder
    return go_on


def by_name(result):
    return {arm["group"]: arm for arm in result["arms"]}


def test_arms_share_one_preparation_and_the_guard_needs_no_model_of_its_own(swept):
    folder, arms = swept[0], by_name(swept[1])
    assert [len(list(folder.glob(f"{kind}/*/"))) for kind in ("prepared", "runs")] == [1, 3]
    assert arms["guard"]["run"] == arms["bio"]["run"]
    rows = {name: read_rows(*folder.glob(f"outputs/{name}-*/test.jsonl")) for name in arms}
    assert (rows["bio"][1].get("blocked"), bool(rows["guard"][1]["blocked"])) == (None, True)
    assert [(arm["pairs"], arm["steps"]) for arm in arms.values()] == [(25, 100), *[(24, 100)] * 3]


def test_another_alpha_seed_and_rate_compile_nothing(swept):
    assert (bool(swept[2]["baseline"]), swept[2]["other"]) == (True, [])


def test_an_arm_is_the_run_that_it_would_be_alone(swept, files, config, tmp_path):
    overrides = {key: value for key, value in ARMS[-1].items() if key != "name"}
    alone = factsum_jax.run(**files, out=tmp_path, config=config, overrides=overrides)
    arm = by_name(swept[1])["other"]
    assert outcome(swept[0] / "runs" / arm["run"]) == outcome(tmp_path)
    assert 0 < alone["paper"]["precision_source"] < 1
    overrides["evaluation.filter"] = True
    part = factsum_jax.run(**files, out=tmp_path, config=config, overrides=overrides)
    assert swept[1]["rows"] == {"validation": 4, "test": alone["n"], "filtered_test": part["n"]}
    assert part["paper"]["recall_target"] > alone["paper"]["recall_target"]
    for name, scored in ("test", alone), ("filtered_test", part):
        found = flatten(arm[name])
        assert found == pytest.approx({key: flatten(scored)[key] for key in found})


def test_again_it_does_nothing_and_a_new_arm_costs_only_itself(swept, again):
    result, written = again()
    assert (written, result["groups"]) == ([], swept[1]["groups"])
    renamed = [ARMS[0] | {"name": "plain"}, *ARMS[1:]]
    added = [{"name": "greedy", "alpha": 0.5, "decoding.beams": 1}, {"name": "new", "steps": 2}]
    result, written = again([*added, *renamed])
    assert written == ["counts/greedy", "counts/new", "runs/new"]
    assert (result["budget"], by_name(result)["plain"]["status"]) == (None, "finished")


def test_new_test_rows_are_scored_with_the_models_that_are_there(again, tmp_path):
    result, written = again(ARMS[:1], test=write_rows(tmp_path / "new.jsonl", PAIRS[:2]))
    assert (written, result["rows"]["test"]) == (["counts/baseline"], 2)


def test_the_table_rebuilds_from_counts_that_hold_no_text(swept, tmp_path):
    shutil.copy(swept[0] / "sweep.json", tmp_path)
    shutil.copytree(swept[0] / "counts", tmp_path / "counts")
    stored = "".join(path.read_text() for path in tmp_path.glob("*/*"))
    assert ("rouge1" in stored, "river" in stored, "Paris" in stored) == (True, False, False)
    assert factsum_jax.sweep(workdir=tmp_path, table_only=True)["groups"] == swept[1]["groups"]
    assert (tmp_path / "results.csv").read_bytes() == (swept[0] / "results.csv").read_bytes()


def test_the_page_has_each_chart_and_each_arms_summary(swept, again):
    assert "Against alpha" not in (swept[0] / "results.html").read_text()
    again([*ARMS, {"name": "lower", "alpha": 0.1}])  # The first to differ from another in it alone.
    page = (again.folder / "results.html").read_text()
    for title in "Differences from baseline", "Validation loss", "against ROUGE-1", "Against alpha":
        assert title in page
    assert page.count("<dt>guard</dt>") == 4
    assert '<mark class="supported">London</mark>' in page


def test_a_failed_arm_stops_no_other_and_is_tried_again(again, files, config, cli, monkeypatch):
    arms = [{"name": "unsound", "model": str(again.folder)}]
    arms += [{"name": f"beams{n}", "alpha": 0.5, "decoding.beams": n} for n in (3, 1)]
    path = again.folder.with_name("config.json")
    path.write_text(json.dumps(config | {"sweep": arms}))
    words = ["sweep", "--config", path, "--workdir", again.folder]
    words += [f"--{name}={file}" for name, file in files.items()]
    with monkeypatch.context() as patch:
        real = work._pipeline
        patch.setattr(
            work, "_pipeline", lambda r, c: real(r, c) if c.decoding.beams == 1 else 1 / 0
        )
        status, out, err = cli(*words)
    assert (status, "2 arm(s) failed" in err) == (1, True)
    assert "beams3 failed: ZeroDivisionError" in out
    assert "unsound failed" in (again.folder / "results.html").read_text()
    result, written = again(arms)
    assert [arm["status"] for arm in result["arms"]] == ["failed", "finished", "finished"]
    assert written == ["counts/beams3"]


def test_one_arm_runs_alone_by_its_name_or_its_number(again):
    for path in again.folder.glob("counts/*"):
        path.unlink()
    assert again(arm="guard")[1] == ["counts/guard"]
    result, written = again(arm=0)
    assert (written, result["failed"]) == (["counts/baseline"], 0)
    assert [arm["status"] for arm in result["arms"]] == ["finished", "unfinished"] * 2


def test_a_new_guard_writes_the_guarded_arms_again_and_trains_nothing(again, monkeypatch):
    monkeypatch.setattr(jobs, "GUARD_VERSION", jobs.GUARD_VERSION + 1)
    assert again()[1] == ["counts/guard"]


def test_new_rules_score_an_arm_again_and_train_nothing(again, monkeypatch):
    monkeypatch.setattr(jobs, "RULES", jobs.RULES + 1)
    assert again(ARMS[:1])[1] == ["counts/baseline"]


def test_another_matcher_prepares_again_and_is_judged_on_the_same_rows(swept, again):
    result, _ = again([ARMS[0], {"data.matcher": "strict", "steps": 1}])
    manifests = [json.loads(p.read_text()) for p in again.folder.glob("prepared/*/manifest.json")]
    assert sorted(each["settings"]["matcher"] for each in manifests) == ["paper", "strict"]
    assert (result["rows"], result["failed"]) == (swept[1]["rows"], 0)


def test_a_prepared_folder_serves_the_same_arms_and_no_other_matcher(swept, again, files):
    (data,) = swept[0].glob("prepared/*/")
    result, written = again([*ARMS, {"data.matcher": "strict"}], data=data, **dict.fromkeys(files))
    assert (written, result["groups"][:-1]) == ([], swept[1]["groups"])
    assert "was prepared otherwise" in result["arms"][-1]["error"]


def test_an_arm_is_not_named_after_a_matcher_that_its_folder_lacks(files, config, tmp_path):
    strict = {"data.matcher": "strict"}
    factsum_jax.prepare(**files, out=tmp_path / "data", config=config, overrides=strict)
    vary = {"data.matcher": ["paper", "strict"]}
    with pytest.raises(factsum_jax.InputError, match="was prepared otherwise"):
        factsum_jax.sweep(config, workdir=tmp_path / "w", data=tmp_path / "data", vary=vary)


def test_an_arm_that_turns_off_what_its_folder_has_is_refused(files, config, tmp_path):
    prefix = {"data.prefix": "Summarise: "}
    factsum_jax.prepare(**files, out=tmp_path / "data", config=config, overrides=prefix)
    with pytest.raises(factsum_jax.InputError, match="was prepared otherwise"):
        factsum_jax.sweep(
            config, workdir=tmp_path / "w", data=tmp_path / "data", arms=[{"data.prefix": None}]
        )


def test_a_recogniser_that_changed_since_preparing_is_refused(files, config, tmp_path):
    (terms := tmp_path / "terms.txt").write_text("Paris")
    factsum_jax.prepare(**files, out=tmp_path / "data", config=config | {"data.ner": terms})
    terms.write_text("Paris\nTokyo")
    with pytest.raises(factsum_jax.InputError, match="has changed since"):
        factsum_jax.sweep(config, workdir=tmp_path / "w", data=tmp_path / "data")


@pytest.fixture
def planned(files, config, tmp_path, monkeypatch):
    """The arms that a sweep would run."""
    monkeypatch.setattr(work.Worker, "finish", lambda *_: None)

    def plan(arms, overrides=None, **options):
        options |= {"workdir": tmp_path, "arms": arms, "overrides": overrides}
        return factsum_jax.sweep(config, **files, **options)["arms"]

    return plan


@pytest.mark.parametrize(
    ("arm", "overrides", "is_same"),
    [
        ({}, {"precision": "bfloat16"}, False),
        ({}, {"decoding.beams": 3}, False),
        ({}, {"epochs": 9, "log_every": 7, "decoding.batch_size": 2}, True),
        ({}, {"decoding.guard": False}, True),
        ({"precision": "float32"}, {"precision": "bfloat16"}, True),
        ({"attention": "plain"}, {"attention": "plain"}, True),
    ],
)
def test_a_result_is_used_again_just_when_it_would_be_the_same(planned, arm, overrides, is_same):
    assert (planned(arm)[0]["key"] == planned(arm, overrides)[0]["key"]) == is_same


def test_another_model_ahead_of_an_arm_does_not_undo_it(planned, small_t5):
    assert planned({})[0]["key"] == planned([{"model": str(small_t5)}, {}])[1]["key"]


def test_seeds_alone_are_tried_in_the_papers_arms(planned):
    assert len(planned(None, vary={"seed": [0, 1]})) == 8
    assert len(planned(None, vary={"seed": [0, 1], "alpha": [0, 0.1]})) == 4


def test_arms_with_equal_epochs_validate_on_the_same_rows(files, config, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(work, "train_prepared", lambda given, *_: asked.append(given) or 1 / 0)
    overrides = {"steps": None, "epochs": 2000}
    factsum_jax.sweep(config, workdir=tmp_path, arms=ARMS[:2], overrides=overrides, **files)
    assert asked[0].evaluation.examples == asked[1].evaluation.examples > 16


def test_a_job_reports_its_own_arms_whatever_ran_meanwhile(again, monkeypatch):
    def fail_as_another_runs(*_):
        assert again(ARMS[:1])[0]["failed"] == 0
        raise factsum_jax.InputError("No room.")

    monkeypatch.setattr(work.Worker, "_run", fail_as_another_runs)
    result, _ = again([{"name": "mine", "steps": 3}])
    assert (result["failed"], result["arms"][0]["error"]) == (1, "No room.")


def test_a_slip_does_not_replace_the_tables_unseen(again, caplog):
    with pytest.raises(factsum_jax.InputError, match="on your own data"):
        factsum_jax.sweep(workdir=again.folder)
    again(ARMS[:2])
    assert "leave the tables, and stay on disk: guard; other,seed=1." in caplog.text


def test_an_arm_that_holds_out_other_rows_is_not_judged(config, tmp_path):
    arms = [{"data.holdout_seed": 1}]
    with pytest.raises(factsum_jax.InputError, match="might train on those"):
        factsum_jax.sweep(config, workdir=tmp_path, train=SAMPLE["train"], arms=arms)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--arm", "9"], "0 or baseline; 1 or filtered"),
        (["--baseline", "best"], "no arm 'best'"),
        (["--data", "d", "--train", "t"], "one or the other"),
        (["--vary", "seeds=1,2"], "Did you mean 'seed'"),
        ([], "is not a sweep, but holds results.csv"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(cli, tmp_path, words, message):
    (tmp_path / ("notes.txt" if words else "results.csv")).write_text("mine")
    status, _, err = cli("sweep", "--config", "tiny", "--workdir", tmp_path, *words)
    assert (status, message in err) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.slow
def test_jobs_of_an_array_share_a_folder(swept, files, config, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(config | {"sweep": ARMS[1:3]}))
    words = ["sweep", "--config", tmp_path / "config.json", "--workdir", tmp_path / "w"]
    words += [f"--{name}={file}" for name, file in files.items()]
    array = [subprocess.Popen(command(*words, "--arm", at)) for at in range(2)]
    assert [job.wait() for job in array] == [0, 0]
    arms = json.loads((tmp_path / "w" / "results.json").read_text())["arms"]
    assert [arm["test"] for arm in arms] == [arm["test"] for arm in swept[1]["arms"][1:3]]
    assert len(list(tmp_path.glob("w/runs/*/"))) == 1
