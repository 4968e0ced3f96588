"""Makes Ctrl-C count, wherever it lands.

Python raises KeyboardInterrupt in whatever code is running. A garbage collector's callback, which
JAX installs, or a library's bare `except` then drops it, and an import turns it into ImportError.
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
    """Lives exactly as long as the exception that carries it, which takes no weak reference."""


@contextmanager
def interruptible() -> Iterator[None]:
    """Ends the block with KeyboardInterrupt after Ctrl-C, by raising a dropped one again."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield  # No signal comes here, or a caller has taken charge of it.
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
