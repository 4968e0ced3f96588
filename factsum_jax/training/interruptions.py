"""Handles what can stop a run early: SIGTERM, divergence, and running out of memory."""

import math
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import jax
from jax import Array

from factsum_jax.console.errors import InputError, first_line
from factsum_jax.console.progress import log
from factsum_jax.distributed import hosts

TERMINATED = 128 + signal.SIGTERM  # The exit status, as a shell gives it.
_MOST_SKIPPED = 10  # Updates in a row.


@contextmanager
def termination() -> Iterator[Callable[[], bool]]:
    """Gives a function to call at each step, which says whether SIGTERM has come.

    Schedulers send it before they take a machine away. Several hosts learn of it together, a step
    late, whichever of them it was sent to.
    """
    asked, polls = threading.Event(), deque[Array]()

    def has_come() -> bool:
        if not hosts.are_several():
            return asked.is_set()
        polls.append(hosts.any_host(asked.is_set()))
        return len(polls) > 1 and bool(polls.popleft())

    if threading.current_thread() is not threading.main_thread():  # Only that one gets signals.
        yield has_come
        return
    before = signal.signal(signal.SIGTERM, lambda *_: asked.set())
    try:
        yield has_come
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


class Divergence:
    """Counts updates skipped for NaN or infinity, one step late so that the device never waits."""

    def __init__(self) -> None:
        self._unread: deque[tuple[int, Array]] = deque()
        self.in_a_row = 0

    def follow(self, step: int, skipped: Array, wait: bool) -> None:
        self._unread.append((step, skipped))
        while len(self._unread) > (0 if wait else 1):
            step, skipped = self._unread.popleft()
            self.in_a_row = self.in_a_row + 1 if skipped else 0
            if self.in_a_row:
                log.warning(f"Step {step} is skipped: its loss or gradient is not finite.")
            if self.in_a_row >= _MOST_SKIPPED:
                raise _diverged(step, f"{_MOST_SKIPPED} gradients in a row were")


def check_validation(step: int, loss: float) -> None:
    if not math.isfinite(loss):
        raise _diverged(step, "the validation loss is")


def _diverged(step: int, what: str) -> InputError:
    return InputError(
        f"Training diverged by step {step}: {what} not finite. Nothing was saved from those steps. "
        "Start again with a lower optimizer.learning_rate, or lora.learning_rate."
    )


@contextmanager
def memory_advice() -> Iterator[None]:
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise InputError(
            f"A device ran out of memory ({first_line(error)}). Lower batch.microbatch_tokens, set "
            "mesh.rematerialise=True, or spread the weights with mesh.fsdp. A run resumes under "
            "any of these."
        ) from error
