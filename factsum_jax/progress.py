"""Notes and progress bars, all on standard error."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

log = logging.getLogger("factsum_jax")


class Bar(tqdm):
    """Appears only if the work takes a while. In a file it is sparing, and moves no cursor."""

    def __init__(self, *args: Any, **options: Any) -> None:
        ours = {"delay": 1, "mininterval": 0.2, "maxinterval": 60, "dynamic_ncols": True}
        if not sys.stderr.isatty():
            ours |= {"mininterval": 30, "position": 0}
        super().__init__(*args, **ours | options | {"disable": log.disabled})

    def display(self, *args: Any, **options: Any) -> Any:
        """tqdm draws every bar again after a note, and would then not know to end this one."""
        if self.format_dict["elapsed"] < self.delay:
            return False
        if self.delay:
            self.last_print_t: float = max(self.last_print_t, self.start_t + self.delay)
        return super().display(*args, **options)


def bar(description: str, iterable: Iterable[Any] | None = None, **options: Any) -> tqdm:
    return Bar(iterable, description, **options)
