"""A journal holds a generation job's finished rows in a `.partial` file, so that it can resume."""

import glob
import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import platformdirs

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.storage.files import json_line, row_writer
from factsum_jax.storage.locks import held
from factsum_jax.storage.paths import is_remote

_KEY, _VERSION = "_progress", 1


class Journal:
    def __init__(self, file: IO[bytes], inputs: Iterable[dict[str, Any]]) -> None:
        """Reads the saved rows, and truncates the file at the first that differs from `inputs`."""
        self._file, self.rows, end = file, 0, 0
        for (row, _), given in zip(self._entries(), inputs, strict=False):
            if row | given != row:
                log.warning(f"The unfinished output is wrong from row {self.rows + 1:,} on.")
                break
            self.rows, end = self.rows + 1, file.tell()
        file.truncate(end)

    def add(self, row: dict[str, Any], counts: list[str]) -> None:
        """Appends a finished row. `counts` names the job's counts that this row adds to."""
        line = json_line(row | {_KEY: {"version": _VERSION, "row": self.rows, "counts": counts}})
        self._file.write(line.encode(errors="backslashreplace"))
        self._file.flush()
        self.rows += 1

    def finish(self, out: Path, rows: int) -> dict[str, int]:
        """Copies the journal to `out`, if it has all `rows`. Returns the job's counts."""
        counts = Counter[str]()
        with row_writer(out) as write:
            for row, row_counts in self._entries():
                write(row)
                counts.update(["n", *row_counts])
            if counts["n"] != rows:
                raise InputError(
                    f"The unfinished {out} has {counts['n']:,} sound rows of {rows:,}: something "
                    "else changed it. The same command goes on from there."
                )
        return counts

    def _entries(self) -> Iterator[tuple[dict[str, Any], list[str]]]:
        """Yields each row with its counts, up to a line that is damaged or out of place."""
        self._file.seek(0)
        for number, line in enumerate(self._file):
            try:
                row = json.loads(line)
                progress = row.pop(_KEY)
                is_whole = isinstance(progress["counts"], list) and "hypothesis" in row
            except (ValueError, KeyError, AttributeError, TypeError):
                return
            is_in_place = (progress.get("version"), progress.get("row")) == (_VERSION, number)
            if not (is_whole and is_in_place and line.endswith(b"\n")):
                return
            yield row, progress["counts"]


@contextmanager
def open_journal(out: Path, job: Any, inputs: Iterable[dict[str, Any]]) -> Iterator[Journal]:
    """Opens the journal of an output, and resumes it if it is this job's.

    `job` is everything that affects the rows. Its hash is in the file's name, so jobs never mix.
    """
    digest = hashlib.sha256(json.dumps(job, sort_keys=True).encode()).hexdigest()[:12]
    folder = out.parent
    if is_remote(out):  # A file in a bucket cannot be appended to, so keep the journal locally.
        folder = (
            platformdirs.user_cache_path("factsum") / "unfinished" / quote(str(folder), safe="")
        )
        folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{out.name}.{digest}.partial"
    pattern = f"{glob.escape(out.name)}.{'[0-9a-f]' * 12}.partial"
    with held(out):
        if not path.exists() and any(folder.glob(pattern)):
            log.warning(f"An unfinished {out} had other rows, weights or settings. Starting anew.")
        with path.open("a+b") as file:
            yield Journal(file, inputs)
        for finished in folder.glob(pattern):
            finished.unlink()
