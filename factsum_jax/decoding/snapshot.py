"""A snapshot keeps a job's input as it was when the job began, since decoding may take hours."""

import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.corpus.examples import Article
from factsum_jax.corpus.reader import files_of
from factsum_jax.corpus.source import Source, no_working_copy
from factsum_jax.storage.paths import is_remote


class Snapshot:
    """Holds articles in a file, and can be iterated any number of times."""

    def __init__(self, file: IO[bytes], articles: Iterable[Article]) -> None:
        self._file = file
        for article in articles:
            pickle.dump(article, file)
        self._end = file.seek(0, os.SEEK_END)

    def __iter__(self) -> Iterator[Article]:
        offset = 0
        while offset < self._end:
            self._file.seek(offset)
            article = pickle.load(self._file)  # Safe: `__init__` wrote this file.
            offset = self._file.tell()
            yield article


@contextmanager
def snapshot_of(source: Source, articles: Iterable[Article]) -> Iterator[Snapshot]:
    """Copies the articles to a temporary file. Raises if the source changes during the copy."""
    with tempfile.TemporaryFile(prefix="factsum-") as file:  # Deleted even after a kill.
        before = _state(source)
        try:
            snapshot = Snapshot(file, articles)
        except OSError as error:
            raise no_working_copy(source, error) from error
        if _state(source) != before:
            raise InputError(
                f"{source} changed while it was read. Run this again once it is whole."
            )
        yield snapshot
    if _state(source) != before:
        log.warning(
            f"{source} has changed since this job read it. The summaries are of the rows that it "
            "had then. Run the command again for those that it has now."
        )


def _state(source: Source) -> dict[Path, tuple[int, int, int]]:
    """Returns each local file's inode, size and modification time, to notice a change by."""
    state = {}
    with suppress(OSError, InputError):  # A deleted file is left out, and so shows as a change.
        for path in files_of(source):
            if not is_remote(path) and path.is_file():
                found = path.stat()
                state[path] = found.st_ino, found.st_size, found.st_mtime_ns
    return state
