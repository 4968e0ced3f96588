"""Counts the FLOPs of a training step's matmuls, forward and backward.

A matmul costs 2 FLOPs for each pair that it multiplies, and its gradient is two more matmuls.
"""

from factsum_jax.models.architecture import Architecture, StackSizes


def layer_weights(model: Architecture, stack: StackSizes, attentions: int) -> int:
    """Counts the entries in one layer's weight matrices."""
    return model.width * (4 * attentions * stack.inner + (2 + stack.gated) * stack.mlp)


def weight_flops(model: Architecture, source: float, target: float) -> float:
    """Counts the FLOPs of all matmuls with weights, for so many positions."""
    head = model.bio_head * model.width * (model.width + 3)
    ends = source * head + target * model.padded_vocab * model.width
    return _in_layers(model, source, target) + 6 * ends


def attention_flops(model: Architecture, source: int, target: int) -> float:
    """Counts attention's FLOPs for one row, where every query meets every key, masked or not."""
    encoder, decoder = model.stacks
    pairs = encoder.layers * encoder.inner * source * source
    pairs += decoder.layers * decoder.inner * target * (target + source)
    return 2 * 6 * pairs


def row_flops(model: Architecture, source: int, target: int) -> float:
    """Counts all the FLOPs of one packed row."""
    return weight_flops(model, source, target) + attention_flops(model, source, target)


def second_pass_flops(model: Architecture, source: int, target: int) -> float:
    """Counts what rematerialising adds for one row: the layers once more, forward only."""
    return (_in_layers(model, source, target) + attention_flops(model, source, target)) / 3


def _in_layers(model: Architecture, source: float, target: float) -> float:
    encoder, decoder = model.stacks
    cross_kv = 2 * model.width * decoder.inner
    on_source = encoder.layers * layer_weights(model, encoder, 1) + decoder.layers * cross_kv
    on_target = decoder.layers * (layer_weights(model, decoder, 2) - cross_kv)
    return 6 * (source * on_source + target * on_target)
