"""A batch is made of packed rows: each holds several examples end to end, and then padding."""

from typing import NamedTuple

import jax
from jax import Array
from jaxtyping import Bool, Float, Int, UInt8

BioTags = Int[Array, "batch source"]  # 0 for O, 1 for B, 2 for I, and -1 for no label.


class Tokens(NamedTuple):
    """Holds one side of a batch: its sources or its targets."""

    ids: Int[Array, "batch length"]
    segments: Int[Array, "batch length"]  # A row's examples count 1, 2, ..., and padding is 0.
    positions: Int[Array, "batch length"]  # From 0 in each example.
    chunks: "Chunks | None" = None  # If set, the encoder reads these in place of `ids`.


class Chunks(NamedTuple):
    """Holds a batch's sources in chunks, as `chunk_lines.py` lays them out."""

    lines: Tokens  # Shaped (batch, lines, size). Each chunk is a segment.
    kept: Int[Array, "batch source"]  # Each source token's index in its row's flattened lines.


@jax.tree_util.register_static
class StaticInt(int):
    """Marks an int as static under `jit`, so that each value is compiled separately."""


class Batch(NamedTuple):
    source: Tokens
    bio_tags: BioTags
    target: Tokens  # The decoder's input: the labels, shifted right.
    labels: Int[Array, "batch target"]
    in_summary: Bool[Array, "batch target"]  # Validation loss covers only these labels.
    weights: Float[Array, "batch target"]  # Each label's weight in the loss.
    # For the unlikelihood loss: a bit mask of the vocabulary's tokens that can begin a name.
    name_tokens: UInt8[Array, "batch bytes"] | None = None
    most_examples: StaticInt | None = None  # The most examples in a row, for kernels that need it.
