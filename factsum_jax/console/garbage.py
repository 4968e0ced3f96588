"""Has Python look for cycles of garbage less often."""

import gc

_NEW_OBJECTS = 100_000


def collect_less_often() -> None:
    """Raises the count of new objects that starts a collection, unless it is off or higher.

    Importing, tracing and planning batches all make many objects that live on. Python's default
    would go through them again and again, and stop every thread for a tenth of a second each time.
    """
    if 0 < gc.get_threshold()[0] < _NEW_OBJECTS:
        gc.set_threshold(_NEW_OBJECTS)
