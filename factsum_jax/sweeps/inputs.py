"""Finds a sweep's data: one prepared folder, or input files, prepared once for each need."""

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

        Training would only warn of other data settings, and the arm would pass for a test.
        """
        prepared = data_settings(self._prepared.manifest)
        own = {key: v for key, v in asdict(config.data).items() if f"data.{key}" in self._varied}
        own = {key: v for key, v in own.items() if v is not None or key not in _CHOSEN_BY_PREPARING}
        # An arm can set chunks of its own, but it cannot turn the folder's off.
        own = {key: value for key, value in own.items() if key not in CHUNKING or value is None}
        if (own.get("max_source_length") or 0) <= prepared["max_source_length"]:
            own.pop("max_source_length", None)
        if changes := differences({"data": prepared}, {"data": own}):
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
        asked = replace(asked, chunk=None, chunk_overlap=None)  # Training sets the arm's own.
        if asked.max_source_length is None and asked.coverage:  # The corpus decides the cut.
            return asked
        own, sweeps_cut = model.resolve_data(asked), self._base.data.max_source_length
        if own.chunk is None:  # A cut past the limit would pass its chunks on to this arm.
            sweeps_cut = min(sweeps_cut or 0, model.architecture.max_positions) or None
        shared = model.resolve_data(replace(asked, max_source_length=sweeps_cut))
        # Training can cut sources shorter, unless the targets depend on the cut.
        can_cut = not (own.filter_within_cut or own.gap_sentences)
        return shared if can_cut and own.max_source_length <= shared.max_source_length else own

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
