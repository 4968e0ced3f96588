"""Runs a function on parts of a job with Apache Beam, passing the rows through files.

Beam only spreads the parts over workers. The launching process orders and totals the results.
"""

import json
import os
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import bar, log
from factsum_jax.distributed.process_pool import CHUNK, NO_ACCELERATOR, chunked, part_size
from factsum_jax.storage.files import row_writer
from factsum_jax.storage.paths import absolute, as_path, remove_tree

_THIS_PROCESS = secrets.token_hex(8)
# Beam's default runner downloads a binary. This one is Python, with a process on each core.
_LOCAL = {
    "runner": "FnApiRunner",
    "direct_running_mode": "multi_processing",
    "direct_num_workers": 0,
}


class BeamRunner:
    def __init__(self, flags: Sequence[str]) -> None:
        """Sets up a pipeline. `flags` are Beam's pipeline options, as on a command line."""
        if isinstance(flags, str):
            raise InputError("beam is text. Make it a list of Beam's flags, or [] for none.")
        try:
            import apache_beam
        except ImportError as error:
            raise InputError(
                'Beam is not installed. In a clone of factsum, run: pip install ".[beam]"'
            ) from error
        self._beam = apache_beam
        # Of two values for one flag, the later wins.
        named = any(flag.startswith("--runner") for flag in flags)
        defaults = [] if named else [f"--{name}={value}" for name, value in _LOCAL.items()]
        self._options = apache_beam.options.pipeline_options.PipelineOptions([*defaults, *flags])
        try:
            self._pipeline = apache_beam.Pipeline(options=self._options)
        except (ValueError, ImportError) as error:
            cause = " ".join(str(error).split())
            raise InputError(
                f"Beam refuses its options: {cause} Check what follows --beam."
            ) from error

    def for_each(
        self,
        work: Callable[[Path, Iterator[Any]], None],
        parts: Iterable[tuple[Path, Iterable[Any]]],
    ) -> list[Path]:
        """Writes each part's rows at its path, as JSON, and has a worker call `work` with both."""
        paths = []
        for path, rows in bar("Handing over to Beam", parts, unit=" parts"):
            _write(path, rows)
            paths.append(path)
        log.info(f"Running {len(paths):,} part(s) on Beam.")
        beam, names = self._beam, list(map(str, paths))
        on_worker = beam.Map(partial(_run, _THIS_PROCESS, work))
        _ = self._pipeline | beam.Create(names) | beam.Reshuffle() | on_worker
        try:
            state = self._pipeline.run().wait_until_finish()
        except Exception as error:  # Its type varies by runner. Its text is a worker's traceback.
            cause = str(error).strip().rpartition("\n")[2].partition(" [while running")[0]
            cause = cause.removeprefix("RuntimeError: ").rstrip(".")
            raise InputError(f"Beam's job failed: {cause}. Its log has the details.") from error
        if state not in (None, "DONE"):
            raise InputError(f"Beam's job ended as {state}. Its log has the details.")
        return paths

    def map_chunks(
        self, function: Callable[[list[Any]], list[Any]], rows: Iterable[Any], count: int
    ) -> Iterator[Any]:
        """Works as `process_pool.map_chunks` does, but rows and results go through JSON."""
        with self._scratch() as folder:
            parts = enumerate(_parts(rows, part_size(count)))
            named = ((folder / f"{number}.jsonl", part) for number, part in parts)
            for path in self.for_each(partial(_mapped, function), named):
                yield from _read(path.with_suffix(".results"))

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        """Makes a temporary folder under Beam's `temp_location`, which remote workers reach."""
        shared = self._options.get_all_options().get("temp_location")
        folder = absolute(as_path(shared or tempfile.gettempdir()))
        folder /= f"factsum-{secrets.token_hex(8)}"
        try:
            yield folder
        finally:
            remove_tree(folder)


def _parts(rows: Iterable[Any], size: int) -> Iterator[Iterable[Any]]:
    """Groups the rows lazily, since a part may be thousands of long documents."""
    for _, part in groupby(enumerate(rows), lambda numbered: numbered[0] // size):
        yield (row for _, row in part)


def _run(launcher: str, work: Callable[[Path, Iterator[Any]], None], name: str) -> None:
    if launcher != _THIS_PROCESS:  # Some runners work in the user's own process.
        os.environ.update(NO_ACCELERATOR)
    work(path := as_path(name), _read(path))


def _mapped(function: Callable[[list[Any]], list[Any]], path: Path, rows: Iterator[Any]) -> None:
    chunks = chunked(rows, CHUNK, lambda row: len(str(row)))
    results = (result for chunk in chunks for result in function(chunk))
    _write(path.with_suffix(".results"), results)


def _write(path: Path, rows: Iterable[Any]) -> None:
    with row_writer(path) as write:
        for row in rows:
            write(row)


def _read(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        yield from map(json.loads, file)
