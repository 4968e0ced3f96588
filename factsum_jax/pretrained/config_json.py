"""Reads an architecture from transformers' config.json, and writes one for it."""

from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.models.architecture import Architecture
from factsum_jax.settings.registry import FAMILIES


def from_transformers(config: dict[str, Any], name: str) -> Architecture:
    """Reads the config.json of the model `name`. Refuses one that we would compute wrongly."""
    from factsum_jax.models.layers import ACTIVATIONS  # Late, as the families are: it needs JAX.

    try:
        if (kind := config.get("model_type", "")) not in FAMILIES:
            titles = " and ".join(family.title for family in FAMILIES.values())
            raise ValueError(f"is a model of type {kind!r}, and only {titles} are supported")
        architecture = FAMILIES[kind].read_config(
            {k: v for k, v in config.items() if v is not None}
        )
        if architecture.activation not in list(ACTIVATIONS):
            raise ValueError(f"uses the unsupported activation {architecture.activation!r}")
    except ValueError as error:
        examples = " or ".join(family.example for family in FAMILIES.values())
        raise InputError(f"{name} {error}. Choose a checkpoint such as {examples}.") from error
    return architecture


def to_transformers(architecture: Architecture) -> dict[str, Any]:
    sizes = architecture.transformers_sizes
    return {
        "model_type": architecture.family,
        "is_encoder_decoder": True,
        "decoder_start_token_id": architecture.decoder_start,
        **{theirs: getattr(architecture, ours) for ours, theirs in sizes.items()},
        **architecture.config_extras(),
    }
