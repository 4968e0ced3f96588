"""Shows log messages and progress bars, all on standard error."""

import logging
import re
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def without_controls(text: str) -> str:
    """Replaces control characters, such as a terminal's escapes, with spaces."""
    return _CONTROL.sub(" ", text)


def _as_plain_text(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_controls(record.getMessage()), None
    return True


log = logging.getLogger("factsum_jax")
log.addFilter(_as_plain_text)


class Bar(tqdm):
    """Appears after a second. If stderr is a file, it updates rarely and moves no cursor."""

    monitor_interval = 0  # tqdm's monitor thread would make it unsafe to fork workers.

    def __init__(self, *args: Any, **options: Any) -> None:
        ours = {"delay": 1, "mininterval": 0.2, "miniters": 1, "dynamic_ncols": True}
        if not sys.stderr.isatty():
            ours |= {"mininterval": 30, "position": 0}
        super().__init__(*args, **ours | options | {"disable": log.disabled})

    def display(self, *args: Any, **options: Any) -> Any:
        """Draws the bar, once its delay is over.

        tqdm redraws every bar after a log line, and would then not know to close this one.
        """
        if self.format_dict["elapsed"] < self.delay:
            return False
        if self.delay:
            self.last_print_t: float = max(self.last_print_t, self.start_t + self.delay)
        return super().display(*args, **options)

    def clear(self, nolock: bool = False) -> None:
        """Clears the bar for a log line. Clearing an undrawn one would leave blank lines."""
        if self.format_dict["elapsed"] >= self.delay:
            super().clear(nolock)


def bar(description: str, iterable: Iterable[Any] | None = None, **options: Any) -> tqdm:
    return Bar(iterable, without_controls(description), **options)
