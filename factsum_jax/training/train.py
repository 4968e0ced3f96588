"""`factsum train`: checks that config, data, model and folder agree, then starts or resumes."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from factsum_jax import hosts
from factsum_jax.decoding.settings import run_search
from factsum_jax.errors import InputError
from factsum_jax.locks import locked
from factsum_jax.machine import tune_process
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.published import Published, find_model
from factsum_jax.models.weights import initial_params, start_separator
from factsum_jax.paths import AnyPath, as_path
from factsum_jax.progress import log
from factsum_jax.records.batches import Examples
from factsum_jax.records.manifest import Prepared, open_prepared, training_identity
from factsum_jax.records.packing import Cursor
from factsum_jax.records.tally import emptied
from factsum_jax.runs import checkpoints
from factsum_jax.runs.folder import RunFolder
from factsum_jax.runs.logbook import read_log
from factsum_jax.settings.keys import differences, updated
from factsum_jax.settings.presets import ConfigSource, load_config
from factsum_jax.settings.schema import Config, DataConfig
from factsum_jax.training.announce import announce
from factsum_jax.training.automatic import choose_batch, choose_decoding, choose_schedule, fill
from factsum_jax.training.generated import METRICS, score_summaries
from factsum_jax.training.interruptions import memory_advice
from factsum_jax.training.loop import run_loop
from factsum_jax.training.sharding import mesh_sizes, training_mesh
from factsum_jax.training.step import TrainState
from factsum_jax.training.trainer import Trainer
from factsum_jax.training.validation import Sample, Scores, Validator


def train(
    config: ConfigSource = None,
    *,
    data: AnyPath,
    workdir: AnyPath,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Trains on prepared data, or resumes. Returns `resumed_from` and the last step's metrics."""
    requested = load_config(config, overrides)
    return train_prepared(requested, open_prepared(as_path(data)), RunFolder(as_path(workdir)))


def train_prepared(
    requested: Config,
    prepared: Prepared,
    folder: RunFolder,
    make_trainer: Callable[[Config, Architecture, Mesh], Trainer] = Trainer,
) -> dict[str, Any]:
    tune_process()
    model = find_model(requested.model)
    check_settings(requested, model)
    config = _with_data_settings(requested, prepared, model)
    identity = training_identity(prepared.manifest, config.data.max_source_length)
    identity["model"] = model.identity()
    folder.check(requested, identity)
    examples, held_out = (examples_of(prepared, s, config, model) for s in ("train", "validation"))

    config = choose_batch(fill(config, folder.kept_choices()), examples.lengths)
    config = choose_schedule(config, examples.lengths)
    config = choose_decoding(config, examples.targets, model)
    content = prepared.manifest["splits"]["validation"]["content"]
    sample = Sample(held_out, content, config.evaluation.examples or len(held_out))
    vocab = max(model.architecture.vocab, (examples.separator or 0) + 1)
    architecture = replace(model.architecture.with_head(config.bio_head), vocab=vocab)
    run_search(config, architecture, model.tokenizer)  # A bad limit should not wait for training.
    steps, mesh = config.steps or 0, training_mesh(config.mesh, architecture, jax.devices())
    folder.check(replace(requested, steps=steps), identity)
    trainer = make_trainer(config, architecture, mesh)
    hosts.check_same([asdict(replace(config, model="")), identity], "settings, data or weights")
    hosts.check_same(trainer.attention.is_plain, "forms of attention (try attention=plain)")
    with memory_advice(), ExitStack() as lock:
        # Before the folder is made, because the weights may be unusable.
        fresh = None if hosts.by_lead(folder.last_step) else _first_state(trainer, model)

        def claim() -> None:
            lock.enter_context(locked(folder.path))
            folder.describe(requested, config, identity, architecture, model.tokenizer)

        hosts.by_lead(claim)
        seen = [folder.exists(), folder.steps()]
        hosts.check_same(seen, f"files in {folder.path}, which has to be shared")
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
            shape = trainer.shape._replace(rows=trainer.microbatch_rows)
            validator = Validator(sample, shape, trainer.validation_step, mesh)
            scorer = partial(score_summaries, config, architecture, model.tokenizer, sample)
            run_loop(trainer, state, cursor, done, examples, validator, scorer, folder)
    result = hosts.by_lead(partial(_figures, folder, config, sample))
    return {"step": steps, "resumed_from": done} | result


def _first_state(trainer: Trainer, model: Published) -> TrainState:
    config, files, rows = trainer.config, model.weight_files(), model.architecture.vocab
    if not files:  # Each device makes its own part of them.
        return trainer.start(trainer.random_params(jax.random.key(config.seed)))
    params = initial_params(trainer.architecture, files, config.seed, rows)
    if config.jaens and not model.exported().get("jaens"):  # Or it has learnt its separator.
        start_separator(params, rows, model.tokenizer.separator, model.tokenizer.eos)
    return trainer.start(params)


def check_settings(config: Config, model: Published) -> None:
    """Finds the faults that no data could cure, so that they need not wait for it."""
    choose_batch(config, np.ones((1, 2), int))
    mesh_sizes(config.mesh, model.architecture, jax.device_count())
    longest = max(config.decoding.min_length or 0, 4)  # The data will give the real one.
    run_search(fill(config, {"decoding.max_length": longest}), model.architecture, model.tokenizer)
    if config.evaluation.best == "bio_f1" and not config.alpha:
        raise InputError("At alpha 0 there is no bio_f1. Choose another evaluation.best.")


def _figures(folder: RunFolder, config: Config, sample: Sample) -> dict[str, Any]:
    """The first and the last of the log, less any that were measured on other validation rows."""
    lines = read_log(folder.path, config.steps or 0) or [{}]
    figures = {name: v for name, v in lines[0].items() if name.startswith("initial_")} | lines[-1]
    for prefix, when in ("initial_", "first"), ("", "last"):
        if figures.get(f"{prefix}validation_set", sample.name) != sample.name:
            log.warning(f"The {when} validation was on other rows, so its figures are left out.")
            for name in *Scores._fields, *METRICS:
                figures.pop(prefix + name, None)
    return ({"best_step": folder.chosen_step()} if config.evaluation.best else {}) | figures


def _with_data_settings(config: Config, prepared: Prepared, model: Published) -> Config:
    """The data is as it was prepared, except that sources can be cut shorter."""
    if (used := prepared.manifest["tokenizer"])["identity"] != model.tokenizer.identity:
        raise InputError(
            f"{prepared.folder} was prepared with the tokenizer of {used['name']}, and "
            f"{model.name} has another. Prepare it again with --config.model={model.name}."
        )
    settings = dict(prepared.manifest["settings"])
    settings["max_source_length"] = min(
        settings["max_source_length"],
        config.data.max_source_length or model.architecture.max_positions,
        model.architecture.max_positions,
    )
    cut, prepared_cut = (s["max_source_length"] for s in (settings, prepared.manifest["settings"]))
    if cut < prepared_cut:
        if settings["filter_within_cut"]:
            raise InputError(
                f"{prepared.folder} was filtered within {prepared_cut} tokens, and this run sees "
                f"{cut}. Prepare it again with --config.data.max_source_length={cut}."
            )
        sources = prepared.split("train").index["source"]
        log.warning(
            f"Cutting sources at {cut} tokens, not {prepared_cut} as they were prepared, "
            f"shortens {(sources > cut).sum():,} of {len(sources):,} training sources."
        )
    asked = {k: v for k, v in asdict(config.data).items() if v != getattr(DataConfig, k)}
    if changes := differences({"data": settings}, {"data": asked}):
        log.warning(f"Using {prepared.folder} as it was prepared, though {'; '.join(changes)}.")
    return updated(config, {"data": settings})


def examples_of(prepared: Prepared, split: str, config: Config, model: Published) -> Examples:
    key, filtered = ("filter", config.filter)
    if split != "train":
        key, filtered = ("evaluation.filter", config.evaluation.filter)
    tokenizer, positions = model.tokenizer, model.architecture.max_positions
    examples = Examples(
        prepared.split(split),
        filtered,
        config.data.max_source_length or positions,
        model.architecture.decoder_start,
        tokenizer.opening,
        tokenizer.eos,
        tokenizer.separator if config.jaens else None,
    )
    if not len(examples):
        raise emptied(f"the {split} split of {prepared.folder}", f", or pass --config.{key}=False")
    if (longest := examples.lengths[:, 1].max()) > positions:
        raise InputError(
            f"A {split} target has {longest} tokens, but {model.name} writes at most {positions}. "
            "Prepare the data again with a lower data.max_summary_length."
        )
    return examples
