"""Keeps libraries' tracebacks from burying the command's own message.

When a checkpoint cannot be written or read, each of Orbax's threads logs the failure, and each
transfer that is still under way then finds its event loop closed. The failure is raised as well,
and the command reports that.
"""

import logging
import sys


def hush_libraries() -> None:
    """For the rest of the process."""
    handler = logging.StreamHandler()
    handler.addFilter(lambda record: not (record.exc_info and "orbax" in record.pathname))
    logging.basicConfig(handlers=[handler])
    sys.unraisablehook = _unless_loop_closed


def _unless_loop_closed(unraisable: "sys.UnraisableHookArgs") -> None:
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)
