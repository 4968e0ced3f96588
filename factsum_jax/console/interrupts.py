"""Makes sure that Ctrl-C is never swallowed.

Python raises KeyboardInterrupt in whatever code is running. A GC callback (JAX installs one) or a
library's bare `except` drops it, and an import turns it into ImportError.
"""

import _thread
import signal
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

_PAUSE = 0.02  # Seconds, for the code that dropped an interrupt to return.


class _Tag:
    """Signals that its exception was dropped, since an exception takes no weak reference."""


@contextmanager
def interruptible() -> Iterator[None]:
    """Ends the block with KeyboardInterrupt after Ctrl-C, by raising a dropped one again."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield  # Only the main thread gets signals, and a custom handler stays.
        return
    pressed, over, report = threading.Event(), threading.Event(), sys.unraisablehook

    def press_again() -> None:
        if not over.wait(_PAUSE):
            _thread.interrupt_main()

    def tagged() -> KeyboardInterrupt:
        error = KeyboardInterrupt()
        vars(error)["tag"] = tag = _Tag()
        weakref.finalize(tag, _thread.start_new_thread, press_again, ()).atexit = False
        return error

    def interrupt(*_: object) -> None:
        pressed.set()
        raise tagged()

    def report_others(dropped: "sys.UnraisableHookArgs") -> None:
        if not isinstance(dropped.exc_value, KeyboardInterrupt):
            report(dropped)

    sys.unraisablehook = report_others
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except Exception:
        if not pressed.is_set():
            raise
    finally:
        over.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook = report
    if pressed.is_set():
        raise KeyboardInterrupt
