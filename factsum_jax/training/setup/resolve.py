"""Checks that a config, a model and prepared data agree, and settles every automatic value.

It needs no weights and no devices, so `factsum plan` refuses just what `factsum train` does.
"""

import math
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.decoding.search.settings import resolve_search, run_defaults
from factsum_jax.kernels.device import Devices
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.sled import Chunking
from factsum_jax.models.special_tokens import SpecialIds
from factsum_jax.pretrained.sources import chunking_for, with_chunk
from factsum_jax.pretrained.tokenizer import Tokenizer
from factsum_jax.records.batches import TrainingSplit
from factsum_jax.records.manifest import Prepared, data_settings
from factsum_jax.records.preparing.tally import emptied
from factsum_jax.records.target_format import format_of
from factsum_jax.records.token_weights import mark_weights
from factsum_jax.settings.keys import differences, updated, with_defaults
from factsum_jax.settings.schema import CHUNKING, Config, ResolvedConfig
from factsum_jax.training.setup.automatic import (
    choose_batch,
    choose_decoding,
    choose_unlikelihood,
    resolve,
)
from factsum_jax.training.setup.layout import mesh_sizes


class Setup(NamedTuple):
    config: ResolvedConfig
    architecture: Architecture  # This has the BIO head, and room for the target format's tokens.
    training: TrainingSplit
    validation: TrainingSplit


def check_settings(
    config: Config, architecture: Architecture, special: SpecialIds, devices: Devices
) -> None:
    """Finds the faults that no data could cure, so that they need not wait for it."""
    if config.precision == "int8":
        raise InputError("int8 is only for generating. Train in bfloat16 or float32.")
    choose_batch(config.batch, np.ones((1, 2), int), devices)
    chunking_for(config.data, architecture, len(special.opening))
    mesh_sizes(config.mesh, architecture, devices.number)
    longest = max(config.decoding.min_length or 0, 4)  # The data will give the real one.
    _check_decoding(with_defaults(config, {"decoding.max_length": longest}), architecture, special)
    if (
        config.lora.rank
        and config.optimizer.max_norm
        and config.optimizer.max_norm_layers != "head"
    ):
        raise InputError("LoRA freezes those layers. Set optimizer.max_norm_layers to head.")
    if config.evaluation.best == "bio_f1" and not config.alpha:
        raise InputError("At alpha 0 there is no bio_f1. Choose another evaluation.best.")


def _check_decoding(config: Config, architecture: Architecture, special: SpecialIds) -> None:
    """Refuses bad limits now, and not when training is over."""
    resolve_search(
        run_defaults(architecture, format_of(config, special)), architecture, config.decoding
    )


def check_tokenizer(prepared: Prepared, tokenizer: Tokenizer, model: str) -> None:
    if not prepared.is_for(tokenizer):
        used = prepared.manifest["tokenizer"]
        raise InputError(
            f"{prepared.folder} was prepared with the tokenizer of {used['name']}, and "
            f"{model} has another. Prepare it again with --config.model={model}."
        )


def set_up(
    config: Config,
    prepared: Prepared,
    architecture: Architecture,
    special: SpecialIds,
    devices: Devices,
    chunking: Chunking | None = None,
) -> Setup:
    """Opens the splits and resolves the config, which has been through `with_data_settings`."""
    if config.jaens and config.jaens_form is None and prepared.version == 1:
        log.warning(
            f"An earlier release prepared {prepared.folder}, so JAENS has the paper's form, which "
            "fails in short runs. Prepare again for the form that is now the default."
        )
    config = prepared.with_jaens_form(config)
    config = choose_unlikelihood(config, prepared.manifest["splits"]["train"]["precision_source"])
    training, validation = (
        open_split(prepared, split, config, architecture, special, chunking)
        for split in ("train", "validation")
    )
    if config.evaluation.best == "last":
        config = updated(config, {"evaluation.best": None})
    target_format = training.target_format
    config = choose_decoding(config, training.target_lengths, architecture, target_format)
    vocab = max([architecture.vocab, *(token + 1 for token in target_format.new_rows)])
    architecture = replace(architecture.with_head(config.bio_head), vocab=vocab)
    architecture = architecture.with_lora(config.lora, target_format.new_rows)
    _check_decoding(config, architecture, special)
    return Setup(resolve(config, training.lengths, devices), architecture, training, validation)


def with_data_settings(config: Config, prepared: Prepared, architecture: Architecture) -> Config:
    """Replaces the config's data settings with the prepared folder's. Refuses another matcher.

    Only a shorter cut is kept, and the chunks, which no record depends on.
    """
    settings = data_settings(prepared.manifest)
    if config.data.matcher != settings["matcher"]:
        raise InputError(
            f"The matcher {settings['matcher']} judged the references in {prepared.folder}, and "
            f"this config asks for {config.data.matcher}. Prepare again with the same config, or "
            f"pass --config.data.matcher={settings['matcher']}."
        )
    for key in CHUNKING:
        given = getattr(config.data, key)
        settings[key] = settings[key] if given is None else given
    asked_cut = min(settings["max_source_length"], config.data.max_source_length or 0)
    own = replace(config.data, max_source_length=asked_cut, chunk=settings["chunk"])
    settings["chunk"] = with_chunk(own, architecture).chunk
    limit = math.inf if settings["chunk"] else architecture.max_positions
    settings["max_source_length"] = asked_cut or min(settings["max_source_length"], limit)
    cut, prepared_cut = (s["max_source_length"] for s in (settings, prepared.manifest["settings"]))
    if cut < prepared_cut:
        if settings["filter_within_cut"]:
            raise InputError(
                f"{prepared.folder} was filtered within {prepared_cut} tokens, and this run sees "
                f"{cut}. Prepare it again with --config.data.max_source_length={cut}."
            )
        sources = prepared.split("train").index["source"]
        log.warning(
            f"Cutting sources at {cut} tokens, not {prepared_cut} as they were prepared, "
            f"shortens {(sources > cut).sum():,} of {len(sources):,} training sources."
        )
    asked = {k: v for k, v in asdict(config.data).items() if v is not None}
    if changes := differences({"data": settings}, {"data": asked}):
        log.warning(f"Using {prepared.folder} as it was prepared, though {'; '.join(changes)}.")
    if config.data.chunk and config.data.chunk >= cut:
        log.warning(
            f"Sources are cut at {cut:,} tokens, so each fits one chunk. To read more of them, "
            "prepare with a higher data.max_source_length."
        )
    return updated(config, {"data": settings})


def open_split(
    prepared: Prepared,
    split: str,
    config: Config,
    architecture: Architecture,
    special: SpecialIds,
    chunking: Chunking | None = None,
) -> TrainingSplit:
    key, filtered = ("filter", config.filter)
    if split != "train":
        key, filtered = ("evaluation.filter", config.evaluation.filter)
    positions = architecture.max_positions
    cut = config.data.max_source_length or positions
    examples = TrainingSplit(
        prepared.split(split), filtered, cut, format_of(config, special), asked_chunking=chunking
    )
    if split == "train":  # Validation is on the references as they are, so that runs compare.
        prepared.check_serves(config)
        examples = replace(examples, repaired=config.repair, mark_weights=mark_weights(config))
    if not len(examples):
        raise emptied(f"the {split} split of {prepared.folder}", f", or pass --config.{key}=False")
    if (longest := examples.tokens[:, 1].max()) > positions:
        raise InputError(
            f"A {split} target has {longest} tokens, but {config.model} writes at most "
            f"{positions}. Prepare the data again with a lower data.max_summary_length."
        )
    return examples
