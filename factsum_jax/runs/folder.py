"""Describes a run's folder, and checks whether a command means the run that is already in it."""

import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.entities.checker import rules_in
from factsum_jax.models.architecture import Architecture, from_stored, stored_shape, to_stored
from factsum_jax.pretrained.model import PretrainedModel
from factsum_jax.runs.log_lines import Line, read_log
from factsum_jax.runs.stages import STAGES
from factsum_jax.settings.keys import differences, flatten, updated
from factsum_jax.settings.schema import EARLIER, EARLIER_DATA, SETTINGS, Config, ResolvedConfig
from factsum_jax.settings.stored import StoredSettings
from factsum_jax.storage.files import staged, write_json
from factsum_jax.storage.json_files import check_shape, read_json, read_versioned
from factsum_jax.storage.paths import is_remote

FORMAT, VERSION = "factsum run", 1
COMMIT = "commit_success.txt"  # Orbax writes it last in a bucket, where no folder can be renamed.
VALIDATION = "validation"  # A checkpoint's item of metrics. It is empty if none were measured.
_INPUTS = {"training_rows": str, "source_cut": int, "tokenizer": str, "recogniser": dict}
_SHAPE = {"architecture": dict, "inputs": _INPUTS | {"data": dict, "model": str}, "requested": dict}
_CURE = "Choose another folder, or delete that one."
_WRITTEN = (
    "config.json",
    "tokenizer.json",
    "metrics.jsonl",
    "tensorboard",
    "checkpoints",
    "outputs.jsonl",
    "scores.json",
    STAGES,
)


def defining_settings(config: Config) -> dict[str, Any]:
    """Returns the settings that a run cannot change when it resumes."""
    return {key: v for key, v in flatten(config).items() if SETTINGS[key].on_resume == "fixed"}


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def base(self) -> Path | None:
        """Returns the last known place of a LoRA run's base model, if that is a folder."""
        place = self.description().get("base")
        return Path(place) if isinstance(place, str) else None

    def exists(self) -> bool:
        return (self.path / "run.json").is_file()

    def checkpoint(self, step: int) -> Path:
        return self.checkpoints / str(step)

    def steps(self) -> list[int]:
        """Lists the steps that have a whole checkpoint, in order."""
        if is_remote(self.path):
            whole = [path.parent for path in self.checkpoints.glob(f"*/{COMMIT}")]
        else:
            whole = list(self.checkpoints.glob("*"))
        return sorted(int(path.name) for path in whole if path.name.isdecimal())

    def last_step(self) -> int:
        return max(self.steps(), default=0)

    def metrics_file(self, step: int) -> Path:
        return self.checkpoint(step) / VALIDATION / "metadata"

    def stored_metrics(self, step: int) -> Line | None:
        try:
            return read_json(self.metrics_file(step))
        except InputError:
            return None

    def metrics(self) -> dict[int, Line | None]:
        """Returns each checkpoint's validation metrics, or else its line of the log, or None."""
        found = {step: self.stored_metrics(step) for step in self.steps()}
        if None in found.values():
            logged = {line["step"]: line for line in read_log(self.path, self.last_step())}
            return {step: logged.get(step) if m is None else m for step, m in found.items()}
        return found

    def chosen_step(self) -> int:
        """Returns the best step by `evaluation.best`, or else the last. A tie goes to the later.

        Only steps that were validated on the same rows as the latest one compete.
        """
        if (name := self.config().evaluation.best) is None:
            return self.last_step()
        measured = [(step, m) for step, m in self.metrics().items() if m and name in m]
        ranked = [
            (-m[name] if name == "validation_loss" else m[name], step)
            for step, m in measured
            if m[name] is not None
            and m.get("validation_set") == measured[-1][1].get("validation_set")
        ]
        return max(ranked)[1] if ranked else self.last_step()

    def unranked_steps(self) -> list[int]:
        """Lists the checkpoints that could be the best, but whose metrics are lost."""
        metrics = self.metrics() if self.config().evaluation.best else {}
        return [step for step in metrics if metrics[step] is None]

    def steps_to_keep(self) -> set[int]:
        # Orbax's CheckpointManager with BestN would lose checkpoints: it does not read the metrics
        # that stored runs have, and it would compare those of different validation samples.
        newest = self.steps()[-self.config().keep_checkpoints :]
        return {*newest, self.chosen_step(), *self.unranked_steps()}

    def files(self) -> Iterator[Path]:
        """Lists the files that make up the run, without its outputs and scores."""
        names = "run.json", "config.json", "tokenizer.json", "metrics.jsonl"
        yield from (self.path / name for name in names)
        yield from () if is_remote(self.path) else self.checkpoints.rglob("*")
        yield from self.base.glob("*") if self.base else ()

    def description(self) -> dict[str, Any]:
        found = read_versioned(path := self.path / "run.json", FORMAT, VERSION, _SHAPE)
        check_shape(path, found, {"architecture": stored_shape(found["architecture"])})
        return found

    def config(self) -> ResolvedConfig:
        stored = read_json(path := self.path / "config.json")
        # Only a key that was added after the run began may take its default.
        check_shape(path, flatten(stored), dict.fromkeys(self.description()["requested"], object))
        config = updated(Config(), EARLIER | stored)
        try:
            return ResolvedConfig.of(config)
        except ValueError as error:
            raise InputError(f"{path} is damaged: {error}. Restore it.") from error

    def architecture(self) -> Architecture:
        return from_stored(self.description()["architecture"])

    def check(
        self, config: Config, inputs: dict[str, Any], commit: str | None, rules: int | None = None
    ) -> None:
        """Refuses a folder that holds other files, or the results of a different run.

        `commit` is the model's on the hub. Another version of the matcher's `rules` only warns.
        """
        if not self.exists():
            if taken := [name for name in _WRITTEN if (self.path / name).exists()]:
                raise InputError(f"{self.path} is not a run, but holds {taken[0]}. {_CURE}")
            return
        saved = self.description()
        if not (stored := self.settings()):
            return
        resolved = flatten(self.config())
        asked = {key: v for key, v in defining_settings(config).items() if v != stored.values[key]}
        if commit and commit == saved.get("commit"):  # NAME and NAME@COMMIT are one model.
            inputs = inputs | {"model": saved["inputs"]["model"]}
        then, now = (
            each | {"data": EARLIER_DATA | each["data"]} for each in (saved["inputs"], inputs)
        )
        self.check_steps(config.steps, *differences(resolved, asked), *differences(then, now))
        if rules is not None and rules != rules_in(saved["inputs"]) and self.last_step():
            log.warning(
                f"{self.path} began on data that another version of the matcher's rules prepared. "
                "It goes on, but not quite as it would have: some pairs and labels differ."
            )

    def check_steps(self, steps: int | None, *changes: str) -> None:
        """Refuses a stored run that is already past `steps`, or that differs by `changes`."""
        if steps is not None and steps < (last := self.last_step()):
            changes += (f"it is at step {last}, and steps is {steps} here",)
        if changes:
            raise InputError(f"{self.path} holds a different run: {'; '.join(changes)}. {_CURE}")

    def settings(self) -> StoredSettings | None:
        """Returns the settings that the run resumes with, or None if it has no results yet.

        Free settings are left out unless they are sticky. Automatic ones that follow from the
        number of steps stay None, so that the run can be extended.
        """
        if not (self.exists() and self._holds_results()):
            return None
        resolved, values = flatten(self.config()), {}
        asked = flatten(Config()) | self.description()["requested"]
        for key, setting in SETTINGS.items():
            if setting.sticky or setting.on_resume != "free":
                is_settled = setting.sticky or setting.group == "data" or asked[key] is not None
                values[key] = resolved[key] if is_settled else None
        asked = {key: asked[key] for key in values if SETTINGS[key].on_resume != "free"}
        return StoredSettings(self.path, values, asked)

    def describe(
        self,
        requested: Config,
        resolved: ResolvedConfig,
        inputs: dict[str, Any],
        model: PretrainedModel,
        architecture: Architecture,
    ) -> None:
        """Writes all that `generate` needs besides the weights."""
        start = {"inputs": inputs, "commit": model.commit, "requested": flatten(requested)}
        if self.last_step():
            first = self.description()
            start = {key: first.get(key) for key in start}
            # Decoding reads this to tell the user's minimum from an automatic one.
            if (least := requested.decoding.min_length) != self.config().decoding.min_length:
                start["requested"] = first["requested"] | {"decoding.min_length": least}
        description = {
            "format": FORMAT,
            "version": VERSION,
            "architecture": to_stored(architecture),
            **start,
        }
        if architecture.lora and model.is_folder:
            description["base"] = str(model.folder.resolve())
        write_json(self.path / "run.json", description)
        write_json(self.path / "config.json", asdict(resolved))
        with staged(self.path / "tokenizer.json") as partial:
            model.tokenizer.save(partial)

    def _holds_results(self) -> bool:
        """Says whether there is a checkpoint, or at least the whole log of a finished run."""
        if self.last_step():
            return True
        lines = read_log(self.path, sys.maxsize)
        return bool(lines) and lines[-1]["step"] == self.config().steps
