"""Makes a fork wait until no other thread is in the middle of a check.

A child has only the thread that forked. Any lock that another thread held, whether ours, an
import's or a BLAS library's, would stay locked in it for ever.
"""

# These take locks of their own before a fork, and must do so after the wait here, not during it.
# Python calls the hooks that were registered last first.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition, get_ident

_changed = Condition()
_busy = Counter[int]()  # This is how many blocks each thread is in.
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
