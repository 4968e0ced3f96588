"""Reads an architecture from transformers' config.json, and writes one for it."""

import re
from itertools import islice
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.models.architecture import Architecture
from factsum_jax.settings.registry import FAMILIES


def from_transformers(config: dict[str, Any], name: str) -> Architecture:
    """Reads the config.json of the model `name`. Refuses one that we would compute wrongly."""
    from factsum_jax.models.layers import ACTIVATIONS  # Imported late, because it needs JAX.

    if (kind := config.get("model_type", "")) not in FAMILIES:
        raise InputError(_refusal(config, name))
    try:
        architecture = FAMILIES[kind].read_config(
            {k: v for k, v in config.items() if v is not None}
        )
        if architecture.activation not in list(ACTIVATIONS):
            raise ValueError(f"uses the unsupported activation {architecture.activation!r}")
    except ValueError as error:
        example = FAMILIES[kind].example
        raise InputError(f"{name} {error}. Choose a checkpoint such as {example}.") from error
    return architecture


def _refusal(config: dict[str, Any], name: str) -> str:
    *titles, last = (family.title for family in FAMILIES.values())
    examples = " or ".join(FAMILIES[kind].example for kind in islice(FAMILIES, 2))
    classes = str(config.get("architectures"))
    is_decoder = not config.get("is_encoder_decoder") and re.search("CausalLM|LMHead", classes)
    return (
        f"{name} is a {'decoder-only ' if is_decoder else ''}model of type "
        f"{config.get('model_type', '')!r}, and only {', '.join(titles)} and {last} are trained or "
        f"run here. Choose a checkpoint such as {examples}. Or keep yours: `factsum filter` cleans "
        "training data for any model, and `factsum score` and `factsum_jax.check` check any "
        "model's summaries."
    )


def to_transformers(architecture: Architecture) -> dict[str, Any]:
    sizes = architecture.transformers_sizes
    return {
        "model_type": architecture.family,
        "is_encoder_decoder": True,
        "decoder_start_token_id": architecture.decoder_start,
        **{theirs: getattr(architecture, ours) for ours, theirs in sizes.items()},
        **architecture.config_extras(),
    }
