"""How fast a run goes: rates for its log, and the profiler's trace of a few steps."""

import time
from typing import TYPE_CHECKING

import jax
import numpy as np

from factsum_jax.machine import product_rate
from factsum_jax.models.flops import attention_flops, weight_flops
from factsum_jax.progress import log
from factsum_jax.records.packing import Lengths
from factsum_jax.training.step import TrainState
from factsum_jax.training.trainer import Trainer

if TYPE_CHECKING:
    from factsum_jax.runs.logbook import Logbook

_UNTRACED, _TRACED = 2, 3  # Steps. The first ones compile, and touch their memory.


class Speedometer:
    """Counts only what the model needs for real tokens: no padding, and no second pass."""

    def __init__(self, trainer: Trainer) -> None:
        self._model = trainer.architecture
        self._ceiling = trainer.mesh.size * product_rate(trainer.config.precision)
        self.restart()

    def restart(self) -> None:
        self._tokens, self._flops, self._since = 0, 0.0, time.perf_counter()

    def count(self, lengths: Lengths) -> None:
        """Of each example in a step."""
        source, target = lengths.sum(0).tolist()
        self._tokens += source + target
        self._flops += weight_flops(self._model, source, target)
        self._flops += np.sum(attention_flops(self._model, *lengths.T.astype(np.int64))).item()

    def rates(self) -> dict[str, float]:
        seconds = time.perf_counter() - self._since
        return {
            "tokens_per_second": self._tokens / seconds,
            "flops_per_second": self._flops / seconds,
            "utilisation": self._flops / seconds / self._ceiling,
        }


class Tracer:
    """Writes beside the logbook's events. With no logbook, it does nothing."""

    def __init__(self, logbook: "Logbook | None", done: int, steps: int) -> None:
        self._logbook, self._is_on = logbook, False
        self._first = max(min(done + _UNTRACED, steps - _TRACED), done) + 1
        self._last = min(self._first + _TRACED - 1, steps)

    def before(self, step: int, state: TrainState) -> None:
        if self._logbook and step == self._first:
            log.info(f"Tracing steps {step} to {self._last}, for TensorBoard's profiler.")
            jax.block_until_ready(state)
            options = jax.profiler.ProfileOptions()
            options.python_tracer_level = 0  # It would slow the loop that it measures.
            jax.profiler.start_trace(self._logbook.board_folder, profiler_options=options)
            self._is_on = True

    def after(self, step: int, state: TrainState) -> None:
        if self._is_on and step == self._last:
            jax.block_until_ready(state)
            self.close()

    def close(self) -> None:
        if self._is_on:
            self._is_on = False
            jax.profiler.stop_trace()
