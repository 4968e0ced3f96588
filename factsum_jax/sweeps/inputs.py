"""Finds a sweep's data: one prepared folder, or input files, prepared once per data config."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import cache
from typing import Any, NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.pretrained.model import PretrainedModel, find_model
from factsum_jax.records.manifest import Prepared, data_settings
from factsum_jax.records.preparing.prepare import Preparation
from factsum_jax.records.preparing.references import checker_for
from factsum_jax.settings.keys import differences, updated
from factsum_jax.settings.presets import PLAIN
from factsum_jax.settings.schema import CHUNKING, Config, DataConfig
from factsum_jax.storage.files import check_not_inputs
from factsum_jax.storage.locks import awaited
from factsum_jax.sweeps.arms import Arm
from factsum_jax.sweeps.folder import RESULTS, SweepFolder, key_of

# For these, "auto" asks for whatever the folder has. For a glossary, say, None asks for none.
_CHOSEN_BY_PREPARING = ("clean", "digits", "filter_within_cut", "max_summary_length")


class Data(NamedTuple):
    outline: dict[str, Any]  # As much of the manifest as is known before preparing.
    open: Callable[[], Prepared]


class FromFolder:
    def __init__(self, prepared: Prepared, arms: Sequence[Arm]) -> None:
        settings = data_settings(prepared.manifest)
        found = checker_for(DataConfig(**settings)).identity
        if found != prepared.manifest["recogniser"]:
            raise InputError(
                f"The recogniser {found['name']} has changed since {prepared.folder} was prepared, "
                "so arms would not be judged alike. Prepare the data again."
            )
        self._prepared = prepared
        self._varied = {key for arm in arms for key in arm.settings}

    def __call__(self, config: Config) -> Data:
        """Gives an arm the prepared folder, unless the arm sets other data settings.

        Training would only warn of those, so the arm would seem to have tested them.
        """
        prepared = data_settings(self._prepared.manifest)
        asked = {k: v for k, v in asdict(config.data).items() if f"data.{k}" in self._varied}
        asked = {k: v for k, v in asked.items() if v is not None or k not in _CHOSEN_BY_PREPARING}
        # An arm may change the chunking, but it cannot turn the folder's off.
        asked = {k: v for k, v in asked.items() if k not in CHUNKING or v is None}
        if (asked.get("max_source_length") or 0) <= prepared["max_source_length"]:
            asked.pop("max_source_length", None)
        if changes := differences({"data": prepared}, {"data": asked}):
            raise InputError(
                f"{self._prepared.folder} was prepared otherwise: {'; '.join(changes)}. Give the "
                "sweep the input files, with --train, and it prepares what each arm needs."
            )
        return Data(self._prepared.manifest, lambda: self._prepared)


class FromFiles:
    def __init__(
        self, check: Callable[[Config], Preparation], base: Config, folder: SweepFolder
    ) -> None:
        self._check, self._base, self._folder = check, base, folder
        self._known: dict[Any, Data] = {}

    def __call__(self, config: Config) -> Data:
        model = find_model(config.model)
        data = self._to_prepare(config.data, model)
        if (needs := (model.tokenizer.identity, data)) not in self._known:
            # If the folder cannot serve some treatment, that fails only the arms that use it.
            untreated = updated(Config(model=config.model, data=data), PLAIN)
            self._known[needs] = self._data(self._check(untreated))
        return self._known[needs]

    def _to_prepare(self, asked: DataConfig, model: PretrainedModel) -> DataConfig:
        """Returns the settings of a folder that serves the arm, and as many others as it can."""
        asked = replace(asked, chunk=None, chunk_overlap=None)  # Training sets the arm's chunks.
        if asked.max_source_length is None and asked.coverage:  # The corpus decides the cut.
            return asked
        exact, sweeps_cut = model.resolve_data(asked), self._base.data.max_source_length
        if exact.chunk is None:  # A cut past the limit would pass its chunks on to this arm.
            sweeps_cut = min(sweeps_cut or 0, model.architecture.max_positions) or None
        shared = model.resolve_data(replace(asked, max_source_length=sweeps_cut))
        # Training can cut sources shorter, unless the targets depend on the cut.
        can_cut = not (exact.filter_within_cut or exact.gap_sentences)
        return shared if can_cut and exact.max_source_length <= shared.max_source_length else exact

    def _data(self, job: Preparation) -> Data:
        check_not_inputs([self._folder.path / name for name in RESULTS], job.files())
        identity = job.outline | {"tokenizer": job.outline["tokenizer"]["identity"]}
        stored = (
            each.folder for each in self._folder.preparations() if not job.changes(each.manifest)
        )
        out = next(stored, self._folder.prepared / key_of(identity))

        @cache
        def prepare() -> Prepared:
            with awaited(out):
                return job.prepare(out)

        return Data(job.outline, prepare)
