"""Each kind of thing that can be added to factsum is listed here, once. See docs/extending.md.

An entry is "module:name", within this package. It is imported on first use, so that listing the
choices loads neither JAX nor spaCy.
"""

import pkgutil
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any


class Registry(Mapping[str, Any]):
    """Maps names to objects, in the order in which they are listed."""

    def __init__(self, **entries: str) -> None:
        self._entries = entries

    def __getitem__(self, name: str) -> Any:
        return _imported(self._entries[name])

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


@cache
def _imported(entry: str) -> Any:
    return pkgutil.resolve_name(f"factsum_jax.{entry}")


# Scoring reports every matcher.
MATCHERS = Registry(
    strict="entities.strict.rules:strict",
    paper="entities.paper:paper",
)
