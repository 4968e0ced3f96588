"""Builds the model of any `Architecture`, with its BIO head and LoRA adapters if it has them."""

from functools import cache
from typing import Any

import jax
from flax import nnx

from factsum_jax.models.architecture import Architecture
from factsum_jax.models.lora import add_adapters
from factsum_jax.models.losses.bio_head import BioHead


def random_params(config: Architecture, key: jax.Array) -> nnx.State:
    return nnx.state(_build_model(config, nnx.Rngs(key)))


def abstract_model(config: Architecture) -> tuple[nnx.GraphDef, nnx.State]:
    """Returns the model's graph and the shapes of its parameters, with no memory behind them."""
    graph, params = _abstract_model(config)
    return graph, jax.tree.map(lambda shape: shape, params)  # Copy, since callers modify it.


@cache
def _abstract_model(config: Architecture) -> tuple[nnx.GraphDef, nnx.State]:
    return nnx.split(nnx.eval_shape(lambda: _build_model(config, nnx.Rngs(0))))


def _build_model(config: Architecture, rngs: nnx.Rngs) -> nnx.Module:
    model: Any = config.build(rngs)
    model.bio_head = BioHead(config, rngs) if config.bio_head else None
    if config.lora:
        add_adapters(model, config.lora, rngs)
    return model
