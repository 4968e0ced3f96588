"""Sends what the loop reports to the log and the trackers. Only host 0 writes anything."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from factsum_jax.distributed import hosts
from factsum_jax.runs.logbook import Line, Logbook
from factsum_jax.runs.trackers import OnLog, Trackers
from factsum_jax.settings.schema import Config


class Reporter(ExitStack):
    def __init__(self, config: Config, folder: Path, done: int, on_log: OnLog | None) -> None:
        super().__init__()
        self.logbook = None
        if hosts.is_lead():
            with ExitStack() as opened:
                self.logbook = opened.enter_context(closing(Logbook(folder, done)))
                self._trackers = opened.enter_context(Trackers(config, folder, done > 0, on_log))
                self.push(opened.pop_all())

    def write(self, line: Line) -> None:
        if self.logbook:
            self.logbook.write(line)
            self._trackers.write(line)

    def write_samples(self, step: int, samples: Sequence[str]) -> None:
        if self.logbook:
            self.logbook.write_samples(step, samples)

    def upload(self) -> None:
        if self.logbook:
            self.logbook.publish()
