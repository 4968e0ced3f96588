from dataclasses import dataclass

import numpy as np
import pytest

from factsum_jax import InputError, Summarizer
from factsum_jax.cli.arguments import parse
from factsum_jax.runs.folder import defining_settings
from factsum_jax.settings.declaration import setting, settings_of
from factsum_jax.settings.keys import updated
from factsum_jax.settings.presets import load_config
from factsum_jax.settings.schema import SETTINGS, Config, ResolvedConfig
from factsum_jax.training.setup.automatic import resolve
from factsum_jax.training.trainer import compiled_settings
from tests import config_table
from tests.helpers import ROOT


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("xsum", (0.15, 32768, 20_000, 6, 10, 60)),
        ("cnndm", (0.3, 8192, None, 4, 55, 140)),
        ("newsroom", (0.3, 32768, None, 1, 10, 140)),
    ],
)
def test_the_papers_presets_hold_its_settings(name, expected):
    config = load_config(name)
    decoding, optimizer = config.decoding, config.optimizer
    lengths = (decoding.beams, decoding.min_length, decoding.max_length)
    assert (config.alpha, config.batch.tokens, optimizer.decay_steps, *lengths) == expected
    assert (config.model, config.data.recipe) == ("facebook/bart-large", name)
    assert (optimizer.learning_rate, optimizer.warmup_steps, optimizer.clip_norm) == (
        3e-5,
        500,
        0.1,
    )
    assert config == load_config(ROOT / "configs" / f"{name}.py")


def test_overrides_are_read_as_people_type_them():
    words = (
        "run --config tiny --config.alpha=0 --config.steps 1e3 --config.jaens=TRUE --recipe xsum"
    )
    arguments = parse([*words.split(), "--config.filter=0", "--config.batch.tokens=None"])
    config = load_config(arguments.config, arguments.overrides)
    assert (config.alpha, config.steps, config.jaens, config.filter) == (0, 1000, True, False)
    assert (config.model, config.data.recipe, config.batch.tokens) == ("tiny", "xsum", None)


@pytest.mark.parametrize(
    ("key", "value", "cure"),
    [
        ("alhpa", "1", "Did you mean 'alpha'"),
        ("learning_rate", "1", "Did you mean 'optimizer.learning_rate'"),
        ("optimiser.b1", "1", "Did you mean 'optimizer.b1'"),
        ("batch", "1", "batch.tokens"),
        ("alpha", "-1", "at least 0"),
        ("alpha", "nan", "at least 0"),
        ("alpha", "0,3", "a number"),
        ("alpha", "none", "a number"),
        ("steps", "2.5", "whole number"),
        ("steps", "true", "whole number"),
        ("jaens", "maybe", "true or false"),
        ("precision", "half", "bfloat16"),
        ("regularization.dropout", "1", "under 1"),
    ],
)
def test_a_wrong_key_or_value_names_its_cure(key, value, cure):
    with pytest.raises(InputError, match=cure):
        load_config(None, {key: value})


def test_a_mistyped_key_in_a_file_suggests_the_right_one(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text((ROOT / "configs" / "xsum.py").read_text().replace("g.alpha", "g.alhpa"))
    with pytest.raises(InputError, match=r'mine\.py.*Did you mean "alpha"'):
        load_config(path)


def test_the_docs_table_is_that_of_the_declarations():
    page = config_table.PAGE.read_text()
    assert page == config_table.with_table(page), "Run: python -m tests.config_table"


def test_a_new_key_is_compiled_in_and_fixed_whatever_its_name_starts_with(monkeypatch):
    @dataclass(frozen=True)
    class Longer(Config):
        alpha_coverage: float = setting(0.0, "a weight")
        steps_per_cycle: int = setting(5, "a count")

    for key, declared in settings_of(Longer).items():
        monkeypatch.setitem(SETTINGS, key, declared)
    new = {"alpha_coverage", "steps_per_cycle"}
    assert compiled_settings(Longer()).keys() & {*new, "alpha", "steps"} == new
    assert defining_settings(Longer()).keys() & {*new, "steps"} == new


def test_a_config_is_resolved_only_when_every_automatic_setting_has_a_value():
    resolved = resolve(Config(), np.array([[100, 10]] * 50))
    assert ResolvedConfig.of(resolved) == resolved
    with pytest.raises(ValueError, match=r"no value for batch\.tokens"):
        ResolvedConfig.of(updated(resolved, {"batch.tokens": None}))


def test_a_mistyped_decoding_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="baems"):
        Summarizer("no such model", baems=2)
