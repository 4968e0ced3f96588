"""Makes Python's garbage collector run less often."""

import gc

_NEW_OBJECTS = 100_000


def collect_less_often() -> None:
    """Raises the GC's generation-0 threshold, unless it is off or already higher.

    Importing, tracing and planning batches make many long-lived objects. By default, Python would
    rescan them often, and stop every thread for a tenth of a second each time.
    """
    if 0 < gc.get_threshold()[0] < _NEW_OBJECTS:
        gc.set_threshold(_NEW_OBJECTS)
