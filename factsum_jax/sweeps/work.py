"""Prepares, trains, generates and scores each arm. One that fails does not stop the others."""

import gc
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from factsum_jax.console.errors import disk_full_error, explanation, unexpected, wants_tracebacks
from factsum_jax.console.progress import log
from factsum_jax.corpus.examples import Article
from factsum_jax.decoding.generate import article_of, write_summaries
from factsum_jax.decoding.loading import open_run
from factsum_jax.decoding.pipeline import Pipeline
from factsum_jax.pretrained.model import find_model
from factsum_jax.records.manifest import Prepared
from factsum_jax.records.packing import batches_per_epoch, fixed_sample
from factsum_jax.records.record import Record
from factsum_jax.records.target_format import format_of
from factsum_jax.runs.folder import RunFolder
from factsum_jax.runs.log_lines import read_log
from factsum_jax.runs.stages import run_once
from factsum_jax.settings.keys import with_defaults
from factsum_jax.settings.schema import SETTINGS, Config
from factsum_jax.storage.files import text_writer
from factsum_jax.storage.locks import awaited
from factsum_jax.sweeps.arm_results import count_rows, write_counts, write_examples
from factsum_jax.sweeps.folder import SweepFolder, key_of
from factsum_jax.sweeps.jobs import Job, SweepJobs
from factsum_jax.training.setup.automatic import choose_decoding, validation_examples
from factsum_jax.training.setup.layout import shape_of
from factsum_jax.training.setup.resolve import open_split
from factsum_jax.training.train import train_prepared
from factsum_jax.training.trainer import TrainerCache, compiled_settings

_VALIDATION_ROWS = 2000  # At most.
_CURVE = 200  # A stored loss curve has at most this many points.


class Worker:
    def __init__(self, plan: SweepJobs, folder: SweepFolder) -> None:
        self._plan, self._folder, self._trainers = plan, folder, TrainerCache()
        self.seconds = dict.fromkeys(["preparing", "training", "generating", "scoring"], 0.0)

    def finish(self, jobs: Sequence[Job]) -> None:
        """Runs every job that is not finished.

        Arms that share a compiled train step run in a row, since only the last one is cached.
        """
        kinds = [key_of([compiled_settings(job.training), job.training.filter]) for job in jobs]
        in_turn = sorted(zip(kinds, jobs, strict=True), key=lambda pair: kinds.index(pair[0]))
        for number, (_, job) in enumerate(in_turn, 1):
            name, key = job.arm.name, job.key
            if self._folder.counts(name, key).exists():
                log.info(f"Skipping the arm {name}: it is finished.")
                continue
            log.info(f"\nArm {number} of {len(jobs)}: {name}")
            with awaited(self._folder.outputs(name, key)):
                if not self._folder.counts(name, key).exists():  # Another job may have done it.
                    self._attempt(job)

    def _attempt(self, job: Job) -> None:
        note = self._folder.error(job.arm.name, job.key)
        note.unlink(missing_ok=True)
        try:
            self._run(job)
        except Exception as error:
            if disk_full_error(error):  # A full disk would fail the next arm too.
                raise
            cause = explanation(error) or unexpected(error)
            log.error(f"The arm {job.arm.name} failed: {cause}", exc_info=wants_tracebacks())
            with text_writer(note) as file:
                file.write(cause)
        gc.collect()  # Reference cycles would hold this arm's weights while the next loads its own.

    def _run(self, job: Job) -> None:
        folder = self._folder
        with self._timed("preparing"):
            prepared, scored_on = job.data.open(), self._plan.scored_on.open()
        first = next(j for j in self._plan.jobs.values() if j.run_key == job.run_key)
        run = RunFolder(folder.run(first.arm.name, job.run_key))
        with self._timed("training"), awaited(run.path):
            config = _with_limits(job.training, prepared)
            if stored := run.settings():
                config = stored.applied(config, SETTINGS)
            train_prepared(config, prepared, run, self._trainers)

        outputs = self._outputs(job)
        pipeline = cache(partial(_pipeline, run, _with_limits(job.arm.config, prepared)))

        def summarise(split: str) -> dict[str, Any]:
            log.info(f"Summarising the {split} rows.")
            articles = partial(_articles, scored_on, split)
            # The records' texts are cleaned already.
            return write_summaries(
                pipeline(), articles, str, outputs[split], announce=split == "test"
            )

        with self._timed("generating"):
            for split, output in outputs.items():
                run_once("generating", output, partial(summarise, split))
        pipeline.cache_clear()  # Scoring needs the memory, and not the model.
        self._score(job, _training(run, prepared))

    def _outputs(self, job: Job) -> dict[str, Path]:
        folder = self._folder.outputs(job.arm.name, job.key)
        return {split: folder / f"{split}.jsonl" for split in ("validation", "test")}

    def _score(self, job: Job, training: dict[str, Any]) -> None:
        scored_on, outputs = self._plan.scored_on.open(), self._outputs(job)
        rows = {split: partial(_records, scored_on, split) for split in outputs}
        with self._timed("scoring"):
            counts, examples = count_rows(rows, outputs, scored_on.manifest["settings"])
        write_examples(self._folder.examples(job.arm.name, job.key), examples)
        write_counts(self._folder.counts(job.arm.name, job.key), training, counts)

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] += time.perf_counter() - start


def _with_limits(config: Config, prepared: Prepared) -> Config:
    """Chooses an arm's decoding limits and validation size from the unfiltered pairs.

    Otherwise the filter would change decoding and validation too.
    """
    index = prepared.split("train").index
    if config.steps is None:
        examples = validation_examples(config.epochs * index["source"].sum())
        config = with_defaults(config, {"evaluation.examples": examples})
    model = find_model(config.model)
    target_format = format_of(prepared.with_jaens_form(config), model.tokenizer.special)
    return choose_decoding(config, index["unfiltered"], model.architecture, target_format)


def _records(prepared: Prepared, split: str) -> Iterator[Record]:
    records = prepared.split(split)
    if split == "test":
        return iter(records)
    chosen = fixed_sample(len(records), _VALIDATION_ROWS)
    return map(records.__getitem__, sorted(chosen))


def _articles(prepared: Prepared, split: str) -> Iterator[Article]:
    return (article_of(record, filtered=False) for record in _records(prepared, split))


def _pipeline(run: RunFolder, wanted: Config) -> Pipeline:
    model = open_run(run)
    return Pipeline(replace(model, config=replace(model.config, decoding=wanted.decoding)))


def _training(run: RunFolder, prepared: Prepared) -> dict[str, Any]:
    """Returns the arm's training budget and its loss curves."""
    config = run.config()
    steps, model = run.last_step(), find_model(config.model)
    reading = model.architecture, model.tokenizer.special, model.chunking(config.data)
    examples = open_split(prepared, "train", config, *reading)
    lines = read_log(run.path, steps)
    losses = np.array([(x["step"], x["token_loss"]) for x in lines if x["token_loss"] is not None])
    parts = np.array_split(losses, min(len(losses), _CURVE)) if len(losses) else []
    return {
        "run": run.path.name,
        "pairs": len(examples),
        "steps": steps,
        "tokens_per_step": config.batch.tokens,
        "epochs": steps / batches_per_epoch(examples.lengths, shape_of(config.batch)),
        "training_loss": [part.mean(0).round(4).tolist() for part in parts],
        "validation_loss": [
            (0 if key.startswith("initial_") else line["step"], line[key])
            for line in lines
            for key in ("initial_validation_loss", "validation_loss")
            if key in line
        ],
    }
