"""JAENS: the model writes the summary's entities, then a separator, then the summary.

This file holds the format. `decoding/rules.py` holds what it means for decoding, and
`models/weights.py` gives the separator its first embedding.
"""

from collections.abc import Iterable, Sequence

JOINER = ", "
MAX_LIST = 128  # Tokens.


def entity_list(names: Iterable[Sequence[str]]) -> list[str]:
    """The first fragment of each entity that the source supports, in order, without repeats.

    A fragment and not the whole entity, or the list would teach the model to invent the rest.
    """
    items: dict[str, str] = {}
    for fragments in filter(None, names):
        item = " ".join(fragments[0].replace(", ", " ").replace(",", "").split())
        items.setdefault(item.casefold(), item)
    return list(items.values())


def cut_list(items: Sequence[str], characters: int) -> str:
    """The whole items that fit. Half a name would teach the model to write half names."""
    return JOINER.join(items)[: characters + 1].rpartition(",")[0]


def split_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def join_target(entities: Sequence[int], separator: int, summary: Sequence[int]) -> list[int]:
    return [*entities, separator, *summary]


def split_target(tokens: list[int], separator: int) -> tuple[list[int], list[int]]:
    """The list's tokens and the summary's."""
    cut = tokens.index(separator)
    return tokens[:cut], tokens[cut + 1 :]
