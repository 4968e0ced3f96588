"""From a finished sequence of tokens to its text."""

from collections.abc import Sequence
from typing import NamedTuple

from factsum_jax.decoding.rules import Search
from factsum_jax.entities.jaens import split_list, split_target
from factsum_jax.models.tokenizer import Tokenizer


class Draft(NamedTuple):
    text: str = ""
    entities: Sequence[str] = ()  # A JAENS model's list.
    chosen_entities: Sequence[str] = ()  # Those that are the model's own choice, and whole.
    hit_length_limit: bool = False


def read_draft(
    tokenizer: Tokenizer, search: Search, list_was_given: bool, tokens: Sequence[int]
) -> Draft:
    tokens, listed = list(tokens), []
    if search.separator is not None:
        head, tail = split_target(tokens, search.separator)
        listed, tokens = head[search.lead :], head[: search.lead] + tail
    entities = split_list(tokenizer.decode(listed))
    # A list that used up its budget may stop in the middle of a name.
    whole = entities[:-1] if len(listed) >= search.entity_budget else entities
    text, is_cut = tokenizer.decode(tokens[1:]), len(tokens) >= search.max_length
    return Draft(text, entities, [] if list_was_given else whole, is_cut)
