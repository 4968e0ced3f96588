"""`factsum train`: resolves a run's settings, claims its folder, and starts or resumes it."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import jax
from jax.sharding import Mesh

from factsum_jax.console.errors import InputError
from factsum_jax.console.interrupts import interruptible
from factsum_jax.console.progress import log
from factsum_jax.distributed import hosts
from factsum_jax.entities.checker import rules_in
from factsum_jax.kernels.startup import start_jax
from factsum_jax.models.architecture import Architecture
from factsum_jax.records.manifest import Prepared, open_prepared, settings_at
from factsum_jax.records.packing import Cursor
from factsum_jax.runs import checkpoints
from factsum_jax.runs.folder import RunFolder
from factsum_jax.runs.kept_glossary import keep_glossary
from factsum_jax.runs.stages import STAGES
from factsum_jax.runs.trackers import OnLog
from factsum_jax.runs.weights import at_commit, first_weights
from factsum_jax.settings.presets import ConfigSource, load_config
from factsum_jax.settings.schema import Config, ResolvedConfig
from factsum_jax.storage.compilation_cache import shared_cache
from factsum_jax.storage.locks import locked
from factsum_jax.storage.paths import AnyPath, as_path
from factsum_jax.training.interruptions import memory_advice
from factsum_jax.training.loop import Start, final_metrics, run_loop
from factsum_jax.training.setup.announce import announce
from factsum_jax.training.setup.resolve import Run, resolve_run
from factsum_jax.training.step import TrainState
from factsum_jax.training.trainer import Trainer


def train(
    config: ConfigSource = None,
    *,
    data: AnyPath,
    workdir: AnyPath,
    overrides: Mapping[str, Any] | None = None,
    on_log: OnLog | None = None,
) -> dict[str, Any]:
    """Trains on prepared data, or resumes. Returns `resumed_from` and the last step's metrics.

    `on_log` is called, on host 0, with each line of the log as a dict. If it raises, training goes
    on with a warning.
    """
    if on_log is not None and not callable(on_log):
        raise InputError("on_log is not a function. Pass one that takes a dict.")
    folder, data = RunFolder(as_path(workdir)), as_path(data)
    requested = load_config(config, overrides, settings_at(data), folder.settings())
    return train_prepared(requested, open_prepared(data), folder, on_log=on_log)


@interruptible()
def train_prepared(
    requested: Config,
    prepared: Prepared,
    folder: RunFolder,
    make_trainer: Callable[[ResolvedConfig, Architecture, Mesh], Trainer] = Trainer,
    on_log: OnLog | None = None,
) -> dict[str, Any]:
    """Does the work of `train` for a config that is already loaded, as by `run` or `sweep`."""
    start_jax(for_training=True)
    run = resolve_run(requested, prepared, folder)
    config, trainer = run.config, make_trainer(run.config, run.architecture, run.mesh)
    hosts.check_same([asdict(replace(config, model="")), run.inputs], "settings, data or weights")
    hosts.check_same(trainer.attention_kernel, "forms of attention (try attention=plain)")
    with memory_advice(), shared_cache(None), ExitStack() as held:
        run, state = _load_weights(run, trainer)  # If that fails, no folder has been made.

        def claim_folder() -> None:
            held.enter_context(locked(folder.path))
            checkpoints.tidy(folder)
            inputs = run.inputs | {"rules": rules_in(prepared.manifest)}
            folder.describe(requested, config, inputs, run.model, run.architecture)
            keep_glossary(prepared.folder, folder)

        hosts.by_lead(claim_folder)
        seen = [folder.exists(), folder.steps()]
        hosts.check_same(seen, f"files in {folder.path}, which has to be shared")
        held.enter_context(shared_cache(folder.path / "compiled"))
        cursor = Cursor()
        if state is None or folder.last_step():
            state, cursor = checkpoints.resume(folder, trainer.abstract_state())
        if (done := hosts.by_lead(folder.last_step)) == config.steps:
            log.info(f"Skipping training: {folder.path} is at its last step, {done}.")
        else:
            # What was generated and scored with the earlier weights is now out of date.
            hosts.by_lead(partial((folder.path / STAGES).unlink, missing_ok=True))
            announce(trainer, run.training, done)
            run_loop(run, trainer, Start(done, state, cursor), on_log)
    return {"step": config.steps, "resumed_from": done} | hosts.by_lead(partial(final_metrics, run))


def _load_weights(run: Run, trainer: Trainer) -> tuple[Run, TrainState | None]:
    """Reads the weights that no checkpoint holds: all for a new run, and else LoRA's frozen ones.

    Returns the run with the model that they came from, and the first state if the run is new.
    """
    config, architecture, model, state = run.config, run.architecture, run.model, None
    if not (done := hosts.by_lead(run.folder.last_step)):
        if model.is_random and not architecture.lora:  # Each device initialises its shard.
            state = trainer.start(trainer.random_params(jax.random.key(config.seed)))
        else:
            state = trainer.start(first_weights(model, architecture, config))
    elif architecture.lora and done < config.steps:
        model = at_commit(model, run.folder.description().get("commit"))
        model = replace(model, characters=run.prepared.characters)
        trainer.freeze(first_weights(model, architecture, config))
    hosts.check_same((state or architecture.lora) and model.commit, f"revisions of {model.name}")
    return replace(run, model=model), state
