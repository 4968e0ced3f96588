"""From a declared sweep to its arms."""

import json

import pytest

from factsum_jax import InputError
from factsum_jax.cli.arguments import parse
from factsum_jax.settings.presets import declared_sweep, load_config
from factsum_jax.settings.schema import Config
from factsum_jax.storage.paths import bundled
from factsum_jax.sweeps.arms import expand, preset_under

PAPER = load_config("paper")


def names(declared, vary=None):
    return [arm.name for arm in expand(declared, vary or {}, PAPER)]


def test_the_papers_arms_each_add_one_thing_to_the_filter():
    arms = expand("paper", {}, Config(alpha=0.3, jaens=True))
    assert {arm.name: (arm.config.filter, arm.config.alpha, arm.config.jaens) for arm in arms} == {
        "baseline": (False, 0, False),
        "filtered": (True, 0, False),
        "bio": (True, 0.3, False),
        "jaens": (True, 0, True),
    }


def test_alpha_runs_from_0_to_a_half():
    alphas = [arm.config.alpha for arm in expand("Alpha", {}, PAPER)]
    assert alphas == [0, 0.1, 0.2, 0.3, 0.4, 0.5]


def test_a_grid_has_every_point_and_seeds_are_grouped():
    arms = expand({"optimizer": {"learning_rate": [1e-5, "3e-5"]}, "seed": range(2)}, {}, PAPER)
    assert [(arm.group, arm.config.optimizer.learning_rate, arm.config.seed) for arm in arms] == [
        ("learning_rate=1e-05", 1e-5, 0),
        ("learning_rate=1e-05", 1e-5, 1),
        ("learning_rate=3e-05", 3e-5, 0),
        ("learning_rate=3e-05", 3e-5, 1),
    ]
    assert arms[1].name == "learning_rate=1e-05,seed=1"


def test_seeds_that_are_listed_one_by_one_are_grouped_too():
    arms = expand([{"name": "a", "seed": 1}, {"name": "b", "seed": 2}, {"alpha": 0}], {}, PAPER)
    assert [arm.group for arm in arms] == ["a", "a", "alpha=0"]


def test_a_name_shows_only_what_varies_under_it():
    declared = [{"name": "bio", "filter": True, "alpha": [0.1, 0.2]}, {"evaluation.filter": True}]
    assert names(declared) == ["bio,alpha=0.1", "bio,alpha=0.2", "evaluation.filter=true"]


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ({"plain": {"alpha": 0}, "bio": {"seed": [1, 2]}}, ["plain", "bio,seed=1", "bio,seed=2"]),
        (["none", {"name": " plain ", "alpha": 0}], ["base", "plain"]),
        ({"decoding": [{"beams": 1}, {"guard": True}]}, ["beams=1", "guard=true"]),
        ({"decoding": {"beams": 1}, "data": {"matcher": "strict"}}, ["beams=1,matcher=strict"]),
    ],
)
def test_other_natural_forms_are_understood(declared, expected):
    assert names(declared) == expected


def test_a_varied_prefix_is_kept_as_typed():
    vary = parse(["sweep", "--workdir", "w", "--vary", "data.prefix=[news] in short: ,"]).vary
    prefixes = [arm.config.data.prefix for arm in expand("none", vary, PAPER)]
    assert prefixes == ["[news] in short: ", ""]


def test_the_flag_varies_a_key_in_every_arm():
    words = ["--vary", "config.seed=[0, 1]", "--vary", "decoding.guard=True,", "--vary", "seed=2"]
    vary = parse(["sweep", "--workdir", "w", *words]).vary
    assert names({"name": "a"}, vary) == [f"a,seed={seed}" for seed in range(3)]
    assert all(arm.config.decoding.guard for arm in expand("paper", vary, PAPER))


@pytest.mark.parametrize(
    ("declared", "vary", "message"),
    [
        ("papers", {}, "presets are: paper, faithful, alpha"),
        ([], {}, "is empty"),
        ([0.1, 0.2], {}, "other than settings"),
        ({"alhpa": [0]}, {}, "Did you mean 'alpha'"),
        ({"alpha": [0, -1]}, {}, "alpha is -1"),
        ({"alpha": []}, {}, "no values for alpha"),
        ({"alpha": [0.1, "0.10"]}, {}, "have the same settings"),
        ([{"name": "a"}, {"name": "a", "alpha": 0}], {}, "Two arms are named a"),
        ({"name": "a\nb"}, {}, "one line"),
        ({"name": "2"}, {}, "not a number"),
        ({"steps": 5, "epochs": [1, 2]}, {}, "do nothing while steps is 5"),
        ({"decodng": {"beams": 2}}, {}, "Did you mean 'decoding.beams'"),
        ("paper", {"alpha": [0.1]}, "--arms none"),
        ({"seed": range(1000), "steps": range(1, 1001)}, {}, "1,000,000 arms"),
        ({"seed": range(10**12)}, {}, "the limit is 1,000"),
    ],
)
def test_a_faulty_sweep_is_refused_with_the_cause(declared, vary, message):
    with pytest.raises(InputError, match=message):
        expand(declared, vary, PAPER)


def test_arms_stand_beside_the_config_in_python_or_json(tmp_path):
    (tmp_path / "a.py").write_text(
        "def get_config(): return {'steps': 7}\ndef get_sweep(): yield {'alpha': [0, 0.3]}\n"
    )
    (tmp_path / "a.JSON").write_text(json.dumps({"steps": 7, "sweep": {"alpha": [0, 0.3]}}))
    for path in tmp_path.iterdir():
        arms = expand(declared_sweep(path), {}, load_config(path))
        assert [(arm.config.steps, arm.config.alpha) for arm in arms] == [(7, 0), (7, 0.3)]


@pytest.mark.parametrize("preset", sorted({*bundled("configs")} - {"plain"}))
def test_every_preset_has_several_arms(preset):
    base = load_config(preset, preset=preset_under(None))
    assert len(expand(declared_sweep(preset) or "paper", {}, base)) > 3
