"""Traces a few steps with JAX's profiler."""

import jax

from factsum_jax.console.progress import log
from factsum_jax.runs.logbook import Logbook
from factsum_jax.training.step import TrainState

_UNTRACED, _TRACED = 2, 3  # Steps. The first two compile and warm up.


def trace_options() -> jax.profiler.ProfileOptions:
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0  # It would slow the loop that it measures.
    return options


class Profiler:
    """Writes beside the logbook's events. With no logbook, it does nothing."""

    def __init__(self, logbook: Logbook | None, done: int, steps: int) -> None:
        self._logbook, self._is_on = logbook, False
        self._first = max(min(done + _UNTRACED, steps - _TRACED), done) + 1
        self._last = min(self._first + _TRACED - 1, steps)

    def before(self, step: int, state: TrainState) -> None:
        if self._logbook and step == self._first:
            log.info(f"Tracing steps {step} to {self._last}, for TensorBoard's profiler.")
            jax.block_until_ready(state)
            jax.profiler.start_trace(self._logbook.board_folder, profiler_options=trace_options())
            self._is_on = True

    def after(self, step: int, state: TrainState) -> None:
        if self._is_on and step == self._last:
            jax.block_until_ready(state)
            self.close()

    def close(self) -> None:
        if self._is_on:
            self._is_on = False
            jax.profiler.stop_trace()
