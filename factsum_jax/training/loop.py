"""The training loop updates on each batch, and from time to time logs, validates and saves."""

import math
from collections.abc import Callable
from contextlib import closing, nullcontext
from typing import Any

import jax
from flax import nnx

from factsum_jax.console.progress import bar, log
from factsum_jax.distributed import hosts
from factsum_jax.records.batches import TrainingSplit
from factsum_jax.records.packing import Cursor
from factsum_jax.runs.checkpoints import Saver
from factsum_jax.runs.folder import RunFolder
from factsum_jax.runs.logbook import Logbook
from factsum_jax.runs.trackers import OnLog, Trackers
from factsum_jax.training.feed import feed
from factsum_jax.training.interruptions import TERMINATED, Divergence, check_validation, termination
from factsum_jax.training.monitoring.profiler import Profiler
from factsum_jax.training.monitoring.speed import Speedometer
from factsum_jax.training.monitoring.validation import Validator
from factsum_jax.training.step import TrainState
from factsum_jax.training.trainer import Trainer


def run_loop(
    trainer: Trainer,
    state: TrainState,
    cursor: Cursor,
    done: int,
    examples: TrainingSplit,
    validator: Validator,
    score_summaries: Callable[[nnx.State], dict[str, Any]],
    samples: Callable[[nnx.State], list[str]],
    folder: RunFolder,
    on_log: OnLog | None,
) -> None:
    """Goes on after step `done`, which left `state` and `cursor`."""
    config = trainer.config
    steps = config.steps

    def due(step: int, every: int) -> bool:
        return step == steps or step % every == 0

    def validate(step: int) -> dict[str, Any]:
        scores = validator(trainer.weights(state), with_tags=config.alpha > 0)
        check_validation(step, scores.validation_loss)
        tagging = "" if scores.bio_f1 is None else f", BIO F1 {scores.bio_f1:.1%}"
        log.info(f"Step {step}: validation loss {scores.validation_loss:.3f}{tagging}")
        return scores._asdict() | (score_summaries(trainer.weights(state)) if step else {})

    def show_samples(step: int) -> None:
        texts = samples(trainer.weights(state))
        if logbook:
            logbook.write_samples(step, texts)

    initial = {} if done else {f"initial_{name}": value for name, value in validate(0).items()}
    batches, divergence = feed(trainer, examples, cursor, range(done + 1, steps + 1)), Divergence()
    with (
        termination() as terminated,
        closing(batches),
        closing(Logbook(folder.path, done)) if hosts.is_lead() else nullcontext() as logbook,
        Trackers(config, folder.path, done > 0, on_log) if logbook else nullcontext() as trackers,
        closing(Profiler(logbook if config.profile else None, done, steps)) as profiler,
        closing(Saver(folder)) as saver,
        bar("Training", total=steps, initial=done, unit="step", smoothing=0.1, delay=0) as progress,
    ):
        if not done:
            show_samples(0)
        speed = Speedometer(trainer)
        for step, inputs, lengths, cursor in batches:
            profiler.before(step, state)
            state, metrics = trainer.step(state, inputs, step)
            speed.count(lengths)
            profiler.after(step, state)

            validating, stopping = due(step, config.evaluation.every), terminated()
            saving = due(step, config.checkpoint_every) or (validating and config.evaluation.best)
            logging = step == 1 or validating or saving or due(step, config.log_every)
            divergence.follow(step, metrics.pop("skipped"), wait=bool(logging or stopping))
            figures: dict[str, Any] = {}
            if logging:
                line = {"step": step} | _numbers(metrics) | speed.rates()
                line |= {
                    "learning_rate": trainer.learning_rate(step),
                    "epoch": cursor.epoch + 1,
                }
                line |= initial if step == 1 else {}
                line |= (figures := validate(step) if validating else {})
                if logbook and trackers:
                    logbook.write(line)
                    trackers.write(line)
                progress.set_postfix_str(_shown(line), False)
            # Weights whose gradient is not finite must not push sound ones out of the folder.
            if (saving or stopping) and (step == steps or not divergence.in_a_row):
                if logbook:
                    logbook.publish()
                saver.save(step, state, cursor, figures)
            if validating and not stopping:
                show_samples(step)
            if logging:
                speed.restart()
            progress.update()
            if stopping:
                break
    if stopping:
        log.warning(f"Terminated. Run the same command to go on from step {folder.last_step()}.")
        raise SystemExit(TERMINATED)


def _numbers(metrics: dict[str, Any]) -> dict[str, Any]:
    """Fetches metrics from the device. One that is not finite becomes None, for JSON's sake."""
    values = jax.device_get(metrics)
    return {name: float(value) if math.isfinite(value) else None for name, value in values.items()}


def _shown(line: dict[str, Any]) -> str:
    loss = math.nan if line["loss"] is None else line["loss"]
    return f"loss {loss:.3f}, {line['tokens_per_second']:,.0f} tokens/s"
