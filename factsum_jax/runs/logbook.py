"""Records a run's measurements, in `metrics.jsonl` and as TensorBoard events."""

import json
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar, text

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.runs.log_lines import LOG, Line, by_step, lines_up_to, stored_lines
from factsum_jax.storage.files import row_writer
from factsum_jax.storage.paths import is_remote, upload

_UPLOAD_SECONDS = 60


class Logbook:
    """Writes a run's log. A bucket has no append, so there it writes locally and uploads."""

    def __init__(self, folder: Path, resumed_from: int) -> None:
        """Forgets the steps after `resumed_from`, which are about to be taken again."""
        self._folder, self._local, self._open = folder, folder, ExitStack()
        if is_remote(folder):
            self._local = Path(self._open.enter_context(tempfile.TemporaryDirectory()))
            self._open.callback(self._publish_all)
        lines = list(stored_lines(folder))
        if damaged := lines.count(None):
            log.warning(f"Leaving out {damaged:,} damaged line(s) of {folder / LOG}.")
        with row_writer(self._local / LOG) as write:
            for line in lines_up_to(resumed_from, lines):
                write(line)
        self._file = self._open.enter_context((self._local / LOG).open("ab"))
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
            upload(self._local / LOG, self._folder / LOG)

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
