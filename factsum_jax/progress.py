"""Notes and progress bars, all on standard error."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

log = logging.getLogger("factsum_jax")


def bar_options() -> dict[str, Any]:
    """A bar appears only if the work takes a while, and is sparing when it goes to a file."""
    interval = 0.2 if sys.stderr.isatty() else 30
    options = {"delay": 1, "mininterval": interval, "maxinterval": 60, "dynamic_ncols": True}
    return options | {"disable": log.disabled}


def bar(description: str, iterable: Iterable[Any] | None = None, **options: Any) -> tqdm:
    return tqdm(iterable, description, **bar_options() | options)
