"""Works out what each arm needs, and which arms can share it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.decoding.guard.review import GUARD_VERSION
from factsum_jax.entities.checker import RULES
from factsum_jax.pretrained.model import find_model
from factsum_jax.records.manifest import training_identity
from factsum_jax.runs.folder import defining_settings
from factsum_jax.settings.keys import flatten, updated
from factsum_jax.settings.presets import PAPER
from factsum_jax.settings.schema import SETTINGS, Config, DecodingConfig
from factsum_jax.sweeps.arms import Arm
from factsum_jax.sweeps.folder import key_of
from factsum_jax.sweeps.inputs import Data
from factsum_jax.training.monitoring.summaries import METRICS
from factsum_jax.training.setup.resolve import check_run

_PAPER = flatten(updated(Config(), PAPER))
_SCORED_SPLITS = ("validation", "test")


@dataclass(frozen=True)
class Job:
    arm: Arm
    data: Data
    training: Config  # It has the base config's decoding, so that several arms can share a run.
    run_key: str  # A hash of all that decides the training run.
    key: str  # A hash of that and of all that decides generating and scoring.


@dataclass(frozen=True)
class SweepJobs:
    """Holds every arm's job. All are scored on the base config's rows, with its recogniser."""

    scored_on: Data
    jobs: dict[str, Job]  # By the arm's name.
    errors: dict[str, str]  # Of the arms that cannot start.


def plan_jobs(arms: Sequence[Arm], base: Config, data_for: Callable[[Config], Data]) -> SweepJobs:
    """Plans a job for each arm without writing anything. It raises only if no arm can start."""
    faults: dict[str, InputError] = {}
    for arm in arms:
        try:
            check_run(arm.config, find_model(arm.config.model))
        except InputError as error:
            faults[arm.name] = error
    sound = [arm for arm in arms if arm.name not in faults]
    if not sound:
        raise faults[arms[0].name]
    scored_on = data_for(replace(base, model=sound[0].config.model))
    weights_of, jobs = cache(lambda name: find_model(name).identity()), {}
    for arm in sound:
        try:
            data, weights = data_for(arm.config), weights_of(arm.config.model)
            jobs[arm.name] = _job(arm, base, data, weights, scored_on.outline)
        except InputError as error:
            faults[arm.name] = error
    if not jobs:
        raise faults[arms[0].name]
    return SweepJobs(scored_on, jobs, {name: str(error) for name, error in faults.items()})


def _job(arm: Arm, base: Config, data: Data, weights: str, scored: dict[str, Any]) -> Job:
    for split in _SCORED_SPLITS:
        of_arm, common = (outline["splits"][split] for outline in (data.outline, scored))
        if common["held_out"] and of_arm["content"] != common["content"]:
            raise InputError(
                f"Its data settings hold out other {split} rows than the sweep's, so it might "
                "train on those that it is judged on. Give --validation and --test files."
            )
    training = replace(arm.config, decoding=base.decoding)
    run = [
        _decisive(training, arm.settings),
        _identity(data.outline, training.data.max_source_length),
        weights,
        training.evaluation.best and data.outline["splits"]["validation"]["content"],
        training.evaluation.best in METRICS and _search(training.decoding),
    ]
    scoring = [
        _search(arm.config.decoding),
        [scored["splits"][split]["content"] for split in _SCORED_SPLITS],
        _scoring_identity(scored),
        {"rules": RULES, "guard": GUARD_VERSION if arm.config.decoding.guard else None},
    ]
    return Job(arm, data, training, key_of(run), key_of([run, scoring]))


def _decisive(config: Config, varied: Iterable[str]) -> dict[str, Any]:
    """Lists the settings that differ from the paper's, so that new defaults change no key."""
    settings = flatten(config)
    keys = {*defining_settings(config), "precision", "steps" if config.steps else "epochs"}
    # A setting that is free to change on resuming counts only in an arm that varies it.
    free = {key for key in varied if SETTINGS[key].on_resume == "free"}
    keys |= {key for key in free if SETTINGS[key].group != "decoding"}
    if config.evaluation.best:
        keys |= {key for key in settings if SETTINGS[key].group == "evaluation"}
    return {key: settings[key] for key in keys if settings[key] != _PAPER[key]}


def _identity(outline: dict[str, Any], cut: int | None) -> dict[str, Any]:
    """Identifies the training data, without the added characters that only preparing finds."""
    return {k: v for k, v in training_identity(outline, cut).items() if k != "characters"}


def _search(decoding: DecodingConfig) -> dict[str, Any]:
    settings = asdict(replace(decoding, batch_size=None, guard=decoding.guard or None))
    return {key: value for key, value in settings.items() if value is not None}


def _scoring_identity(outline: dict[str, Any]) -> Any:
    """Identifies what cleans and filters the scored rows. The model seldom has a part in that."""
    settings = outline["settings"]
    if settings["filter_within_cut"] or settings["gap_sentences"]:
        return _identity(outline, None)
    return [outline["recogniser"], settings["recipe"], settings["matcher"]]
