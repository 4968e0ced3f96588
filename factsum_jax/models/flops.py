"""Counts the FLOPs of a training step's matmuls, forward and backward.

A multiply-add is 2 FLOPs. A matmul's gradient is two more matmuls, or one if its weight is frozen.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from factsum_jax.models.architecture import Architecture, StackSizes


def layer_weights(architecture: Architecture) -> float:
    """Counts the entries in the weight matrices of all layers."""
    return _in_layers(architecture, 1, 1, operator.mul)


def weight_flops(architecture: Architecture, source: float, target: float) -> float:
    """Counts the FLOPs of all matmuls with weights, for these source and target lengths."""
    head = source * architecture.bio_head * architecture.width * (architecture.width + 3)
    body = _in_layers(architecture, source, target, operator.mul)
    body += target * architecture.padded_vocab * architecture.width
    if (lora := architecture.lora) is None:
        return 6 * (body + head)
    return 4 * body + 6 * (
        head + lora.rank * _in_layers(architecture, source, target, operator.add)
    )


def attention_flops(architecture: Architecture, source: Any, target: Any, chunk: int = 0) -> Any:
    """Counts attention's FLOPs for one row, where every query meets every key, masked or not.

    If `chunk` is set, each encoder query meets at most `chunk` keys.
    """
    encoder, decoder = architecture.stacks
    pairs = encoder.layers * encoder.inner * source * np.minimum(source, chunk or source)
    pairs += decoder.layers * decoder.inner * target * (target + source)
    return 2 * 6 * pairs


def row_flops(architecture: Architecture, source: int, target: int, chunk: int = 0) -> float:
    in_attention = int(attention_flops(architecture, source, target, chunk))
    return weight_flops(architecture, source, target) + in_attention


def second_pass_flops(architecture: Architecture, source: int, target: int, chunk: int) -> float:
    """Counts what rematerialising adds for one row: the layers once more, forward only."""
    in_attention = int(attention_flops(architecture, source, target, chunk))
    return 2 * _in_layers(architecture, source, target, operator.mul) + in_attention / 3


def _in_layers(
    architecture: Architecture, source: float, target: float, size: Callable[[int, int], int]
) -> float:
    """Adds up `size(inputs, outputs)` of each dense layer, for each position that it is run on."""
    (encoder, decoder), width = architecture.stacks, architecture.width

    def layer(stack: StackSizes, projections: int) -> int:
        return projections * size(width, stack.inner) + (2 + stack.gated) * size(width, stack.mlp)

    cross_kv = 2 * size(width, decoder.inner)
    on_source = encoder.layers * layer(encoder, 4) + decoder.layers * cross_kv
    return source * on_source + target * decoder.layers * layer(decoder, 6)
