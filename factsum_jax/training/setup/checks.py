"""Refuses settings that are wrong for any data, so that the error comes before preparing."""

import numpy as np

from factsum_jax.console.errors import InputError
from factsum_jax.decoding.search.settings import resolve_search, run_defaults
from factsum_jax.kernels.device import Devices
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.special_tokens import SpecialIds
from factsum_jax.pretrained.model import PretrainedModel
from factsum_jax.pretrained.sources import chunking_for
from factsum_jax.records.target_format import format_of
from factsum_jax.runs.trackers import check_installed
from factsum_jax.settings.keys import with_defaults
from factsum_jax.settings.schema import Config
from factsum_jax.training.setup.automatic import (
    choose_batch,
)
from factsum_jax.training.setup.layout import mesh_sizes


def check_run(config: Config, model: PretrainedModel) -> None:
    """Checks that the tracker is installed, and that the settings suit the model on this host."""
    check_installed(config)
    check_settings(config, model.architecture, model.tokenizer.special, Devices.here())


def check_settings(
    config: Config, architecture: Architecture, special: SpecialIds, devices: Devices
) -> None:
    """Checks the settings against each other, the model and devices that need not be here."""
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
