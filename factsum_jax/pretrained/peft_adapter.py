"""Writes LoRA's weights and settings as the PEFT library stores an adapter."""

from typing import Any

import numpy as np
from flax import nnx

from factsum_jax.models.architecture import Architecture, Tensors
from factsum_jax.models.layers import has_row_per_token
from factsum_jax.models.lora import merged
from factsum_jax.pretrained.hub import repository
from factsum_jax.pretrained.model import PretrainedModel
from factsum_jax.pretrained.weights import transformers_tensors


def adapter_tensors(architecture: Architecture, params: nnx.State) -> Tensors:
    """Returns the adapters by PEFT's names. With new tokens it adds whole tables, as PEFT does."""
    assert architecture.lora is not None
    tensors = {}
    adapters = nnx.filter_state(params, nnx.PathContains("adapter"))
    for (*layer, _, name), param in nnx.to_flat_state(adapters):
        module = architecture.weight_name([*layer, "kernel"]).removesuffix(".weight")
        matrix = np.ascontiguousarray(np.asarray(param.get_value()).T)
        tensors[f"{module}.lora_{str(name).upper()}.weight"] = matrix
    tensors = architecture.before_writing(tensors)
    if architecture.lora.new_tokens:
        weights = merged(params, architecture.lora)
        tables = nnx.filter_state(weights, lambda _, param: has_row_per_token(param))
        tensors |= transformers_tensors(architecture, tables)
    return {f"base_model.model.{name}": tensor for name, tensor in tensors.items()}


def adapter_config(
    architecture: Architecture, tensors: Tensors, base: PretrainedModel
) -> dict[str, Any]:
    """Returns the `adapter_config.json` for these tensors. It names only a base model on the hub.

    A local path would leak details of this machine, and may hold another model elsewhere.
    """
    assert architecture.lora is not None
    place = None if base.is_folder else repository(base.name)
    modules = {name.split(".")[-3] for name in tensors if ".lora_" in name}
    # Adding tokens in transformers 5 ties an untied output layer, unless PEFT saves a copy of it.
    is_kept_apart = not architecture.tied and architecture.vocab > base.architecture.vocab
    return ({"modules_to_save": ["lm_head"]} if is_kept_apart else {}) | {
        "peft_type": "LORA",
        "task_type": "SEQ_2_SEQ_LM",
        "base_model_name_or_path": place,
        "revision": base.commit,
        "r": architecture.lora.rank,
        "lora_alpha": architecture.lora.alpha,
        "lora_dropout": 0.0,
        "target_modules": sorted(modules),
        "bias": "none",
        "inference_mode": True,
    }
