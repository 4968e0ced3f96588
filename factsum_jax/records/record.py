"""A record is one prepared pair, which serves every setting of the filter, alpha and JAENS."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Target(NamedTuple):
    """Holds what is learned from one version of a reference."""

    summary: Sequence[int]  # Token ids, without special tokens.
    entities: Sequence[int]  # The JAENS list, likewise.
    bio_tags: Sequence[int]  # A BIO label for each token of the source.
    reference: str = ""


class Record(NamedTuple):
    """Holds a pair's tokens and labels. Training records leave out the id and all text."""

    source: Sequence[int]  # With its special tokens and the task's prefix.
    unfiltered: Target
    filtered: Target | None  # None if the filter drops the pair.
    id: str | int | None = None
    document: str = ""
    gaps: Sequence[int] = ()  # Where in the document the source has masks.

    def target(self, filtered: bool) -> Target:
        if (target := self.filtered if filtered else self.unfiltered) is None:
            raise LookupError("The filter dropped this pair.")
        return target


# A row of the index: where a record is, and the lengths that batches are planned from.
_TARGET = [("summary", "<u4"), ("entities", "<u4")]
ENTRY = np.dtype(
    [
        ("shard", "<u4"),
        ("offset", "<u8"),
        ("size", "<u4"),
        ("source", "<u4"),
        ("kept", "?"),
        ("unfiltered", _TARGET),
        ("filtered", _TARGET),
    ]
)


def lengths(record: Record) -> tuple[int, bool, tuple[int, int], tuple[int, int]]:
    """Returns a record's fields of `ENTRY`, from `source` on."""
    unfiltered, filtered = (
        (len(target.summary), len(target.entities)) if target else (0, 0)
        for target in (record.unfiltered, record.filtered)
    )
    return len(record.source), record.filtered is not None, unfiltered, filtered
