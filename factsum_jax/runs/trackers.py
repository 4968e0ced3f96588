"""Sends a run's logged lines to experiment trackers. A tracker that fails never stops training."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

from factsum_jax.console.errors import InputError, first_line
from factsum_jax.console.progress import log
from factsum_jax.runs.logbook import Line, by_step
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
                "Run: pip install 'factsum[wandb]'"
            ) from error


class Trackers:
    """Holds the user's function and the Weights & Biases run, if there are any."""

    def __init__(
        self, config: Config, folder: Path, is_resumed: bool, on_log: OnLog | None
    ) -> None:
        self._on_log, self._failed = on_log, set[str]()
        self._wandb: Any = None
        if config.wandb:
            with self._tolerated("Weights & Biases"):
                self._wandb = _start_wandb(config, folder, is_resumed)

    def write(self, line: Line) -> None:
        if self._on_log:
            with self._tolerated("on_log"):
                self._on_log(dict(line))
        if self._wandb:
            with self._tolerated("Weights & Biases"):
                for step, metrics in by_step(line).items():
                    self._wandb.log({"step": step} | metrics)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if self._wandb:
            with self._tolerated("Weights & Biases"):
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
