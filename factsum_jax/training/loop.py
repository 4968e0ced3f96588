"""The training loop updates on each batch, and from time to time logs, validates and saves."""

import math
from contextlib import closing
from typing import Any, NamedTuple

import jax

from factsum_jax.console.progress import bar, log
from factsum_jax.records.packing import Cursor
from factsum_jax.runs.checkpoints import Saver
from factsum_jax.runs.log_lines import Line, read_log
from factsum_jax.runs.trackers import OnLog, Reporter
from factsum_jax.training.feed import feed
from factsum_jax.training.interruptions import TERMINATED, Divergence, check_validation, termination
from factsum_jax.training.monitoring.profiler import Profiler
from factsum_jax.training.monitoring.speed import Speedometer
from factsum_jax.training.monitoring.summaries import METRICS, SummaryMonitor
from factsum_jax.training.monitoring.validation import ValidationSample, ValidationScores, Validator
from factsum_jax.training.setup.resolve import Run
from factsum_jax.training.step import TrainState
from factsum_jax.training.trainer import Trainer


class Start(NamedTuple):
    step: int  # The last step that was taken, or 0.
    state: TrainState
    cursor: Cursor


def run_loop(run: Run, trainer: Trainer, start: Start, on_log: OnLog | None) -> None:
    """Trains from `start` to the last step. After SIGTERM it saves, and exits the process."""
    config, steps, (done, state, cursor) = run.config, run.config.steps, start
    sample, divergence = _validation_sample(run), Divergence()
    validator, summaries = Validator(sample, trainer), SummaryMonitor(run, sample)

    def is_due(step: int, every: int) -> bool:
        return step == steps or step % every == 0

    def validate(step: int, state: TrainState) -> Line:
        scores = validator(trainer.weights(state), with_tags=config.alpha > 0)
        check_validation(step, scores.validation_loss)
        tagging = "" if scores.bio_f1 is None else f", BIO F1 {scores.bio_f1:.1%}"
        log.info(f"Step {step}: validation loss {scores.validation_loss:.3f}{tagging}")
        return scores._asdict() | (summaries.metrics(trainer.weights(state)) if step else {})

    initial = {} if done else {f"initial_{name}": v for name, v in validate(0, state).items()}
    with (
        termination() as is_terminated,
        closing(feed(trainer, run.training, cursor, range(done + 1, steps + 1))) as batches,
        Reporter(config, run.folder.path, done, on_log) as reporter,
        closing(Profiler(reporter.logbook if config.profile else None, done, steps)) as profiler,
        closing(Saver(run.folder)) as saver,
        bar("Training", total=steps, initial=done, unit="step", smoothing=0.1, delay=0) as progress,
    ):
        if not done:
            reporter.write_samples(0, summaries.samples(trainer.weights(state)))
        speed = Speedometer(trainer)
        for step, inputs, lengths, cursor in batches:
            profiler.before(step, state)
            state, metrics = trainer.step(state, inputs, step)
            speed.count(lengths)
            profiler.after(step, state)

            validating, stopping = is_due(step, config.evaluation.every), is_terminated()
            saving = is_due(step, config.checkpoint_every)
            saving |= validating and config.evaluation.best is not None
            logging = step == 1 or validating or saving or is_due(step, config.log_every)
            divergence.follow(step, metrics.pop("skipped"), wait=logging or stopping)

            scores: Line = {}
            if logging:
                line = {"step": step} | _fetched(metrics) | speed.rates()
                line |= {"learning_rate": trainer.learning_rate(step), "epoch": cursor.epoch + 1}
                scores = validate(step, state) if validating else {}
                reporter.write(line | (initial if step == 1 else {}) | scores)
                progress.set_postfix_str(_postfix(line), False)
            # A diverging run does not save, or its checkpoints would replace the sound ones.
            if (saving or stopping) and (step == steps or not divergence.in_a_row):
                reporter.upload()
                saver.save(step, state, cursor, scores)
            if validating and not stopping:
                reporter.write_samples(step, summaries.samples(trainer.weights(state)))
            if logging:
                speed.restart()  # The time spent above does not count as training.
            progress.update()
            if stopping:
                break
    if stopping:
        last = run.folder.last_step()
        log.warning(f"Terminated. Run the same command to go on from step {last}.")
        raise SystemExit(TERMINATED)


def final_metrics(run: Run) -> Line:
    """Returns the log's `initial_` and last metrics, less any from another validation sample."""
    lines, sample = read_log(run.folder.path, run.config.steps) or [{}], _validation_sample(run)
    metrics = {name: v for name, v in lines[0].items() if name.startswith("initial_")} | lines[-1]
    for prefix, when in ("initial_", "first"), ("", "last"):
        if metrics.get(f"{prefix}validation_set", sample.name) != sample.name:
            log.warning(f"The {when} validation was on other rows, so its metrics are left out.")
            for name in *ValidationScores._fields, *METRICS:
                metrics.pop(prefix + name, None)
    return ({"best_step": run.folder.chosen_step()} if run.config.evaluation.best else {}) | metrics


def _validation_sample(run: Run) -> ValidationSample:
    content = run.prepared.manifest["splits"]["validation"]["content"]
    return ValidationSample(run.validation, content, run.config.evaluation.examples)


def _fetched(metrics: dict[str, Any]) -> Line:
    """Fetches metrics from the device. NaN and infinity become None, since JSON has neither."""
    values = jax.device_get(metrics)
    return {name: float(value) if math.isfinite(value) else None for name, value in values.items()}


def _postfix(line: Line) -> str:
    loss = math.nan if line["loss"] is None else line["loss"]
    return f"loss {loss:.3f}, {line['tokens_per_second']:,.0f} tokens/s"
