"""A run's folder: what it holds, and whether a command means the run that is already in it."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from factsum_jax.errors import InputError
from factsum_jax.files import read_json, read_versioned, staged, write_json
from factsum_jax.models.architecture import Architecture, from_stored, to_stored
from factsum_jax.models.tokenizer import Tokenizer
from factsum_jax.paths import is_remote
from factsum_jax.runs.logbook import read_log
from factsum_jax.settings.keys import differences, flatten, updated
from factsum_jax.settings.schema import Config

FORMAT, VERSION = "factsum run", 1
COMMIT = "commit_success.txt"  # Orbax writes it last, in a bucket, where no folder can be renamed.

# A run is its model, data, optimiser, method and seed. These may change when it resumes.
_FREE = (
    "steps",
    "epochs",
    "precision",
    "attention",
    "log_every",
    "checkpoint_every",
    "keep_checkpoints",
    "profile",
    "mesh.",
    "batch.microbatch_tokens",
    "evaluation.",
    "decoding.",
    # What these two stand for is compared instead.
    "model",
    "data.",
)
# Where these were chosen automatically, a resumed run keeps the first choice.
_KEPT = (
    "batch.tokens",
    "batch.source_row",
    "batch.target_row",
    "optimizer.warmup_steps",
    "evaluation.examples",
)
_WRITTEN = (
    "config.json",
    "tokenizer.json",
    "metrics.jsonl",
    "tensorboard",
    "checkpoints",
    "outputs.jsonl",
    "scores.json",
    "stages.json",
)


def defining_settings(config: Config) -> dict[str, Any]:
    """Those that a run cannot change when it resumes."""
    return {key: value for key, value in flatten(config).items() if not key.startswith(_FREE)}


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def stages(self) -> Path:
        """Says what `factsum run` has made from the chosen checkpoint."""
        return self.path / "stages.json"

    def exists(self) -> bool:
        return (self.path / "run.json").is_file()

    def checkpoint(self, step: int) -> Path:
        return self.checkpoints / str(step)

    def steps(self) -> list[int]:
        """Of the whole checkpoints, in order."""
        if is_remote(self.path):
            whole = [path.parent for path in self.checkpoints.glob(f"*/{COMMIT}")]
        else:
            whole = list(self.checkpoints.glob("*"))
        return sorted(int(path.name) for path in whole if path.name.isdecimal())

    def last_step(self) -> int:
        return max(self.steps(), default=0)

    def chosen_step(self) -> int:
        """The checkpoint that stands for the run: the best, if the config says by what."""
        metric, steps = self.config().evaluation.best, set(self.steps())
        if metric is None:
            return self.last_step()
        lines = [line for line in read_log(self.path, self.last_step()) if metric in line]
        # Figures compare only on the same rows. Of equals, the later has learnt more.
        ranked = [
            (-line[metric] if metric == "validation_loss" else line[metric], line["step"])
            for line in lines
            if line[metric] is not None
            and line["step"] in steps
            and line["validation_set"] == lines[-1]["validation_set"]
        ]
        return max(ranked)[1] if ranked else self.last_step()

    def steps_to_keep(self) -> set[int]:
        return {*self.steps()[-self.config().keep_checkpoints :], self.chosen_step()}

    def description(self) -> dict[str, Any]:
        return read_versioned(self.path / "run.json", FORMAT, VERSION)

    def config(self) -> Config:
        return updated(Config(), read_json(self.path / "config.json"))

    def architecture(self) -> Architecture:
        return from_stored(self.description()["architecture"])

    def check(self, config: Config, inputs: dict[str, Any]) -> None:
        """Refuses a folder that holds anything but this run, or a start that saved nothing."""
        cure = "Choose another folder, or delete that one."
        if not self.exists():
            if taken := [name for name in _WRITTEN if (self.path / name).exists()]:
                raise InputError(f"{self.path} is not a run, but holds {taken[0]}. {cure}")
            return
        saved = self.description()
        if not self._holds_results():
            return
        resolved = flatten(self.config())
        asked = {
            key: value
            for key, value in defining_settings(config).items()
            if value != saved["requested"].get(key, resolved[key])
        }
        changes = differences(resolved, asked) + differences(saved["inputs"], inputs)
        if config.steps is not None and config.steps < self.last_step():
            changes.append(f"it is at step {self.last_step()}, and steps is {config.steps} here")
        if changes:
            raise InputError(f"{self.path} holds a different run: {'; '.join(changes)}. {cure}")

    def kept_choices(self) -> dict[str, Any]:
        resolved = flatten(self.config()) if self.last_step() else {}
        return {key: resolved[key] for key in _KEPT if key in resolved}

    def describe(
        self,
        requested: Config,
        resolved: Config,
        inputs: dict[str, Any],
        architecture: Architecture,
        tokenizer: Tokenizer,
    ) -> None:
        """Writes all that `generate` needs besides the weights."""
        first_request = self.description()["requested"] if self.last_step() else flatten(requested)
        description = {
            "format": FORMAT,
            "version": VERSION,
            "architecture": to_stored(architecture),
            "inputs": inputs,
            "requested": first_request,
        }
        write_json(self.path / "run.json", description)
        write_json(self.path / "config.json", asdict(resolved))
        with staged(self.path / "tokenizer.json") as partial:
            tokenizer.save(partial)

    def _holds_results(self) -> bool:
        """A checkpoint, or the whole log of a run whose checkpoints were deleted."""
        if self.last_step():
            return True
        lines = read_log(self.path, sys.maxsize)
        return bool(lines) and lines[-1]["step"] == self.config().steps
