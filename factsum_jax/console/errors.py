"""Tells errors that a user can fix (bad input, a full disk) from bugs, and words both."""

import errno
import os
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager

_DEBUG = "FACTSUM_DEBUG"
_DISK_FULL = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
_GO_ON = "run the same command to go on."


class InputError(ValueError):
    """A file, setting or model cannot be used. The message says why, and what to do."""


def wants_tracebacks() -> bool:
    """Says whether the user has asked to see where a failure happens."""
    return bool(os.environ.get(_DEBUG))


def first_line(error: BaseException) -> str:
    """Shortens another library's error, so that a message can quote it."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yields an error, then the one that it was raised from, and so on."""
    while error is not None:
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def disk_full_error(error: BaseException) -> str | None:
    """Returns the OS's message for a full disk or quota, if that caused the error.

    It matches the text, because Rust and C++ libraries do not pass on errno.
    """
    return next(
        (text for cause in causes(error) for text in _DISK_FULL if text in str(cause)), None
    )


def explanation(error: BaseException, outputs: str = "the output") -> str | None:
    """Returns a message with a failure's cause and fix, or None if it is a bug."""
    if isinstance(error, InputError):
        return str(error)
    if cause := disk_full_error(error):
        place = getattr(error, "filename", None) or outputs
        return f"Cannot finish writing {place}: {cause}. Make room, and {_GO_ON}"
    if isinstance(error, BrokenExecutor):
        return (
            "A worker process was killed, most often for want of memory. Free some, or set "
            f"LOKY_MAX_CPU_COUNT to use fewer workers, and {_GO_ON}"
        )
    if isinstance(error, MemoryError):
        return f"This machine ran out of memory. Free some, and {_GO_ON}"
    if isinstance(error, OSError):
        return f"A read or a write failed: {first_line(error)}. Mend that, and {_GO_ON}"
    return None


def unexpected(error: BaseException) -> str:
    """Returns the message for a failure that has no `explanation`."""
    return (
        f"{type(error).__name__}: {first_line(error)} (This may be a bug in factsum. Set "
        f"{_DEBUG}=1 to see where it happens.)"
    )


@contextmanager
def writing(path: object) -> Iterator[None]:
    """Turns an `OSError` in the block into an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or first_line(error)
        cure = f"Make room, and {_GO_ON}" if disk_full_error(error) else "Choose another place."
        raise InputError(f"Cannot write {path}: {cause}. {cure}") from error
