"""Sends a run's metrics to its log and to trackers. A tracker that fails never stops training."""

import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from factsum_jax.console.errors import InputError, first_line
from factsum_jax.console.progress import log
from factsum_jax.distributed import hosts
from factsum_jax.runs.log_lines import Line, by_step
from factsum_jax.runs.logbook import Logbook
from factsum_jax.settings.schema import Config
from factsum_jax.storage import offline
from factsum_jax.storage.files import write_json
from factsum_jax.storage.json_files import read_json
from factsum_jax.storage.paths import is_remote

OnLog = Callable[[Line], object]
_WANDB_RUN = "wandb.json"
_TIMEOUT = 60  # Seconds for W&B to log in, to start, and to upload its last lines.


def check_installed(config: Config) -> None:
    if config.wandb:
        try:
            from wandb import init  # noqa: F401  A bare import would find a wandb/ log folder.
        except ImportError as error:
            raise InputError(
                f"wandb is set, but its client cannot be imported ({first_line(error)}). "
                'In a clone of factsum, run: pip install ".[wandb]"'
            ) from error


class Reporter(AbstractContextManager["Reporter"]):
    """Writes to the logbook, the user's `on_log` and Weights & Biases, on host 0 alone."""

    def __init__(self, config: Config, folder: Path, done: int, on_log: OnLog | None) -> None:
        self.logbook = Logbook(folder, done) if hosts.is_lead() else None
        self._on_log, self._failed = on_log, set[str]()
        self._wandb: Any = None
        if self.logbook and config.wandb:
            try:
                with self._tolerated("Weights & Biases"):
                    self._wandb = _start_wandb(config, folder, done > 0)
            except KeyboardInterrupt:  # Connecting can take a minute.
                self.logbook.close()
                raise

    def write(self, line: Line) -> None:
        if not self.logbook:
            return
        self.logbook.write(line)
        if self._on_log:
            with self._tolerated("on_log"):
                self._on_log(dict(line))
        if self._wandb:
            with self._tolerated("Weights & Biases"):
                for step, metrics in by_step(line).items():
                    self._wandb.log({"step": step} | metrics)

    def write_samples(self, step: int, samples: Sequence[str]) -> None:
        if self.logbook:
            self.logbook.write_samples(step, samples)

    def upload(self) -> None:
        if self.logbook:
            self.logbook.publish()

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if self.logbook:
            with closing(self.logbook), self._tolerated("Weights & Biases"):
                if self._wandb:
                    self._wandb.finish(exit_code=int(error is not None))

    @contextmanager
    def _tolerated(self, name: str) -> Iterator[None]:
        """Turns a tracker's first failure into a warning, and ignores later ones."""
        try:
            yield
        except Exception as error:  # It is someone else's code, and may raise anything.
            if name not in self._failed:
                log.warning(
                    f"{name} failed ({type(error).__name__}: {first_line(error)}). Training goes "
                    "on, and metrics.jsonl has every line."
                )
            self._failed.add(name)


def _start_wandb(config: Config, folder: Path, is_resumed: bool) -> Any:
    import wandb

    if not (is_resumed and (folder / _WANDB_RUN).is_file()):
        write_json(folder / _WANDB_RUN, {"id": secrets.token_hex(8)})
    entity, _, project = str(config.wandb).rpartition("/")
    waits = dict.fromkeys(("login_timeout", "init_timeout", "finish_timeout"), _TIMEOUT)
    run = wandb.init(
        entity=entity or None,
        project=project,
        id=read_json(folder / _WANDB_RUN, {"id": str})["id"],
        name=os.environ.get("WANDB_NAME") or folder.absolute().name,
        dir=os.environ.get("WANDB_DIR") or (None if is_remote(folder) else str(folder)),
        config=asdict(config),
        mode="offline" if offline.folder() else None,
        resume="allow",
        allow_val_change=True,  # A resumed run may have more steps.
        reinit="create_new",  # The caller may have a run of its own.
        settings=wandb.Settings(console="off", quiet=True, **waits),  # type: ignore[arg-type]
    )
    # W&B drops a line whose built-in step goes backwards, as it may after resuming.
    run.define_metric("*", step_metric="step")
    return run
