"""A record is one prepared pair, which serves every way of treating its reference."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

# A reference is stored as it is and repaired, and each of those also filtered.
Variant = Literal["unfiltered", "filtered", "repaired", "repaired_filtered"]
VARIANTS: tuple[Variant, ...] = ("unfiltered", "filtered", "repaired", "repaired_filtered")


def variant_for(filtered: bool, repaired: bool = False) -> Variant:
    return VARIANTS[2 * repaired + filtered]


class Target(NamedTuple):
    """Holds what is learned from one variant of a reference."""

    summary: Sequence[int]  # Token ids, without special tokens.
    entities: Sequence[int]  # The JAENS list, likewise.
    bio_tags: Sequence[int]  # A BIO label for each token of the source.
    marks: Sequence[int] = ()  # One for each token of the summary; see `token_weights.py`.
    entities_in_words: Sequence[int] = ()  # The JAENS list in its other form.
    reference: str = ""


class Record(NamedTuple):
    """Holds a pair's tokens and labels. Training records leave out the id and all text."""

    source: Sequence[int]  # With its special tokens and the task's prefix.
    unfiltered: Target
    filtered: Target | None  # None if the filter drops the pair.
    id: str | int | None = None
    document: str = ""
    gaps: Sequence[int] = ()  # Where in the document the source has masks.
    # These are the same two after the repair, if it changed anything.
    repaired: tuple[Target, Target | None] | None = None

    @property
    def variants(self) -> tuple[Target | None, ...]:
        """Returns a target for each of `VARIANTS`."""
        own = self.unfiltered, self.filtered
        return *own, *(self.repaired or own)

    def target(self, filtered: bool) -> Target:
        if (target := self.filtered if filtered else self.unfiltered) is None:
            raise LookupError("The filter dropped this pair.")
        return target


# A row of the index says where a record is, and has the lengths that batches are planned from.
_PLACE = [("shard", "<u4"), ("offset", "<u8"), ("size", "<u4"), ("source", "<u4")]
_FIRST = [("summary", "<u4"), ("entities", "<u4")]
_TARGET = [*_FIRST, ("entities_in_words", "<u4")]
_AS_IT_IS = [("kept", "?"), ("unfiltered", _TARGET), ("filtered", _TARGET)]
_REPAIRED = [("repaired_kept", "?"), ("repaired", _TARGET), ("repaired_filtered", _TARGET)]
ENTRY = np.dtype([*_PLACE, *_AS_IT_IS, *_REPAIRED])
ENTRIES = {  # These are by the format's version.
    1: np.dtype([*_PLACE, ("kept", "?"), ("unfiltered", _FIRST), ("filtered", _FIRST)]),
    2: ENTRY,
}


def lengths(record: Record) -> tuple[object, ...]:
    """Returns a record's fields of `ENTRY`, from `source` on."""
    variants = record.variants
    sizes = [tuple(len(getattr(t, name)) if t else 0 for name, _ in _TARGET) for t in variants]
    is_kept, is_kept_if_repaired = (target is not None for target in variants[1::2])
    return len(record.source), is_kept, *sizes[:2], is_kept_if_repaired, *sizes[2:]


def indices_with(index: np.ndarray, variant: Variant) -> np.ndarray:
    """Lists the records that have a target of this variant."""
    kept = {"filtered": "kept", "repaired_filtered": "repaired_kept"}.get(variant)
    return np.flatnonzero(index[kept]) if kept else np.arange(len(index))
