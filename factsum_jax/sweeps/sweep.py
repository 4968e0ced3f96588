"""`factsum sweep`: trains, generates and scores each arm that is not finished, and compares all."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.corpus.source import ColumnNames, Reading
from factsum_jax.distributed import hosts
from factsum_jax.kernels.startup import start_jax
from factsum_jax.records.manifest import open_prepared
from factsum_jax.records.preparing.prepare import check_corpus
from factsum_jax.sample import sample_files
from factsum_jax.settings.keys import flatten
from factsum_jax.settings.presets import ConfigSource, declared_sweep, load_config
from factsum_jax.settings.schema import SETTINGS
from factsum_jax.settings.stored import StoredSettings
from factsum_jax.storage.files import text_writer, write_json
from factsum_jax.storage.locks import awaited
from factsum_jax.storage.paths import AnyPath, as_path
from factsum_jax.sweeps.arms import Arm, Declared, expand, preset_under
from factsum_jax.sweeps.compare import check_baseline, compare
from factsum_jax.sweeps.folder import RESULTS, SweepFolder, key_of
from factsum_jax.sweeps.inputs import FromFiles, FromFolder
from factsum_jax.sweeps.jobs import SweepJobs, plan_jobs
from factsum_jax.sweeps.report import page, write_csv
from factsum_jax.sweeps.work import Worker


def sweep(
    config: ConfigSource = None,
    *,
    workdir: AnyPath,
    data: AnyPath | None = None,
    train: AnyPath | Sequence[AnyPath] | None = None,
    validation: AnyPath | None = None,
    test: AnyPath | None = None,
    arms: Declared | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    arm: str | int | None = None,
    baseline: str | None = None,
    table_only: bool = False,
    overrides: Mapping[str, Any] | None = None,
    columns: ColumnNames | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    reference_list: str = "references",
    shared_text: str | None = None,
) -> dict[str, Any]:
    """Runs a sweep on a prepared folder `data`, or on input files, or goes on with it.

    An arm that fails raises nothing: it has its `error` in the result, which counts the `failed`.
    """
    start, folder = time.perf_counter(), SweepFolder(as_path(workdir))
    if table_only:
        return _conclude(folder, folder.description(), baseline)
    start_jax(for_training=True)
    if hosts.are_several():
        raise InputError("A sweep's arm is for one host. Give each host its own, with --arm.")
    if data is not None and (train, validation, test) != (None, None, None):
        raise InputError(
            "There is both a prepared folder and an input file. Give one or the other."
        )
    if on_sample := data is None and train is None:
        train, validation, test = sample_files(validation, test)
        config = "demo" if config is None else config
    earlier, prepared = folder.earlier(), None if data is None else open_prepared(as_path(data))
    preset = earlier["preset"] if earlier else preset_under(arms)
    for_auto = earlier["for_auto"] if earlier else {}
    base = load_config(config, overrides, prepared.settings() if prepared else None, preset=preset)
    declared = declared_sweep(config) if arms is None else arms
    if declared is None:  # Seeds alone would leave nothing to compare.
        declared = "none" if set(vary or {}) - {"seed"} else "paper"
        log.info(f"The config has no get_sweep(), so this is --arms {declared}.")
    every = expand(declared, vary or {}, base)
    on_record = [StoredSettings(folder.path, for_auto)]
    if oldest := prepared or next(iter(folder.preparations()), None):
        on_record.append(StoredSettings.of_later(oldest.folder, oldest.manifest["settings"]))
    for stored in on_record:
        base = stored.applied(base, SETTINGS)
        every = [replace(each, config=stored.applied(each.config, SETTINGS)) for each in every]
    for key in flatten(overrides or {}):
        if all(key in each.settings for each in every):
            log.warning(f"Every arm sets its own {key}, in place of the one that you gave.")
    wanted = every if arm is None else [_one(every, str(arm))]
    baseline = check_baseline(baseline, [each.group for each in every])
    if on_sample and earlier and not earlier.get("on_sample"):
        raise InputError(
            f"{folder.path} is a sweep on your own data. Give that again, or add --table-only."
        )

    if prepared:
        plan = plan_jobs(every, base, FromFolder(prepared, every))
    else:
        reading = Reading.of(columns, encoding, sheet, reference_list, shared_text)
        check = partial(check_corpus, train or [], validation, test, reading)
        plan = plan_jobs(every, base, FromFiles(check, base, folder))
    description = _description(every, plan)
    description |= {"baseline": baseline, "on_sample": on_sample}
    description |= {"preset": preset, "for_auto": for_auto}
    log.info(f"The arms are: {'; '.join(each.name for each in every)}.")
    if preset:
        log.info(f"A setting that neither they nor the config give is the preset {preset}'s.")
    if left := _left_out(folder, earlier, plan):
        log.warning(f"These finished arms leave the tables, and stay on disk: {'; '.join(left)}.")
    with awaited(folder.path):
        folder.describe(description)
    for name, error in plan.errors.items():
        log.error(f"The arm {name} cannot start: {error}")

    worker = Worker(plan, folder)
    worker.finish([plan.jobs[each.name] for each in wanted if each.name in plan.jobs])
    result = _conclude(folder, description)
    names = {each.name for each in wanted}
    failed = [a for a in result["arms"] if a["status"] == "failed" and a["name"] in names]
    seconds = {**worker.seconds, "total": time.perf_counter() - start}
    return result | {"failed": len(failed), "seconds": seconds}


def _one(arms: Sequence[Arm], wanted: str) -> Arm:
    known = {str(at): arm for at, arm in enumerate(arms)} | {arm.name: arm for arm in arms}
    if wanted not in known:
        listed = "; ".join(f"{at} or {arm.name}" for at, arm in enumerate(arms))
        raise InputError(f"There is no arm {wanted!r}. Choose among: {listed}.")
    return known[wanted]


def _left_out(folder: SweepFolder, earlier: dict[str, Any] | None, plan: SweepJobs) -> list[str]:
    keys = {job.key for job in plan.jobs.values()}
    gone = [arm for arm in earlier["arms"] if arm["key"] not in keys] if earlier else []
    return [arm["name"] for arm in gone if folder.counts(arm["name"], arm["key"]).exists()]


def _description(arms: Sequence[Arm], plan: SweepJobs) -> dict[str, Any]:
    budgets = {
        ("steps", arm.config.steps) if arm.config.steps else ("epochs", arm.config.epochs)
        for arm in arms
    }
    return {
        "budget": dict(budgets) if len(budgets) == 1 else None,
        "matcher": plan.scored_on.outline["settings"]["matcher"],
        "recogniser": plan.scored_on.outline["recogniser"],
        "arms": [
            {
                "name": arm.name,
                "group": arm.group,
                "series": key_of(asdict(replace(arm.config, alpha=0, seed=0))),
                "settings": arm.settings,
                "alpha": arm.config.alpha,
                "seed": arm.config.seed,
                "key": plan.jobs[arm.name].key if arm.name in plan.jobs else None,
                "error": plan.errors.get(arm.name),
            }
            for arm in arms
        ],
    }


def _conclude(
    folder: SweepFolder, description: dict[str, Any], baseline: str | None = None
) -> dict[str, Any]:
    """Compares the arms and writes the results, under a lock so that no job's arm is missed."""
    sheet, tree, report = (folder.path / name for name in RESULTS)
    with awaited(folder.path):
        result = compare(folder, description, baseline)
        folder.describe(description)  # Another command may have replaced it meanwhile.
        write_csv(sheet, result)
        write_json(tree, result)
        with text_writer(report) as file:
            file.write(page(result, folder))
    return result
