"""What a command does with no flags, what the presets keep, and what stored work supplies."""

import json
import re

import pytest

import factsum_jax
from factsum_jax import InputError, default_config
from factsum_jax.runs.folder import RunFolder
from factsum_jax.settings.keys import flatten
from factsum_jax.settings.presets import (
    PAPER,
    PLAIN,
    declared_sweep,
    given_settings,
    load_config,
    treatments,
)
from factsum_jax.settings.schema import EARLIER, SETTINGS, Config
from factsum_jax.settings.stored import StoredSettings
from factsum_jax.storage.paths import bundled
from factsum_jax.sweeps import work
from factsum_jax.sweeps.arms import PRESETS, expand, preset_under
from tests.helpers import SAMPLE

OF_THE_PAPER = "paper xsum cnndm newsroom xsum_small pretrain_base pretrain_large pretrain_3b"


@pytest.fixture(scope="module")
def no_method(small_config):
    """A small model and a short run, with nothing said of the method."""
    return {key: v for key, v in flatten(small_config).items() if key not in PAPER} | {"steps": 1}


def test_the_default_is_the_faithful_method_with_figures():
    config = load_config(None)
    assert config == load_config("faithful") == Config()
    assert treatments(config) == ["mask", "unlikelihood", "entity_weight 2.5"]
    assert (config.data.matcher, config.data.counts_figures) == ("strict", True)
    assert (config.filter, config.alpha, config.regularization.attention_dropout) == (False, 0, 0)


@pytest.mark.parametrize("name", OF_THE_PAPER.split())
def test_the_papers_presets_have_nothing_of_ours(name):
    config = load_config(name)
    assert (treatments(config), config.filter, config.alpha > 0) == ([], True, True)
    assert (config.data.matcher, config.regularization.attention_dropout) == ("paper", 0.1)
    # A later setting is as it was before it existed, unless it only keeps data from harm.
    own = "jaens_form", "data.add_characters", "data.drop_overlap"
    later = {key: value for key, value in EARLIER.items() if key not in own}
    assert {key: flatten(config)[key] for key in later} == later


@pytest.mark.parametrize("preset", [None, *bundled("configs")])
def test_every_arm_called_baseline_is_untreated(preset):
    found = []
    for arms in None, *PRESETS:
        base = load_config(preset, preset=preset_under(arms))
        if arms != "paper" or base.alpha:  # At alpha 0, two of the paper's arms would be one.
            found += expand(arms or declared_sweep(preset) or "faithful", {}, base)
    baselines = [flatten(arm.config) for arm in found if arm.name == "baseline"]
    assert len(baselines) >= 2
    assert all({key: each[key] for key in PLAIN} == PLAIN for each in baselines)


@pytest.mark.parametrize(
    ("arms", "is_the_papers"),
    [(None, True), ("alpha", True), ([{"name": "baseline", "alpha": 0}], True), ("none", False)],
)
def test_arms_build_on_the_paper_unless_they_are_the_config_as_it_is(
    arms, is_the_papers, no_method, tmp_path, monkeypatch
):
    configs = []
    monkeypatch.setattr(work.Worker, "finish", lambda _, jobs: configs.extend(jobs))
    factsum_jax.sweep(no_method, workdir=tmp_path, arms=arms, **SAMPLE)
    methods = {(job.training.data.matcher, bool(treatments(job.training))) for job in configs}
    assert methods == {("paper", False) if is_the_papers else ("strict", True)}


def test_a_config_gives_what_it_assigns_even_if_that_is_the_default():
    config = default_config()
    assert given_settings(config) == {}
    config.alpha = 0.0
    config.data.matcher = "strict"
    config.lora = {"rank": 0}
    assert given_settings(config) == {"alpha": 0, "data.matcher": "strict", "lora.rank": 0}
    assert given_settings(default_config("paper")) == PAPER


def test_stored_settings_stand_for_the_defaults_and_for_what_is_given_as_at_first(tmp_path):
    values = {"alpha": 0.3, "mask": False, "data.max_source_length": 1024}
    stored = StoredSettings(tmp_path, values, {"data.max_source_length": 4096})

    def loaded(given):
        return [flatten(load_config(given, None, stored))[key] for key in values]

    assert loaded({}) == loaded({"data.max_source_length": "auto"}) == [0.3, False, 1024]
    assert loaded({"data.max_source_length": "4096", "alpha": 0}) == [0, False, 1024]
    assert loaded({"data.max_source_length": 512, "mask": True}) == [0.3, True, 512]


def test_a_run_goes_on_by_its_record_and_refuses_another_method(no_method, tmp_path, caplog):
    factsum_jax.run(**SAMPLE, out=tmp_path, config="paper", overrides=no_method)
    began = flatten(RunFolder(tmp_path).config())
    with caplog.at_level("INFO", "factsum_jax"):
        result = factsum_jax.train(data=tmp_path / "data", workdir=tmp_path, overrides={"steps": 2})
    assert (result["resumed_from"], result["unlikelihood_loss"]) == (1, 0)
    assert re.search("has on record: .*alpha=0.15, filter=true", caplog.text)
    now = flatten(RunFolder(tmp_path).config())
    assert {SETTINGS[key].on_resume for key in now if now[key] != began[key]} == {"free"}
    with pytest.raises(InputError, match="mask is false there and true here"):
        factsum_jax.run(**SAMPLE, out=tmp_path, config="faithful", overrides={"steps": 3})


def test_the_preset_faithful_resumes_a_run_from_before_figures_counted(no_method, tmp_path):
    later = {key: value for key, value in EARLIER.items() if key.startswith("data.")}
    factsum_jax.run(**SAMPLE, out=tmp_path, config="faithful", overrides=no_method | later)
    for name, group in ("run.json", "requested"), ("config.json", "data"):
        stored = json.loads((tmp_path / name).read_text())
        own = stored[group].items()
        stored[group] = {key: v for key, v in own if not {key, f"data.{key}"} & later.keys()}
        (tmp_path / name).write_text(json.dumps(stored))
    result = factsum_jax.run(**SAMPLE, out=tmp_path, config="faithful", overrides={"steps": 2})
    assert result["train"]["resumed_from"] == 1
    assert not RunFolder(tmp_path).config().data.counts_figures


def test_the_papers_method_is_not_trained_on_another_matchers_verdicts(no_method, tmp_path):
    factsum_jax.prepare(**SAMPLE, out=tmp_path / "data", config=no_method)
    with pytest.raises(InputError, match="The matcher strict judged the references"):
        factsum_jax.train("paper", data=tmp_path / "data", workdir=tmp_path, overrides=no_method)


@pytest.mark.parametrize(
    ("settings", "spoken_of"), [({}, set()), ({"filter": 1, "repair": 1}, {"filter", "repair"})]
)
def test_a_run_speaks_only_of_the_treatments_that_are_on(
    cli, no_method, tmp_path, monkeypatch, settings, spoken_of
):
    monkeypatch.chdir(tmp_path)
    row = {"document": "Okafor scored in Oslo.", "summary": "Daniel Okafor scored in Oslo."}
    (tmp_path / "in.jsonl").write_text(SAMPLE["train"].read_text() + json.dumps(row) + "\n")
    flags = [f"--config.{key}={value}" for key, value in (no_method | settings).items()]
    status, out, err = cli("run", "--train", "in.jsonl", "--out", "run", *flags)
    said = (out + err).replace("unfiltered test", "")
    assert (status, {word for word in ("filter", "repair") if word in said}) == (0, spoken_of)
    events = b"".join(path.read_bytes() for path in tmp_path.rglob("events.*"))
    assert (b"validation_loss" in events, b"document" in events) == (True, False)
