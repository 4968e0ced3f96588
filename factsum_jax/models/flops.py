"""Counts the FLOPs of a training step's matmuls, forward and backward.

A matmul costs 2 FLOPs for each pair that it multiplies, and its gradient is two more matmuls.
"""

from typing import Any

import numpy as np

from factsum_jax.models.architecture import Architecture, StackSizes


def layer_weights(architecture: Architecture, stack: StackSizes, attentions: int) -> int:
    """Counts the entries in one layer's weight matrices."""
    return architecture.width * (4 * attentions * stack.inner + (2 + stack.gated) * stack.mlp)


def weight_flops(architecture: Architecture, source: float, target: float) -> float:
    """Counts the FLOPs of all matmuls with weights, for so many positions."""
    head = architecture.bio_head * architecture.width * (architecture.width + 3)
    ends = source * head + target * architecture.padded_vocab * architecture.width
    return _in_layers(architecture, source, target) + 6 * ends


def attention_flops(architecture: Architecture, source: Any, target: Any, chunk: int = 0) -> Any:
    """Counts attention's FLOPs for one row, where every query meets every key, masked or not.

    With a `chunk`, the encoder's queries meet only so many keys.
    """
    encoder, decoder = architecture.stacks
    pairs = encoder.layers * encoder.inner * source * np.minimum(source, chunk or source)
    pairs += decoder.layers * decoder.inner * target * (target + source)
    return 2 * 6 * pairs


def row_flops(architecture: Architecture, source: int, target: int, chunk: int = 0) -> float:
    """Counts all the FLOPs of one packed row."""
    in_attention = int(attention_flops(architecture, source, target, chunk))
    return weight_flops(architecture, source, target) + in_attention


def second_pass_flops(architecture: Architecture, source: int, target: int, chunk: int) -> float:
    """Counts what rematerialising adds for one row: the layers once more, forward only."""
    in_attention = int(attention_flops(architecture, source, target, chunk))
    return (_in_layers(architecture, source, target) + in_attention) / 3


def _in_layers(architecture: Architecture, source: float, target: float) -> float:
    encoder, decoder = architecture.stacks
    cross_kv = 2 * architecture.width * decoder.inner
    on_source = encoder.layers * layer_weights(architecture, encoder, 1) + decoder.layers * cross_kv
    on_target = decoder.layers * (layer_weights(architecture, decoder, 2) - cross_kv)
    return 6 * (source * on_source + target * on_target)
