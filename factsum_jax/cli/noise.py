"""Keeps libraries' tracebacks from burying the command's own message.

When a checkpoint cannot be written or read, each of Orbax's threads logs the failure, asyncio logs
it for each transfer that nobody waited for, and those still under way find their event loop closed.
The failure is raised as well, and the command reports that.
"""

import logging
import sys
import traceback


def hush_libraries() -> None:
    """For the rest of the process."""
    handler = logging.StreamHandler()
    handler.addFilter(lambda record: not _is_orbax_failure(record))
    logging.basicConfig(handlers=[handler])
    sys.unraisablehook = _unless_loop_closed


def _is_orbax_failure(record: logging.LogRecord) -> bool:
    if not record.exc_info:
        return False
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(record.exc_info[2])]
    return any("orbax" in file for file in [record.pathname, *files])


def _unless_loop_closed(unraisable: "sys.UnraisableHookArgs") -> None:
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)
