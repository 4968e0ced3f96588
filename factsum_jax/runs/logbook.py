"""A run's measurements, in `metrics.jsonl` and as TensorBoard events."""

import json
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from tensorboardX import SummaryWriter

from factsum_jax.errors import InputError
from factsum_jax.files import row_writer
from factsum_jax.paths import is_remote, upload
from factsum_jax.progress import log

_LOG = "metrics.jsonl"
_UPLOAD_SECONDS = 60


def read_log(folder: Path, up_to: int) -> list[dict[str, Any]]:
    path = folder / _LOG
    # What follows the last line end is half a line, from a run that was killed.
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [line for line in map(json.loads, filter(str.strip, lines)) if line["step"] <= up_to]


class Logbook:
    """A bucket's files cannot grow, so its are written on this machine and copied there."""

    def __init__(self, folder: Path, resumed_from: int) -> None:
        """Forgets the steps after `resumed_from`, which are about to be taken again."""
        self._folder, self._local, self._open = folder, folder, ExitStack()
        if is_remote(folder):
            self._local = Path(self._open.enter_context(tempfile.TemporaryDirectory()))
            self._open.callback(self._publish_all)
        with row_writer(self._local / _LOG) as write:
            for line in read_log(folder, resumed_from):
                write(line)
        self._file = self._open.enter_context((self._local / _LOG).open("a"))
        self.board_folder = (self._local / "tensorboard").absolute()
        board = SummaryWriter(
            str(self.board_folder),
            purge_step=resumed_from + 1,
            filename_suffix=f".{resumed_from}",
            flush_secs=10,
        )
        self._board, self._published = self._open.enter_context(closing(board)), time.monotonic()

    def write(self, line: dict[str, Any]) -> None:
        print(json.dumps(line), file=self._file, flush=True)
        for name, value in line.items():
            if name != "step" and isinstance(value, int | float):
                step = 0 if name.startswith("initial_") else line["step"]
                self._board.add_scalar(name.removeprefix("initial_"), value, step)
        if is_remote(self._folder) and time.monotonic() > self._published + _UPLOAD_SECONDS:
            self._publish_all()

    def publish(self) -> None:
        """Comes before each checkpoint, so that none is ever ahead of the log."""
        if is_remote(self._folder):
            upload(self._local / _LOG, self._folder / _LOG)

    def _publish_all(self) -> None:
        """Only for onlookers, so a failure does not stop the run."""
        self._published = time.monotonic()
        try:
            for path in filter(Path.is_file, self._local.rglob("*")):
                upload(path, self._folder / path.relative_to(self._local))
        except InputError as error:
            log.warning(f"The bucket's copy of the logs is behind. {error}")

    def close(self) -> None:
        self._open.close()
