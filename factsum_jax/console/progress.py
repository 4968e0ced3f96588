"""Shows notes and progress bars, all on standard error."""

import logging
import re
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def without_controls(text: str) -> str:
    """Blanks the characters by which a user's text could steer a terminal."""
    return _CONTROL.sub(" ", text)


def _as_plain_text(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_controls(record.getMessage()), None
    return True


log = logging.getLogger("factsum_jax")
log.addFilter(_as_plain_text)


class Bar(tqdm):
    """Appears only if the work takes a while. In a file it is sparing, and moves no cursor."""

    monitor_interval = 0  # Its monitor is a thread, beside which workers could not be forked.

    def __init__(self, *args: Any, **options: Any) -> None:
        ours = {"delay": 1, "mininterval": 0.2, "miniters": 1, "dynamic_ncols": True}
        if not sys.stderr.isatty():
            ours |= {"mininterval": 30, "position": 0}
        super().__init__(*args, **ours | options | {"disable": log.disabled})

    def display(self, *args: Any, **options: Any) -> Any:
        """Draws the bar, once its delay is over.

        tqdm draws every bar again after a note, and would then not know to end this one.
        """
        if self.format_dict["elapsed"] < self.delay:
            return False
        if self.delay:
            self.last_print_t: float = max(self.last_print_t, self.start_t + self.delay)
        return super().display(*args, **options)

    def clear(self, nolock: bool = False) -> None:
        """Makes room for a note. A bar that is not yet drawn would leave empty lines in a file."""
        if self.format_dict["elapsed"] >= self.delay:
            super().clear(nolock)


def bar(description: str, iterable: Iterable[Any] | None = None, **options: Any) -> tqdm:
    return Bar(iterable, without_controls(description), **options)
