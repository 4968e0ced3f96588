"""Resolves a run's settings in one pass, before any weights are read or any file is written.

`factsum plan` takes the same steps for devices that are not here, so it refuses the same configs.
"""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from factsum_jax.console.errors import InputError
from factsum_jax.decoding.search.settings import resolve_search, run_defaults
from factsum_jax.entities.checker import rules_in
from factsum_jax.kernels.device import Devices
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.sled import Chunking
from factsum_jax.models.special_tokens import SpecialIds
from factsum_jax.pretrained.model import PretrainedModel, find_model
from factsum_jax.pretrained.sources import chunking_for
from factsum_jax.records.batches import TrainingSplit
from factsum_jax.records.manifest import Prepared, training_identity
from factsum_jax.records.preparing.tally import all_dropped_error
from factsum_jax.records.target_format import format_of
from factsum_jax.records.token_weights import mark_weights
from factsum_jax.runs.folder import RunFolder
from factsum_jax.runs.trackers import check_installed
from factsum_jax.settings.keys import with_defaults
from factsum_jax.settings.schema import CHUNKING, Config, ResolvedConfig
from factsum_jax.training.name_tokens import with_name_tokens
from factsum_jax.training.setup.automatic import (
    choose_batch,
    choose_decoding,
    choose_unlikelihood,
    resolve,
)
from factsum_jax.training.setup.fit import choose_microbatch, fit_long_rows, least_device_memory
from factsum_jax.training.setup.layout import mesh_sizes, training_mesh


@dataclass(frozen=True)
class Run:
    """Holds everything that is decided before the first step."""

    requested: Config
    config: ResolvedConfig
    prepared: Prepared
    folder: RunFolder
    inputs: dict[str, Any]  # Identifies the data and the first weights, which resuming compares.
    model: PretrainedModel
    architecture: Architecture  # The model's, plus the BIO head, adapters and new tokens.
    mesh: Mesh
    training: TrainingSplit
    validation: TrainingSplit


def resolve_run(requested: Config, prepared: Prepared, folder: RunFolder) -> Run:
    """Checks `requested` against the model, the data and any stored run, and completes it.

    `requested` comes from `load_config`: the user's settings, on top of those that are stored.
    """
    # 1. Check what was asked against the model and the devices.
    model = find_model(requested.model)
    check_run(requested, model)

    # 2. The prepared folder supplies the added characters and the data settings.
    prepared.check_tokenizer(model.tokenizer, model.name)
    model = replace(model, characters=prepared.characters)
    config = prepared.applied(requested, model.architecture)

    # 3. A stored run resumes only with the same settings, data and first weights.
    inputs = training_identity(prepared.manifest, config.data.max_source_length)
    inputs["data"] |= {key: getattr(config.data, key) for key in CHUNKING}
    inputs["model"] = model.identity()
    folder.check(requested, inputs, model.commit, rules_in(prepared.manifest))

    # 4. Choose the automatic settings that follow from the data.
    special, chunking = model.tokenizer.special, model.chunking(config.data)
    config, architecture, training, validation = choose_from_data(
        config, prepared, model.architecture, special, Devices.here(), chunking
    )
    folder.check_steps(config.steps)
    if config.unlikelihood:
        vocab = architecture.padded_vocab
        training = with_name_tokens(training, prepared, config.data, model.tokenizer, vocab)

    # 5. Choose those that follow from the devices' memory.
    mesh = training_mesh(config.mesh, architecture, jax.devices())
    if training.chunking:
        config = fit_long_rows(config, architecture)
    memory = least_device_memory()
    if memory and requested.batch.microbatch_tokens is None:
        config = choose_microbatch(config, architecture, training.lengths, mesh, folder, memory)
    return Run(
        requested, config, prepared, folder, inputs, model, architecture, mesh, training, validation
    )


def check_run(config: Config, model: PretrainedModel) -> None:
    """Checks that the tracker is installed, and that the settings suit the model on this host."""
    check_installed(config)
    check_settings(config, model.architecture, model.tokenizer.special, Devices.here())


def check_settings(
    config: Config, architecture: Architecture, special: SpecialIds, devices: Devices
) -> None:
    """Refuses settings that are wrong for any data, so that the error comes before preparing."""
    if config.precision == "int8":
        raise InputError("int8 is only for generating. Train in bfloat16 or float32.")
    choose_batch(config.batch, np.ones((1, 2), int), devices)
    chunking_for(config.data, architecture, len(special.opening))
    mesh_sizes(config.mesh, architecture, devices.number)
    longest = max(config.decoding.min_length or 0, 4)  # The data will give the real one.
    decoding = with_defaults(config, {"decoding.max_length": longest}).decoding
    resolve_search(run_defaults(architecture, format_of(config, special)), architecture, decoding)
    optimizer = config.optimizer
    if config.lora.rank and optimizer.max_norm and optimizer.max_norm_layers != "head":
        raise InputError("LoRA freezes those layers. Set optimizer.max_norm_layers to head.")
    if config.evaluation.best == "bio_f1" and not config.alpha:
        raise InputError("At alpha 0 there is no bio_f1. Choose another evaluation.best.")


def choose_from_data(
    config: Config,
    prepared: Prepared,
    architecture: Architecture,
    special: SpecialIds,
    devices: Devices,
    chunking: Chunking | None = None,
) -> tuple[ResolvedConfig, Architecture, TrainingSplit, TrainingSplit]:
    """Returns the resolved config, the architecture to train, and the train and validation splits.

    `config` is a result of `Prepared.applied`.
    """
    prepared.check_serves(config)
    training, validation = (
        open_split(prepared, split, config, architecture, special, chunking)
        for split in ("train", "validation")
    )
    target_format = training.target_format
    config = choose_unlikelihood(config, prepared.manifest["splits"]["train"]["precision_source"])
    config = choose_decoding(config, training.target_lengths, architecture, target_format)
    vocab = max([architecture.vocab, *(token + 1 for token in target_format.new_rows)])
    architecture = replace(architecture.with_head(config.bio_head), vocab=vocab)
    architecture = architecture.with_lora(config.lora, target_format.new_rows)
    # This refuses bad decoding limits now, and not when training is over.
    resolve_search(run_defaults(architecture, target_format), architecture, config.decoding)
    return resolve(config, training.lengths, devices), architecture, training, validation


def open_split(
    prepared: Prepared,
    split: str,
    config: Config,
    architecture: Architecture,
    special: SpecialIds,
    chunking: Chunking | None = None,
) -> TrainingSplit:
    """Opens a split as the run reads it. Refuses one that is empty, or has too long a target."""
    key, filtered = "filter", config.filter
    if split != "train":
        key, filtered = "evaluation.filter", config.evaluation.filter
    positions = architecture.max_positions
    cut = config.data.max_source_length or positions
    examples = TrainingSplit(
        prepared.split(split), filtered, cut, format_of(config, special), asked_chunking=chunking
    )
    if split == "train":  # Validation is on the references as they are, so that runs compare.
        examples = replace(examples, repaired=config.repair, mark_weights=mark_weights(config))
    if not len(examples):
        raise all_dropped_error(
            f"the {split} split of {prepared.folder}", f", or pass --config.{key}=False"
        )
    if (longest := examples.tokens[:, 1].max()) > positions:
        raise InputError(
            f"A {split} target has {longest} tokens, but {config.model} writes at most "
            f"{positions}. Prepare the data again with a lower data.max_summary_length."
        )
    return examples
