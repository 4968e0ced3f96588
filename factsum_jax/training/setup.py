"""Checks that a config, a model and prepared data agree, and settles every automatic value.

It needs no weights and no devices, so `plan` refuses just what `train` does.
"""

from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.decoding.settings import run_search
from factsum_jax.models.architecture import Architecture
from factsum_jax.pretrained.tokenizer import SpecialIds, Tokenizer
from factsum_jax.records.batches import TrainingSplit
from factsum_jax.records.manifest import Prepared
from factsum_jax.records.tally import emptied
from factsum_jax.settings.keys import differences, updated
from factsum_jax.settings.schema import Config, DataConfig
from factsum_jax.training.automatic import choose_batch, choose_decoding, choose_schedule, fill
from factsum_jax.training.sharding import mesh_sizes


class Setup(NamedTuple):
    config: Config  # With every automatic value chosen.
    architecture: Architecture  # As it is trained: with its head, and room for any separator.
    training: TrainingSplit
    validation: TrainingSplit


def check_settings(config: Config, model: Architecture, special: SpecialIds, devices: int) -> None:
    """Finds the faults that no data could cure, so that they need not wait for it."""
    choose_batch(config, np.ones((1, 2), int))
    mesh_sizes(config.mesh, model, devices)
    longest = max(config.decoding.min_length or 0, 4)  # The data will give the real one.
    run_search(fill(config, {"decoding.max_length": longest}), model, special)
    if config.evaluation.best == "bio_f1" and not config.alpha:
        raise InputError("At alpha 0 there is no bio_f1. Choose another evaluation.best.")


def check_tokenizer(prepared: Prepared, tokenizer: Tokenizer, model: str) -> None:
    if (used := prepared.manifest["tokenizer"])["identity"] != tokenizer.identity:
        raise InputError(
            f"{prepared.folder} was prepared with the tokenizer of {used['name']}, and "
            f"{model} has another. Prepare it again with --config.model={model}."
        )


def set_up(
    config: Config,
    prepared: Prepared,
    model: Architecture,
    special: SpecialIds,
    accelerators: int | None = None,
) -> Setup:
    """`config` comes from `with_data_settings`, and `accelerators` is as in `choose_batch`."""
    training, validation = (
        examples_of(prepared, split, config, model, special) for split in ("train", "validation")
    )
    if config.evaluation.best == "last":
        config = updated(config, {"evaluation.best": None})
    config = choose_batch(config, training.lengths, accelerators)
    config = choose_schedule(config, training.lengths)
    config = choose_decoding(config, training.targets, model, special)
    vocab = max(model.vocab, (training.separator or 0) + 1)
    architecture = replace(model.with_head(config.bio_head), vocab=vocab)
    run_search(config, architecture, special)  # A bad limit should not wait.
    return Setup(config, architecture, training, validation)


def with_data_settings(config: Config, prepared: Prepared, model: Architecture) -> Config:
    """The data is as it was prepared, except that sources can be cut shorter."""
    settings = dict(prepared.manifest["settings"])
    settings["max_source_length"] = min(
        settings["max_source_length"],
        config.data.max_source_length or model.max_positions,
        model.max_positions,
    )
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
    asked = {k: v for k, v in asdict(config.data).items() if v != getattr(DataConfig, k)}
    if changes := differences({"data": settings}, {"data": asked}):
        log.warning(f"Using {prepared.folder} as it was prepared, though {'; '.join(changes)}.")
    return updated(config, {"data": settings})


def examples_of(
    prepared: Prepared, split: str, config: Config, model: Architecture, special: SpecialIds
) -> TrainingSplit:
    key, filtered = ("filter", config.filter)
    if split != "train":
        key, filtered = ("evaluation.filter", config.evaluation.filter)
    positions = model.max_positions
    examples = TrainingSplit(
        prepared.split(split),
        filtered,
        config.data.max_source_length or positions,
        model.decoder_start,
        special.opening,
        special.eos,
        special.separator if config.jaens else None,
    )
    if not len(examples):
        raise emptied(f"the {split} split of {prepared.folder}", f", or pass --config.{key}=False")
    if (longest := examples.lengths[:, 1].max()) > positions:
        raise InputError(
            f"A {split} target has {longest} tokens, but {config.model} writes at most "
            f"{positions}. Prepare the data again with a lower data.max_summary_length."
        )
    return examples
