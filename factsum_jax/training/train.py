"""`factsum train`: checks that config, data, model and folder agree, then starts or resumes."""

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
from factsum_jax.entities.types import FIGURES
from factsum_jax.kernels.choose import training_backend
from factsum_jax.kernels.device import Devices, device_memory
from factsum_jax.kernels.startup import start_jax
from factsum_jax.models.architecture import Architecture
from factsum_jax.pretrained.model import PretrainedModel, find_model
from factsum_jax.records.manifest import (
    Prepared,
    open_prepared,
    rules_in,
    settings_at,
    training_identity,
)
from factsum_jax.records.packing import Cursor, fixed_sample
from factsum_jax.runs import checkpoints
from factsum_jax.runs.base_model import at_commit
from factsum_jax.runs.folder import RunFolder
from factsum_jax.runs.kept_glossary import keep_glossary
from factsum_jax.runs.logbook import read_log
from factsum_jax.runs.trackers import OnLog, check_installed
from factsum_jax.runs.weights import first_weights
from factsum_jax.settings.presets import ConfigSource, load_config
from factsum_jax.settings.schema import CHUNKING, Config, ResolvedConfig
from factsum_jax.storage.compilation_cache import shared_cache
from factsum_jax.storage.locks import locked
from factsum_jax.storage.paths import AnyPath, as_path
from factsum_jax.training.interruptions import memory_advice
from factsum_jax.training.loop import run_loop
from factsum_jax.training.monitoring.samples import Samples
from factsum_jax.training.monitoring.summaries import Writer
from factsum_jax.training.monitoring.summary_metrics import METRICS, score_summaries
from factsum_jax.training.monitoring.validation import ValidationSample, ValidationScores, Validator
from factsum_jax.training.name_tokens import name_tokens
from factsum_jax.training.setup.announce import announce
from factsum_jax.training.setup.automatic import filling_devices
from factsum_jax.training.setup.layout import training_mesh
from factsum_jax.training.setup.long_rows import check_room, memory_here, with_room
from factsum_jax.training.setup.resolve import (
    check_settings,
    check_tokenizer,
    set_up,
    with_data_settings,
)
from factsum_jax.training.step import TrainState
from factsum_jax.training.trainer import Trainer

_SAMPLED = 200  # So many examples show how the sources write their names.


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
    folder, stored = RunFolder(as_path(workdir)), settings_at(as_path(data))
    requested = load_config(config, overrides, stored, folder.settings())
    return train_prepared(requested, open_prepared(as_path(data)), folder, on_log=on_log)


@interruptible()
def train_prepared(
    requested: Config,
    prepared: Prepared,
    folder: RunFolder,
    make_trainer: Callable[[ResolvedConfig, Architecture, Mesh], Trainer] = Trainer,
    on_log: OnLog | None = None,
) -> dict[str, Any]:
    """Trains with settings in which the folders' own have already stood for the defaults."""
    start_jax(for_training=True)
    model = find_model(requested.model)
    check_run(requested, model)
    check_tokenizer(prepared, model.tokenizer, model.name)
    model = replace(model, characters=prepared.characters)
    config = with_data_settings(requested, prepared, model.architecture)
    identity = training_identity(prepared.manifest, config.data.max_source_length)
    identity["model"] = model.identity()
    identity["data"] |= {key: getattr(config.data, key) for key in CHUNKING}
    folder.check(requested, identity, model.commit)
    rules = rules_in(prepared.manifest)
    if folder.last_step() and rules_in(folder.description()["inputs"]) != rules:
        log.warning(
            f"{folder.path} began on data that another version of the matcher's rules prepared. It "
            "goes on, but not quite as it would have: some pairs and labels differ."
        )
    config, architecture, examples, held_out = set_up(
        config,
        prepared,
        model.architecture,
        model.tokenizer.special,
        Devices.here(),
        model.chunking(config.data),
    )
    if config.unlikelihood:
        types, vocab = prepared.manifest["recogniser"]["types"], architecture.padded_vocab
        types = [*types, *FIGURES] if config.data.counts_figures else types
        (some,) = examples.read([fixed_sample(len(examples), _SAMPLED).tolist()])
        candidates = name_tokens(model.tokenizer, types, prepared.stop_words(), vocab, some)
        examples = replace(examples, name_tokens=candidates)
    content = prepared.manifest["splits"]["validation"]["content"]
    sample = ValidationSample(held_out, content, config.evaluation.examples)
    steps, mesh = config.steps, training_mesh(config.mesh, architecture, jax.devices())
    folder.check(replace(requested, steps=steps), identity, model.commit)
    if examples.chunking:
        config = with_room(config, architecture, Devices.here(), memory := memory_here())
        check_room(config, architecture, memory)
    least_memory = min(hosts.gather(device_memory() or 0))
    if least_memory and requested.batch.microbatch_tokens is None:
        is_plain = training_backend(config, architecture.attention_needs, mesh).holds_all_scores
        devices = Devices.here()._replace(memory=least_memory)
        # With its earlier microbatch, a resumed run adds its gradients up in the same order.
        earlier = folder.config().batch.microbatch_tokens if folder.last_step() else None
        config = filling_devices(config, architecture, examples.lengths, devices, is_plain, earlier)
    trainer = make_trainer(config, architecture, mesh)
    hosts.check_same([asdict(replace(config, model="")), identity], "settings, data or weights")
    hosts.check_same(trainer.attention_kernel, "forms of attention (try attention=plain)")
    with memory_advice(), shared_cache(None), ExitStack() as claimed:
        # Before the folder is made, because the weights may be unusable.
        fresh = None if hosts.by_lead(folder.last_step) else _first_state(trainer, model)
        if architecture.lora and not fresh and hosts.by_lead(folder.last_step) < steps:
            model = at_commit(model, folder.description().get("commit"))
            model = replace(model, characters=prepared.characters)
            trainer.freeze(first_weights(model, architecture, config))  # No checkpoint has these.
        hosts.check_same(
            (fresh or architecture.lora) and model.commit, f"revisions of {model.name}"
        )

        def claim() -> None:
            claimed.enter_context(locked(folder.path))
            checkpoints.tidy(folder)
            inputs = identity | {"rules": rules}
            folder.describe(requested, config, inputs, model, architecture)
            keep_glossary(prepared.folder, folder)

        hosts.by_lead(claim)
        seen = [folder.exists(), folder.steps()]
        hosts.check_same(seen, f"files in {folder.path}, which has to be shared")
        claimed.enter_context(shared_cache(folder.compiled))
        if fresh is None or folder.last_step():
            state, cursor = checkpoints.resume(folder, trainer.abstract_state())
        else:
            state, cursor = fresh, Cursor()
        if (done := hosts.by_lead(folder.last_step)) == steps:
            log.info(f"Skipping training: {folder.path} is at its last step, {steps}.")
        else:
            # Outputs of other weights are out of date.
            hosts.by_lead(partial(folder.stages.unlink, missing_ok=True))
            announce(trainer, examples, done)
            writer = Writer(config, architecture, model.tokenizer)
            watchers = (
                Validator(sample, trainer),
                partial(score_summaries, writer, sample),
                Samples(writer, sample),
            )
            run_loop(trainer, state, cursor, done, examples, *watchers, folder, on_log)
    result = hosts.by_lead(partial(_figures, folder, config, sample))
    return {"step": steps, "resumed_from": done} | result


def _first_state(trainer: Trainer, model: PretrainedModel) -> TrainState:
    config, architecture = trainer.config, trainer.architecture
    if model.is_random and not architecture.lora:  # Each device makes its own part of them.
        return trainer.start(trainer.random_params(jax.random.key(config.seed)))
    return trainer.start(first_weights(model, architecture, config))


def check_run(config: Config, model: PretrainedModel) -> None:
    """Makes the checks of `check_settings` for this model here, and looks for the tracker."""
    check_installed(config)
    check_settings(config, model.architecture, model.tokenizer.special, Devices.here())


def _figures(folder: RunFolder, config: ResolvedConfig, sample: ValidationSample) -> dict[str, Any]:
    """Returns the log's first and last figures, less any from other validation rows."""
    lines = read_log(folder.path, config.steps) or [{}]
    figures = {name: v for name, v in lines[0].items() if name.startswith("initial_")} | lines[-1]
    for prefix, when in ("initial_", "first"), ("", "last"):
        if figures.get(f"{prefix}validation_set", sample.name) != sample.name:
            log.warning(f"The {when} validation was on other rows, so its figures are left out.")
            for name in *ValidationScores._fields, *METRICS:
                figures.pop(prefix + name, None)
    return ({"best_step": folder.chosen_step()} if config.evaluation.best else {}) | figures
