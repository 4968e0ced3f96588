"""Estimates the memory that a training step needs on one device.

The weights' and the optimiser's is exact. The other terms are the arrays that are alive at the peak
of XLA's schedule, with constants fitted to XLA's own count. `benchmarks.plan` checks them, and
should be run whenever the step changes.
"""

import math
from functools import cache
from typing import NamedTuple

import jax
from flax import nnx

from factsum_jax.kernels.cpu.attention import FEW_QUERIES
from factsum_jax.models.architecture import Architecture, StackSizes
from factsum_jax.models.build import abstract_model
from factsum_jax.models.flops import layer_weights
from factsum_jax.models.lora import split_trained
from factsum_jax.training.setup.layout import StepLayout

_F32 = 4


@cache
def parameters(architecture: Architecture) -> int:
    return _count(abstract_model(architecture)[1])


@cache
def trained_parameters(architecture: Architecture) -> int:
    return _count(split_trained(abstract_model(architecture)[1], architecture.lora)[0])


def _count(params: nnx.State) -> int:
    return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(params))


def step_memory(architecture: Architecture, layout: StepLayout) -> dict[str, int]:
    """Returns the bytes at a step's peak, by their use.

    The peak is in the backward pass or, for a small batch, in the update.
    """
    shards, trained = layout.fsdp * layout.tensor, trained_parameters(architecture)
    weights, frozen = _F32 * trained / shards, _F32 * (parameters(architecture) - trained) / shards
    if architecture.lora:  # Frozen kernels are kept in the dtype that they are multiplied in.
        frozen -= (_F32 - layout.operand_bytes) * layer_weights(architecture) / shards
    table = _F32 * architecture.padded_vocab * architecture.width / layout.tensor
    accumulates, counts = layout.microbatches > 1, _counts(architecture, layout)
    # FSDP gathers the embedding for the whole step, and its gradients are whole until the end.
    # Frozen tables have none, and are held once each.
    tables = (1 if architecture.tied else 2) if architecture.lora else counts.gathered_tables
    gathered = table * tables if layout.fsdp > 1 else 0
    # Unless they are summed or stacked, gradients take the place of activations as they come.
    early = accumulates + (layout.scan_layers or 0.25)
    backward = {
        "gradients": weights * early,
        "copies_of_weights": gathered + _copies(architecture, layout, counts, table),
        "activations": _activations(architecture, layout, counts),
    }
    update = {
        "gradients": weights * (1 + accumulates),
        "copies_of_weights": gathered + weights * counts.copies_in_update,
        "activations": 0.0,
    }
    peak = max(backward, update, key=lambda parts: sum(parts.values()))
    state = {"weights": weights + frozen, "optimiser_state": 2 * weights}
    return {name: round(size) for name, size in (state | peak).items()}


class _Counts(NamedTuple):
    """Holds fitted constants. The first seven are the bytes kept for each activation of a kind."""

    residual: float  # These are kept around a sublayer.
    head: float  # These are kept for a query and its output, or for a key and its value.
    hidden: float  # These are kept in a feed-forward layer.
    score: float  # These are kept by plain attention.
    logit: float
    candidate: float  # The unlikelihood loss adds these for each logit.
    between_layers: float  # This is all that a rematerialised layer keeps.
    in_a_scan: float  # A scan multiplies what is kept by this.
    stacked_weights: float  # It also holds so many copies of the layers' weights.
    gathered_tables: float
    copies_in_update: float


def _counts(architecture: Architecture, layout: StepLayout) -> _Counts:
    operand, stack = layout.operand_bytes, architecture.stacks[0]
    if layout.platform == "cpu":  # Activations are in f32 there, and none is computed again.
        in_f32 = (1 if architecture.activation == "relu" else 3) * (1 + stack.gated)
        return _Counts(
            residual=3 * _F32 + 2 * operand,
            head=(_F32 + 3 * operand) / 2,
            hidden=in_f32 * _F32 + operand,
            score=2 * operand,
            logit=2 * _F32 + operand,
            candidate=1 + _F32,
            between_layers=_F32,
            in_a_scan=2,
            stacked_weights=2.75,
            gathered_tables=4,
            copies_in_update=1,
        )
    stream = _F32 if stack.pre_norm else operand
    return _Counts(
        residual=stream + operand,
        head=2 * operand,
        hidden=(1 + stack.gated) * operand,
        score=0,
        logit=_F32 + operand,
        candidate=1,
        between_layers=stream,
        in_a_scan=1,
        stacked_weights=1,
        gathered_tables=2.5,
        copies_in_update=0.25,
    )


def _copies(architecture: Architecture, layout: StepLayout, counts: _Counts, table: float) -> float:
    """Counts the bytes in copies of the weights: stacked for a scan, and cast to bf16."""
    layers = _F32 * layer_weights(architecture) / (layout.fsdp * layout.tensor)
    if architecture.lora:  # Frozen kernels are cast already, and have no gradients to stack.
        rounded, stacked = table / 2, layers * layout.operand_bytes / _F32
    else:
        rounded = (table + (0 if layout.rematerialise else layers)) / 2
        stacked = counts.stacked_weights * layers
    return stacked * layout.scan_layers + rounded * (layout.operand_bytes < _F32)


def _activations(architecture: Architecture, layout: StepLayout, counts: _Counts) -> float:
    """Counts the bytes that the forward pass keeps, and the most that the backward pass adds."""
    encoder, decoder = architecture.stacks
    source, target, tensor = layout.source_length, layout.target_length, layout.tensor

    def attention(stack: StackSizes, queries: int, keys: int, is_plain: bool) -> float:
        scores = queries * keys * stack.heads if is_plain or queries <= FEW_QUERIES else 0
        split = (queries + keys) * stack.inner * counts.head + scores * counts.score
        return queries * architecture.width * counts.residual + split / tensor

    def mlp(stack: StackSizes, positions: int) -> float:
        split = stack.mlp * counts.hidden
        return positions * (architecture.width * counts.residual + split / tensor)

    line = layout.encoder_keys
    in_encoder = source / line * attention(encoder, line, line, layout.holds_all_scores)
    in_encoder += mlp(encoder, source)
    in_decoder = attention(decoder, target, target, is_plain=True) + mlp(decoder, target)
    in_decoder += attention(decoder, target, source, layout.holds_all_scores)

    working = layout.holds_all_scores * 2.25 * _F32 * source * line * encoder.heads / tensor
    if layout.rematerialise:
        positions = encoder.layers * source + decoder.layers * target
        kept = counts.between_layers * architecture.width * positions
        working += 2 * max(in_encoder, in_decoder)
    else:
        kept = encoder.layers * in_encoder + decoder.layers * in_decoder
        kept *= counts.in_a_scan if layout.scan_layers else 1
    per_logit = counts.logit + counts.candidate * layout.has_unlikelihood
    logits = per_logit * target * architecture.padded_vocab / tensor
    return layout.rows_per_device * (kept + max(logits, working) + 0.25 * min(logits, working))
