"""Turns a failure into one message and an exit status, and keeps libraries from burying it."""

import logging
import os
import re
import sys
import traceback
import warnings
from contextlib import suppress
from functools import partial
from typing import Any

from factsum_jax.cli.printing import plain
from factsum_jax.console.errors import explanation, unexpected, wants_tracebacks

# 1 is left to results that fall short, such as a score under --fail-under.
CURABLE, UNEXPECTED, INTERRUPTED, PIPE_CLOSED = 2, 3, 130, 141
_CACHE_FAULT = re.compile(r"Error \w+ persistent compilation cache entry for '(.*?)'")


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
    """Points stdout or stderr at the null device if the command was started with it closed."""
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


def hush_libraries() -> None:
    """Filters the log, warnings and unraisable errors for the rest of the process.

    When a checkpoint cannot be written or read, each Orbax thread and each unawaited asyncio
    transfer logs the failure or finds its event loop closed. It is raised too, and reported once.
    """
    if wants_tracebacks():
        return
    handler = logging.StreamHandler()
    handler.addFilter(lambda record: not _is_orbax_failure(record))
    logging.basicConfig(handlers=[handler])
    sys.unraisablehook = _unless_loop_closed
    warnings.filterwarnings("ignore", "coroutine .* was never awaited", RuntimeWarning)
    warnings.showwarning = partial(_unless_cache_fault, warnings.showwarning)


def _is_orbax_failure(record: logging.LogRecord) -> bool:
    if not record.exc_info:
        return False
    if record.name == "asyncio" and "[source locations='tensorstore" in str(record.exc_info[1]):
        return True  # A read that nobody waited for has no traceback to go by.
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(record.exc_info[2])]
    return any("orbax" in file for file in [record.pathname, *files])


def _unless_loop_closed(unraisable: "sys.UnraisableHookArgs") -> None:
    if "Event loop is closed" not in str(unraisable.exc_value):
        sys.__unraisablehook__(unraisable)


def _unless_cache_fault(show: Any, message: Warning | str, *where: Any) -> None:
    """Shows a warning or, if it is about a bad compilation cache entry, deletes that entry."""
    if not (fault := _CACHE_FAULT.match(str(message))):
        return show(message, *where)
    from factsum_jax.storage.compilation_cache import forget

    with suppress(OSError):
        forget(fault[1])
