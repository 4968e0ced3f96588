"""Opens a run's folder, a model's folder or a hub name, and reads its decoding settings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from flax import nnx

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.corpus.recipe import Recipe, load_recipe
from factsum_jax.decoding.generation_config import pretrained_defaults
from factsum_jax.decoding.search.settings import SearchSettings, run_defaults
from factsum_jax.entities.checker import checker_files
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.lora import merged
from factsum_jax.pretrained.model import EXPORTED, find_model
from factsum_jax.pretrained.tokenizer import Tokenizer, load_tokenizer
from factsum_jax.pretrained.weights import initial_params
from factsum_jax.records.target_format import format_of
from factsum_jax.runs.folder import RunFolder
from factsum_jax.runs.kept_glossary import config_with_glossary
from factsum_jax.settings.keys import updated
from factsum_jax.settings.schema import Config, DataConfig
from factsum_jax.storage.files import sha256
from factsum_jax.storage.paths import AnyPath, as_path


@dataclass(frozen=True)
class OpenedModel:
    """Holds all of a model but its weights, which are read only once the settings are checked."""

    architecture: Architecture
    tokenizer: Tokenizer
    defaults: SearchSettings  # `config.decoding` overrides these, and flags override both.
    config: Config  # Only its data and decoding settings are used.
    read_params: Callable[[], nnx.State]
    identity: Callable[[], list[str]]  # A fingerprint of the weights that ignores their path.
    not_implemented: dict[str, Any] = field(default_factory=dict)
    forces_min_length: bool = True  # If False, short sources are exempt from the minimum length.
    recogniser: str | None = None  # The version of the recogniser that prepared a run's data.


def recipe_of(model: AnyPath) -> Recipe:
    """Returns the recipe that cleaned a model's training data, which its documents need too."""
    return load_recipe(_config_of(model).data.recipe)


def model_files(model: AnyPath) -> Iterator[Path]:
    """Lists the user's files that decoding with `model` reads, the guard's included."""
    run = RunFolder(as_path(model))
    if run.exists():
        yield from run.files()
    elif (pretrained := find_model(str(model))).is_folder:
        yield from pretrained.files()
    data = _config_of(model).data
    yield from checker_files(data.ner, data.glossary)


def _config_of(model: AnyPath) -> Config:
    run = RunFolder(as_path(model))
    if run.exists():
        return config_with_glossary(run)
    return updated(Config(), find_model(str(model)).exported())


def open_model(name: str) -> OpenedModel:
    folder = RunFolder(as_path(name))
    return open_run(folder) if folder.exists() else _open_pretrained(name)


def open_run(folder: RunFolder) -> OpenedModel:
    from factsum_jax.runs.weights import weights_at  # Orbax takes seconds to import.

    config, architecture = config_with_glossary(folder), folder.architecture()
    if not (step := folder.chosen_step()):
        raise InputError(f"{folder.path} has no checkpoint yet. Let its training go on first.")
    if unranked := folder.unranked_steps():
        log.warning(
            f"Using step {step} of {folder.path}, which may not be the best: the validation "
            f"metrics of step(s) {', '.join(map(str, unranked))} are lost. Restore metrics.jsonl."
        )
    tokenizer = load_tokenizer(folder.path, architecture.special_tokens)

    def read_params() -> nnx.State:
        adapted, params = weights_at(folder, step)
        return merged(params, adapted.lora)

    # Orbax's metadata files record when the checkpoint was written, so their hashes identify it.
    def identity() -> list[str]:
        return sorted(map(sha256, folder.checkpoint(step).glob("_*METADATA")))

    defaults = run_defaults(architecture, format_of(config, tokenizer.special))
    stored = folder.description()
    opened = OpenedModel(architecture, tokenizer, defaults, config, read_params, identity)
    is_forced = stored["requested"].get("decoding.min_length") is not None
    version = stored["inputs"]["recogniser"].get("version")
    return replace(opened, forces_min_length=is_forced, recogniser=version)


def _open_pretrained(name: str) -> OpenedModel:
    model = find_model(name)
    architecture, tokenizer = model.architecture, model.tokenizer
    defaults, not_implemented = pretrained_defaults(model)
    data = replace(model.resolve_data(DataConfig()), max_source_length=architecture.usual_source)
    config = updated(Config(data=data), model.exported())
    if (target_format := format_of(config, tokenizer.special)).has_preamble:
        # Ignore generation_config.json, which can only approximate decoding with a preamble.
        defaults = run_defaults(architecture, target_format)

    def read_params() -> nnx.State:
        return initial_params(architecture, model.weight_files(), 0, architecture.vocab)

    def identity() -> list[str]:  # A hub model's folder is named after its revision.
        return [model.identity(), "" if model.is_folder else model.folder.name]

    is_forced = model.settings(EXPORTED).get("forces_min_length") is True
    return OpenedModel(
        architecture, tokenizer, defaults, config, read_params, identity, not_implemented, is_forced
    )
