"""From a finished sequence of tokens to its text."""

from collections.abc import Sequence
from typing import NamedTuple

from factsum_jax.decoding.rules import Search
from factsum_jax.entities.jaens import split_list, split_target
from factsum_jax.pretrained.tokenizer import Tokenizer


class Draft(NamedTuple):
    text: str = ""
    entities: Sequence[str] = ()  # A JAENS model's list.
    hit_length_limit: bool = False
    list_was_cut: bool = False  # By its budget, and so perhaps in the middle of a name.


def read_draft(tokenizer: Tokenizer, search: Search, tokens: Sequence[int]) -> Draft:
    tokens, listed = list(tokens), []
    if search.separator is not None:
        head, tail = split_target(tokens, search.separator)
        listed, tokens = head[search.lead :], head[: search.lead] + tail
    return Draft(
        tokenizer.decode(tokens[1:]),
        split_list(tokenizer.decode(listed)),
        len(tokens) >= search.max_length,
        len(listed) >= max(search.entity_budget, 1),
    )
