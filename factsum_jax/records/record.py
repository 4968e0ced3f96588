"""A record is one prepared pair, with a target for each way of filtering and repairing it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

# A reference is stored as it is and repaired, and each of those also filtered.
Variant = Literal["unfiltered", "filtered", "repaired", "repaired_filtered"]
VARIANTS: tuple[Variant, ...] = ("unfiltered", "filtered", "repaired", "repaired_filtered")


class Target(NamedTuple):
    """Holds the labels for one variant of a reference."""

    summary: Sequence[int]  # Token ids, without special tokens.
    entities: Sequence[int]  # Token ids of JAENS's entity list, in the paper's form.
    bio_tags: Sequence[int]  # A BIO label for each token of the source.
    marks: Sequence[int] = ()  # One for each token of the summary; see `token_weights.py`.
    entities_in_words: Sequence[int] = ()  # The same list for `JaensInWords`.
    reference: str = ""


class Record(NamedTuple):
    """Holds a pair's tokens and labels. Training records leave out the id and all text."""

    source: Sequence[int]  # With its special tokens and the task's prefix.
    unfiltered: Target
    filtered: Target | None  # None if the filter drops the pair.
    id: str | int | None = None
    document: str = ""
    gaps: Sequence[int] = ()  # Where in the document the source has masks.
    # `unfiltered` and `filtered` after the repair, if it changed anything.
    repaired: tuple[Target, Target | None] | None = None

    def target(self, filtered: bool) -> Target:
        if (target := self.filtered if filtered else self.unfiltered) is None:
            raise LookupError("The filter dropped this pair.")
        return target


# A row of the index says where a record is, and has the lengths that batches are planned from.
_PLACE = [("shard", "<u4"), ("offset", "<u8"), ("size", "<u4"), ("source", "<u4")]
_TARGET_V1 = [("summary", "<u4"), ("entities", "<u4")]
_TARGET = [*_TARGET_V1, ("entities_in_words", "<u4")]
_ORIGINAL = [("kept", "?"), ("unfiltered", _TARGET), ("filtered", _TARGET)]
_REPAIRED = [("repaired_kept", "?"), ("repaired", _TARGET), ("repaired_filtered", _TARGET)]
ENTRY = np.dtype([*_PLACE, *_ORIGINAL, *_REPAIRED])
ENTRIES = {  # These are by the format's version.
    1: np.dtype([*_PLACE, ("kept", "?"), ("unfiltered", _TARGET_V1), ("filtered", _TARGET_V1)]),
    2: ENTRY,
}


def lengths(record: Record) -> tuple[object, ...]:
    """Returns a record's fields of `ENTRY`, from `source` on."""
    original = record.unfiltered, record.filtered
    variants = *original, *(record.repaired or original)
    sizes = [tuple(len(getattr(t, name)) if t else 0 for name, _ in _TARGET) for t in variants]
    is_kept, is_kept_if_repaired = (target is not None for target in variants[1::2])
    return len(record.source), is_kept, *sizes[:2], is_kept_if_repaired, *sizes[2:]
