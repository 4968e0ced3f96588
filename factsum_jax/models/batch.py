"""A batch is made of packed rows: each holds several examples end to end, and then padding."""

from typing import NamedTuple

from jax import Array
from jaxtyping import Bool, Int


class Tokens(NamedTuple):
    """Holds one side of a batch: its sources or its targets."""

    ids: Int[Array, "batch length"]
    segments: Int[Array, "batch length"]  # A row's examples count 1, 2, ..., and padding is 0.
    positions: Int[Array, "batch length"]  # These start from 0 in each example.


class Batch(NamedTuple):
    source: Tokens
    tags: Int[Array, "batch source"]  # These are the BIO tags, negative where there is no loss.
    target: Tokens  # The decoder reads this: the labels, shifted right.
    labels: Int[Array, "batch target"]
    in_summary: Bool[Array, "batch target"]  # Validation loss covers only these labels.
