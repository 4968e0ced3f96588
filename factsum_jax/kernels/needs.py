"""Says what a model needs of an attention kernel, in a file that does not import JAX."""

from typing import NamedTuple


class AttentionNeeds(NamedTuple):
    head_dims: frozenset[int]
    has_position_bias: bool
