"""Opens a run's folder, a model's folder or a hub name, with all that it says about decoding."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import jax
from flax import nnx
from jax.sharding import SingleDeviceSharding

from factsum_jax.corpus.recipe import Recipe, load_recipe
from factsum_jax.decoding.rules import Search
from factsum_jax.decoding.settings import published_search, run_search
from factsum_jax.errors import InputError
from factsum_jax.files import AnyPath, read_versioned
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.published import find_model
from factsum_jax.models.tokenizer import Tokenizer, load_tokenizer
from factsum_jax.models.weights import abstract_model, initial_params
from factsum_jax.settings.keys import updated
from factsum_jax.settings.schema import Config, DataConfig
from factsum_jax.training.run_folder import RunFolder

# An exported run keeps what transformers has no place for in this file.
EXPORTED, FORMAT, VERSION = "factsum.json", "factsum export", 1


@dataclass(frozen=True)
class Opened:
    """All but the weights, which are read only when every setting has been checked."""

    architecture: Architecture
    tokenizer: Tokenizer
    search: Search
    config: Config  # Of this, the data's settings count, and those of decoding outside `search`.
    read_params: Callable[[], nnx.State]
    weight_files: Callable[[], Iterable[Path]]
    not_implemented: dict[str, Any] = field(default_factory=dict)


def recipe_of(model: AnyPath) -> Recipe:
    """A run, or its export, reads documents cleaned as its training data was."""
    folder = RunFolder(Path(model))
    config = folder.config() if folder.exists() else _exported(Path(model), Config())
    return load_recipe(config.data.recipe)


def open_model(name: str) -> Opened:
    folder = RunFolder(Path(name))
    return open_run(folder) if folder.exists() else _open_published(name)


def open_run(folder: RunFolder) -> Opened:
    from factsum_jax.training import checkpoints  # Orbax takes seconds to import.

    config, architecture = folder.config(), folder.architecture()
    if not (step := folder.last_step()):
        raise InputError(f"{folder.path} has no checkpoint yet. Let its training go on first.")
    tokenizer = load_tokenizer(folder.path)

    def read_params() -> nnx.State:
        like, device = abstract_model(architecture)[1], SingleDeviceSharding(jax.devices()[0])
        return checkpoints.restore_params(folder.checkpoints, step, like, device)

    search = run_search(config, architecture, tokenizer)
    files = partial((folder.checkpoints / str(step)).glob, "_*METADATA")
    return Opened(architecture, tokenizer, search, config, read_params, files)


def _open_published(name: str) -> Opened:
    model = find_model(name)
    architecture, tokenizer = model.architecture, model.tokenizer
    search, not_implemented = published_search(model)
    config = _exported(model.folder, Config(data=model.settled(DataConfig())))
    if config.jaens:  # Its generation_config.json is only the nearest that transformers can do.
        search = run_search(config, architecture, tokenizer)

    def read_params() -> nnx.State:
        return initial_params(architecture, model.weight_files(), 0, architecture.vocab)

    files = model.weight_files
    return Opened(architecture, tokenizer, search, config, read_params, files, not_implemented)


def _exported(folder: Path, config: Config) -> Config:
    if not (folder / EXPORTED).is_file():
        return config
    return updated(config, read_versioned(folder / EXPORTED, FORMAT, VERSION)["config"])
