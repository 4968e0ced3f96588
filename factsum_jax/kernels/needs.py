"""Says what a model asks of an attention kernel. Reading a model's sizes must not import JAX."""

from typing import NamedTuple


class AttentionNeeds(NamedTuple):
    head_dims: frozenset[int]
    has_position_bias: bool
