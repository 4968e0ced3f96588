"""Makes `os.fork` wait until no other thread is inside `delaying_forks`, as `check` is.

A child has only the thread that forked, so any lock that another thread held (ours, an import's or
BLAS's) would stay locked in it for ever.
"""

# Import these first, so that their fork hooks, which take locks, run after ours has waited. Python
# runs `before` hooks in reverse order of registration.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition, get_ident

_changed = Condition()
_busy = Counter[int]()  # Each thread's nesting depth.
_forking: set[int] = set()


@contextmanager
def delaying_forks() -> Iterator[None]:
    """Keeps other threads from forking during the block. Any number of threads may be in one."""
    thread = get_ident()
    with _changed:
        _changed.wait_for(lambda: thread in _busy or not _forking)
        _busy[thread] += 1
    try:
        yield
    finally:
        with _changed:
            _busy[thread] -= 1
            if not _busy[thread]:
                del _busy[thread]
            _changed.notify_all()


def _before() -> None:
    _changed.acquire()
    _forking.add(get_ident())
    _changed.wait_for(lambda: _busy.keys() <= _forking)


def _after_in_parent() -> None:
    _forking.discard(get_ident())
    _changed.notify_all()
    _changed.release()


def _after_in_child() -> None:
    for thread in _busy.keys() - {get_ident()}:
        del _busy[thread]
    _forking.clear()
    _changed.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before, after_in_parent=_after_in_parent, after_in_child=_after_in_child
    )
