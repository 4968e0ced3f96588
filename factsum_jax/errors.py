"""The one exception that means "the input is wrong", as opposed to "the program is"."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file, setting or model cannot be used. The message names the cause and the cure."""


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote in a message."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]


@contextmanager
def writing(path: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or first_line(error)
        raise InputError(f"Cannot write {path}: {cause}. Choose another place.") from error
