"""Finds a published model's files, in a folder or on the Hugging Face hub."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import safetensors

from factsum_jax.console.errors import InputError
from factsum_jax.entities.glossary import KEPT_GLOSSARY
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.sled import Chunking
from factsum_jax.pretrained import hub
from factsum_jax.pretrained.added_characters import Characters
from factsum_jax.pretrained.config_json import from_transformers
from factsum_jax.pretrained.custom_files import in_folder
from factsum_jax.pretrained.sources import check_prefix, chunking_for, default_cut, with_chunk
from factsum_jax.pretrained.tokenizer import TOKENIZER_FILES, Tokenizer, load_tokenizer
from factsum_jax.settings.declaration import Resolved
from factsum_jax.settings.registry import FAMILIES
from factsum_jax.settings.schema import EARLIER, DataConfig
from factsum_jax.storage import offline
from factsum_jax.storage.files import sha256
from factsum_jax.storage.json_files import read_json, read_versioned

# An exported run keeps what transformers has no place for in this file.
EXPORTED, FORMAT, VERSION = "factsum.json", "factsum export", 1
ADAPTER = "adapter_config.json"  # This marks a folder that PEFT reads.
_SHAPE = {"config": {"jaens": bool, "data": dict, "decoding": dict}}
_SMALL_FILES = ["config.json", "generation_config.json", *TOKENIZER_FILES, EXPORTED, KEPT_GLOSSARY]
# In order of preference. `pytorch_model.bin` is a pickle, which can run code, and is never read.
_WEIGHTS = ["model.safetensors", "model-*-of-*.safetensors", "flax_model.msgpack"]


@dataclass(frozen=True)
class PretrainedModel:
    name: str
    folder: Path
    architecture: Architecture
    is_random: bool = False  # A random model has only its sizes, and borrows a tokenizer.
    characters: Characters = Characters()  # A run adds these to its vocabulary.

    @property
    def tokenizer(self) -> Tokenizer:
        published = load_tokenizer(self.folder, self.architecture.special_tokens)
        return published.with_characters(self.characters)

    @property
    def origin(self) -> str:
        """Returns the hub name or the folder that its files come from."""
        return self.architecture.example if self.is_random else self.name

    @property
    def is_folder(self) -> bool:
        return not self.is_random and Path(offline.local_path(self.name)).is_dir()

    @property
    def commit(self) -> str | None:
        """Returns the hub commit that its files are from. A folder or a random model has none."""
        if self.is_random or self.is_folder:
            return None
        return offline.commit_of(self.name) if offline.folder() else self.folder.name

    def files(self) -> list[Path]:
        """Lists all of the model's files that are ever read."""
        return [*self.small_files(), *self.weight_files()]

    def small_files(self) -> list[Path]:
        return [self.folder / name for name in _SMALL_FILES if (self.folder / name).is_file()]

    def identity(self) -> str:
        """Returns a hub model's name, or for a folder, a hash of its config and weights."""
        if not self.is_folder:
            return self.name
        content = " ".join(map(sha256, [self.folder / "config.json", *self.weight_files()]))
        return f"a folder with the hash {hashlib.sha256(content.encode()).hexdigest()[:16]}"

    def resolve_data(self, data: DataConfig) -> DataConfig[Resolved]:
        """Fills the unset data settings with this model's defaults, such as prefix and lengths."""
        cut = data.max_source_length or default_cut(self.architecture)
        prefix = self.prefix() if data.prefix is None else data.prefix
        check_prefix(self.tokenizer, cut, prefix)
        # Keep "" only if it overrides a prefix, so that equal preparations compare equal.
        kept = prefix if prefix or self.prefix() else None
        within_cut = data.filter_within_cut is not False
        data = replace(data, max_source_length=cut, prefix=kept, filter_within_cut=within_cut)
        data = replace(data, max_summary_length=data.summary_limit(self.summary_room))
        data = replace(data, clean=data.clean is not False)
        data = with_chunk(data, self.architecture)
        self.chunking(data)  # This refuses chunks that cannot work.
        return cast(DataConfig[Resolved], data)

    @property
    def summary_room(self) -> int:
        """Returns the most tokens that it can write, less special tokens and JAENS's markers."""
        special = self.tokenizer.special
        markers = *special.markers.before_list, special.separator, *special.markers.before_summary
        others = *special.opening, *markers, special.eos
        return max(self.architecture.max_positions - len(others), 1)

    def chunking(self, data: DataConfig) -> Chunking | None:
        """Returns how long documents are chunked, if at all. `data.prefix` must be resolved."""
        prefix = self.tokenizer.prefix_length(data.prefix or "")
        return chunking_for(data, self.architecture, prefix)

    def prefix(self) -> str:
        """Returns its task prefix, such as "summarize: ", or "" if that is missing or blank."""
        prefix = self.generation_settings().get("prefix", "")
        return prefix if isinstance(prefix, str) and prefix.strip() else ""

    def generation_settings(self) -> dict[str, Any]:
        """Merges `config.json`, its summarisation task and then `generation_config.json`."""
        config = self.settings("config.json")
        task = (config.get("task_specific_params") or {}).get("summarization") or {}
        sources = config, task, self.settings("generation_config.json")
        return {name: value for s in sources for name, value in s.items() if value is not None}

    def settings(self, file: str) -> dict[str, Any]:
        path = self.folder / file
        return read_json(path) if not self.is_random and path.is_file() else {}

    def exported(self) -> dict[str, Any]:
        """Returns the settings of the run that it was exported from, if any."""
        path = self.folder / EXPORTED
        if not path.is_file():
            return {}
        config = read_versioned(path, FORMAT, VERSION, _SHAPE)["config"]
        return EARLIER | config | {"data": in_folder(config["data"], self.folder.absolute())}

    def weight_files(self) -> list[Path]:
        """Lists the files of weights, and fetches them if need be. A random model has none."""
        if self.is_random:
            return []
        if self.is_folder or offline.folder():
            files, cure = _weights_in(lambda pattern: self.folder), ""
        else:
            files, cure = self._fetch_weights(), "Connect to the network if they are not cached. "
        if not files:
            raise InputError(
                f"Found no model.safetensors or flax_model.msgpack for {self.name}. {cure}Pickled "
                "weights (.bin) are never read: save them with transformers' save_pretrained."
            )
        return files

    def has_output_layer(self) -> bool:
        """Says whether the weights have both an embedding table and an output layer."""
        names = set[str]()
        for file in self.weight_files():
            with suppress(safetensors.SafetensorError), safetensors.safe_open(file, "numpy") as f:
                names.update(f.keys())
        return names >= {"shared.weight", "lm_head.weight"}

    def _fetch_weights(self) -> list[Path]:
        """Fetches the weights at the same commit as the other files, or else its conversion."""

        def at(commit: str) -> list[Path]:
            return _weights_in(lambda pattern: hub.snapshot(self.name, [pattern], commit))

        if files := at(self.folder.name):
            return files
        converted = hub.conversion(self.name, self.folder.name)
        return at(converted) if converted else []


def _weights_in(folder_for: Callable[[str], Path]) -> list[Path]:
    found = (sorted(folder_for(pattern).glob(pattern)) for pattern in _WEIGHTS)
    return next(filter(None, found), [])


def find_model(name: str) -> PretrainedModel:
    """Fetches all but the weights, and checks that the model is one that we can run."""
    if random := _random_models().get(name):
        return PretrainedModel(name, _folder(random.example), random, is_random=True)
    folder = _folder(name)
    if (folder / "run.json").is_file():
        raise InputError(
            f"{name} is a factsum run, not a published model. To train it further, repeat its "
            "command with more steps, or name a folder that `factsum export` made of it."
        )
    if not (folder / "config.json").is_file():
        if (folder / ADAPTER).is_file():
            raise InputError(
                f"{name} is a LoRA adapter, not a whole model. Name its run, an export without "
                "--adapter, or a folder that PEFT's merge_and_unload was saved to."
            )
        raise InputError(f"{name} has no config.json. Name a model's folder, or its hub name.")
    config = read_json(folder / "config.json")
    model = PretrainedModel(name, folder, from_transformers(config, name))
    if model.architecture.may_be_untied and model.architecture.tied and model.has_output_layer():
        untied = config | {"tie_word_embeddings": False}
        model = replace(model, architecture=from_transformers(untied, name))
    # Some checkpoints lack only the last token, a mask, which text never encodes to.
    if model.tokenizer.separator - 1 > model.architecture.vocab:
        raise InputError(
            f"{name}: the tokenizer has {model.tokenizer.separator:,} tokens and the model "
            f"{model.architecture.vocab:,}. Put the model's own tokenizer beside it."
        )
    return model


def architecture_of(name: str) -> Architecture:
    """Returns a model's sizes. For the presets' models, this needs no network."""
    return _known_models().get(name) or find_model(name).architecture


def tokenizer_of(name: str) -> str:
    """Names a model that has this one's tokenizer, so that two can be compared with no network."""
    known = _known_models().get(name)
    return known.example if known else name


def _random_models() -> dict[str, Architecture]:
    return {name: m for family in FAMILIES.values() for name, m in family.random_models().items()}


def _known_models() -> dict[str, Architecture]:
    on_hub = {name: m for family in FAMILIES.values() for name, m in family.known_sizes().items()}
    return on_hub | _random_models()


def _folder(name: str) -> Path:
    if (local := Path(offline.local_path(name))).is_dir():
        return local
    return offline.downloaded(name) or hub.snapshot(name, _SMALL_FILES)
