"""A batch is made of packed rows: each holds several examples end to end, and then padding."""

from enum import IntEnum
from typing import NamedTuple

import jax
from jax import Array
from jaxtyping import Bool, Float, Int, UInt8

BioTags = Int[Array, "batch source"]  # These are 0 for O, 1 for B, 2 for I, and -1 for no label.


class Tokens(NamedTuple):
    """Holds one side of a batch: its sources or its targets."""

    ids: Int[Array, "batch length"]
    segments: Int[Array, "batch length"]  # A row's examples count 1, 2, ..., and padding is 0.
    positions: Int[Array, "batch length"]  # These start from 0 in each example.
    chunks: "Chunks | None" = None  # If sources have these, the encoder reads them instead.


class Chunks(NamedTuple):
    """Holds a batch's sources in chunks, as `chunk_lines.py` lays them out."""

    lines: Tokens  # These have the shape (batch, lines, size), and each chunk is a segment.
    kept: Int[Array, "batch source"]  # Each source token's place in its row's lines, end to end.


@jax.tree_util.register_static
class StaticInt(int):
    """A number of this type is compiled into a program, as an array's shape is."""


class Position(IntEnum):
    """Says what the label at a target position is, for the unlikelihood loss."""

    ORDINARY = 0
    OWN_NAME = 1  # It is a capitalised word that is learnt, though the source lacks its token.
    OWN_FIGURE = 2  # It is part of a figure, and the source lacks its token.


class Candidates(NamedTuple):
    """Holds what the unlikelihood loss pushes against, as `records/candidates.py` chooses it."""

    sets: UInt8[Array, "batch kinds bytes"]  # Each kind of position has a bit for every token.
    kinds: Int[Array, "batch target"]  # Each is a `Position`.
    spared: Int[Array, "batch source spellings"]  # These tokens say what a source token does.


class Batch(NamedTuple):
    source: Tokens
    bio_tags: BioTags  # The BIO head learns these.
    target: Tokens  # The decoder reads this: the labels, shifted right.
    labels: Int[Array, "batch target"]
    in_summary: Bool[Array, "batch target"]  # Validation loss covers only these labels.
    weights: Float[Array, "batch target"]  # Each label's loss is multiplied by this.
    candidates: Candidates | None = None  # The unlikelihood loss needs these.
    most_examples: StaticInt | None = None  # No row holds more. Only some kernels need to know.
