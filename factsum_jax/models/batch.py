"""What the train step reads: rows that each hold several examples, on both sides."""

from typing import NamedTuple

from jax import Array
from jaxtyping import Bool, Int

from factsum_jax.models.attention import Tokens


class Batch(NamedTuple):
    source: Tokens
    tags: Int[Array, "batch source"]  # BIO labels; negative where there is no loss.
    target: Tokens  # What the decoder reads: the labels, shifted right.
    labels: Int[Array, "batch target"]
    in_summary: Bool[Array, "batch target"]  # The labels that validation loss covers.
