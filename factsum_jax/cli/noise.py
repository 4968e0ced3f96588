"""Keeps libraries' tracebacks and warnings from burying the command's own message.

When a checkpoint cannot be written or read, each of Orbax's threads logs the failure, asyncio logs
it for each transfer that nobody waited for, and those still under way find their event loop closed.
The failure is raised as well, and the command reports that.
"""

import logging
import re
import sys
import traceback
import warnings
from contextlib import suppress
from functools import partial
from typing import Any

from factsum_jax.console.errors import wants_tracebacks

_CACHE_FAULT = re.compile(r"Error \w+ persistent compilation cache entry for '(.*?)'")


def hush_libraries() -> None:
    """Filters the log, warnings and unraisable errors for the rest of the process."""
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
    """Shows a warning, unless it is of a bad entry in the compilation cache, which it deletes."""
    if not (fault := _CACHE_FAULT.match(str(message))):
        return show(message, *where)
    from factsum_jax.storage.compilation_cache import forget

    with suppress(OSError):
        forget(fault[1])
