"""Records a run's measurements, in `metrics.jsonl` and as TensorBoard events."""

import json
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar, text

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.storage.files import row_writer
from factsum_jax.storage.paths import is_remote, upload

Line = dict[str, Any]  # A step's metrics by name.
_LOG = "metrics.jsonl"
_UPLOAD_SECONDS = 60


def read_log(folder: Path, up_to: int) -> list[Line]:
    """Returns the lines up to a step, without any that a kill or a full disk has cut."""
    return _up_to(up_to, _lines(folder))


def by_step(line: Line) -> dict[int, dict[str, float]]:
    """Groups a line's metrics by step. The `initial_` ones go to step 0, without that prefix."""
    found: dict[int, dict[str, float]] = {}
    for name, value in line.items():
        if name != "step" and isinstance(value, int | float):
            step = 0 if name.startswith("initial_") else line["step"]
            found.setdefault(step, {})[name.removeprefix("initial_")] = value
    return dict(sorted(found.items()))


def _up_to(step: int, lines: Iterable[Line | None]) -> list[Line]:
    return [line for line in lines if line and line["step"] <= step]


def _lines(folder: Path) -> Iterator[Line | None]:
    """Yields None for a line that is damaged."""
    path = folder / _LOG
    # What follows the last line end is half a line, from a run that was killed.
    for stored in filter(bytes.strip, path.read_bytes().split(b"\n")[:-1] if path.exists() else []):
        try:
            line = json.loads(stored)
        except ValueError:
            line = None
        yield line if isinstance(line, dict) and isinstance(line.get("step"), int) else None


class Logbook:
    """Writes a run's log. A bucket has no append, so there it writes locally and uploads."""

    def __init__(self, folder: Path, resumed_from: int) -> None:
        """Forgets the steps after `resumed_from`, which are about to be taken again."""
        self._folder, self._local, self._open = folder, folder, ExitStack()
        if is_remote(folder):
            self._local = Path(self._open.enter_context(tempfile.TemporaryDirectory()))
            self._open.callback(self._publish_all)
        lines = list(_lines(folder))
        if damaged := lines.count(None):
            log.warning(f"Leaving out {damaged:,} damaged line(s) of {folder / _LOG}.")
        with row_writer(self._local / _LOG) as write:
            for line in _up_to(resumed_from, lines):
                write(line)
        self._file = self._open.enter_context((self._local / _LOG).open("ab"))
        self.board_folder = (self._local / "tensorboard").absolute()
        self.board_folder.mkdir(exist_ok=True)
        # SummaryWriter would hang on a full disk, waiting for its dead writer thread.
        board = EventsWriter(str(self.board_folder / "events"), f".{resumed_from}")
        self._board, self._published = self._open.enter_context(closing(board)), time.monotonic()
        # TensorBoard drops its earlier events from this step on.
        self._add_event(resumed_from + 1, session_log=SessionLog(status=SessionLog.START))

    def write(self, line: Line) -> None:
        self._file.write(json.dumps(line).encode() + b"\n")
        self._file.flush()
        for step, metrics in by_step(line).items():
            for name, value in metrics.items():
                self._add_event(step, summary=scalar(name, value))
        self._board.flush()
        if is_remote(self._folder) and time.monotonic() > self._published + _UPLOAD_SECONDS:
            self._publish_all()

    def write_samples(self, step: int, samples: Sequence[str]) -> None:
        """Shows Markdown texts in TensorBoard."""
        for number, sample in enumerate(samples, 1):
            self._add_event(step, summary=text(f"samples/{number}", sample))
        self._board.flush()

    def _add_event(self, step: int, **content: Any) -> None:
        self._board.write_event(Event(wall_time=time.time(), step=step, **content))

    def publish(self) -> None:
        """Uploads the log to a bucket. Call it before saving, so no checkpoint is ahead of it."""
        if is_remote(self._folder):
            upload(self._local / _LOG, self._folder / _LOG)

    def _publish_all(self) -> None:
        """Uploads the log and the events. They are only for monitoring, so a failure only warns."""
        self._published = time.monotonic()
        try:
            for path in filter(Path.is_file, self._local.rglob("*")):
                upload(path, self._folder / path.relative_to(self._local))
        except InputError as error:
            log.warning(f"The bucket's copy of the logs is behind. {error}")

    def close(self) -> None:
        self._open.close()
