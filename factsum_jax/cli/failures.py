"""Turns a failure into a message and an exit status."""

import os
import sys
import traceback
from contextlib import suppress

from factsum_jax.cli.printing import plain
from factsum_jax.console.errors import explanation, unexpected, wants_tracebacks

# 1 is left to results that fall short, such as a score under --fail-under.
CURABLE, UNEXPECTED, INTERRUPTED, PIPE_CLOSED = 2, 3, 130, 141


def report(error: BaseException, outputs: str) -> int:
    """Tells the user what went wrong in a command that writes `outputs`, and returns its status."""
    if wants_tracebacks():
        traceback.print_exception(error)
    if isinstance(error, KeyboardInterrupt):
        complain("interrupted. Run the same command to go on.")
        return INTERRUPTED
    message = explanation(error, outputs or "the output")
    complain(message or unexpected(error))
    if isinstance(error, BrokenPipeError):
        return PIPE_CLOSED
    return CURABLE if message else UNEXPECTED


def complain(message: object) -> None:
    with suppress(OSError):  # Standard error may be the very thing that is closed or full.
        print(plain(f"factsum: {message}"), file=sys.stderr, flush=True)


def replace_closed_output() -> None:
    """Sends nowhere the output of a stream that the command was started without."""
    for name in "stdout", "stderr":
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: SIM115


def drop_unwritable_output() -> None:
    """Discards what a closed or full stream holds, which Python would report again as it exits."""
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
