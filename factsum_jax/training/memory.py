"""Estimates the memory that a training step needs on one device.

The state's is exact. For the rest, the terms are the arrays that are alive at the peak of XLA's
schedule, and the counts of each were fitted to its figures. `benchmarks.plan` checks them, and
should be run whenever the step changes.
"""

import math
from functools import cache

import jax

from factsum_jax.kernels.cpu_attention import FEW_QUERIES
from factsum_jax.models.architecture import Architecture, StackSizes
from factsum_jax.models.encoder_decoder import abstract_model
from factsum_jax.models.flops import layer_weights
from factsum_jax.training.layout import StepLayout

_F32 = 4


@cache
def parameters(architecture: Architecture) -> int:
    return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(abstract_model(architecture)[1]))


def step_memory(architecture: Architecture, layout: StepLayout) -> dict[str, int]:
    """Returns the bytes at a step's peak, by their use.

    The peak is in the backward pass or, for a small batch, in the update.
    """
    weights = _F32 * parameters(architecture) / (layout.fsdp * layout.tensor)
    table = _F32 * architecture.padded_vocab * architecture.width / layout.tensor
    accumulates = layout.microbatches > 1
    # FSDP gathers the embedding for the whole step, and its gradients are whole until the end.
    gathered = table * (3.5 + 1.5 * accumulates) if layout.fsdp > 1 else 0
    # Unless they are summed or stacked, gradients take the place of activations as they come.
    early = 1.75 if accumulates else 1 if layout.scan_layers else 0.25
    backward = {
        "gradients": weights * early,
        "copies_of_weights": gathered + _copies(architecture, layout, table),
        "activations": _activations(architecture, layout),
    }
    update = {
        "gradients": weights * (1 + accumulates),
        "copies_of_weights": gathered + weights,
        "activations": 0.0,
    }
    peak = max(backward, update, key=lambda parts: sum(parts.values()))
    state = {"weights": weights, "optimiser_state": 2 * weights}
    return {name: round(size) for name, size in (state | peak).items()}


def _copies(architecture: Architecture, layout: StepLayout, table: float) -> float:
    """Counts the bytes in copies of the weights: stacked for a scan, and cast to bf16."""
    encoder, decoder = architecture.stacks
    entries = encoder.layers * layer_weights(architecture, encoder, 1)
    entries += decoder.layers * layer_weights(architecture, decoder, 2)
    layers = _F32 * entries / (layout.fsdp * layout.tensor)
    tables = table if architecture.tied else 2 * table
    rounded = tables + (0 if layout.rematerialise else layers)
    return 2.75 * layers * layout.scan_layers + rounded * (layout.operand_bytes < _F32)


def _activations(architecture: Architecture, layout: StepLayout) -> float:
    """Counts the bytes that the forward pass keeps, and the most that the backward pass adds."""
    encoder, decoder = architecture.stacks
    source, target = layout.source_length, layout.target_length
    in_encoder = _attention(architecture, encoder, layout, source, source, layout.holds_all_scores)
    in_encoder += _mlp(architecture, encoder, layout, source)
    in_decoder = _attention(architecture, decoder, layout, target, target, is_plain=True)
    in_decoder += _attention(architecture, decoder, layout, target, source, layout.holds_all_scores)
    in_decoder += _mlp(architecture, decoder, layout, target)

    working = layout.holds_all_scores * 2.25 * _F32 * source**2 * encoder.heads / layout.tensor
    if layout.rematerialise:
        kept = _F32 * architecture.width * float(encoder.layers * source + decoder.layers * target)
        working += max(in_encoder, in_decoder)
    else:  # Across a scan's border, the compiler cannot drop what is cheap to compute again.
        kept = encoder.layers * in_encoder + decoder.layers * in_decoder
        kept *= 2 if layout.scan_layers else 1
    logits = (2 * _F32 + layout.operand_bytes) * target * architecture.padded_vocab / layout.tensor
    return layout.rows_per_device * (kept + max(logits, working) + 0.25 * min(logits, working))


def _attention(
    architecture: Architecture,
    stack: StackSizes,
    layout: StepLayout,
    queries: int,
    keys: int,
    is_plain: bool,
) -> float:
    heads = (queries + keys) / 2 * stack.inner * (_F32 + 3 * layout.operand_bytes)
    scores = queries * keys * stack.heads if is_plain or queries <= FEW_QUERIES else 0
    return (
        _residual(architecture, layout, queries)
        + (heads + 2 * layout.operand_bytes * scores) / layout.tensor
    )


def _mlp(
    architecture: Architecture, stack: StackSizes, layout: StepLayout, positions: int
) -> float:
    in_f32 = (1 if architecture.activation == "relu" else 3) * (1 + stack.gated)
    hidden = positions * stack.mlp * (in_f32 * _F32 + layout.operand_bytes)
    return _residual(architecture, layout, positions) + hidden / layout.tensor


def _residual(architecture: Architecture, layout: StepLayout, positions: int) -> float:
    """Counts the bytes kept around a sublayer: its input, its output, and the norm's output."""
    return positions * architecture.width * (3 * _F32 + 2 * layout.operand_bytes)
