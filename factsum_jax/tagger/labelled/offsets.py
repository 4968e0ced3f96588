"""Finds out whether a file counts offsets in characters, or in UTF-16 as a browser does.

The two differ only after an emoji or a rare script, for which UTF-16 counts two.
"""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from factsum_jax.corpus.source import Notes

_WIDE = re.compile("[\U00010000-\U0010ffff]")


class Mark(NamedTuple):
    """Holds a span as a file gives it."""

    start: int
    end: int
    label: str
    quoted: str | None  # The span's text, if the file repeats it.

    def quotes(self, text: str) -> bool:
        found = text[self.start : self.end]
        # Label Studio quotes a line end as a backslash and an n.
        return (self.quoted or "").strip() in (found.strip(), found.replace("\n", "\\n").strip())

    def fits(self, text: str) -> bool:
        """Says whether it holds the text that it quotes or, failing that, whole words."""
        if self.quoted is not None:
            return self.quotes(text)
        if not 0 <= self.start < self.end <= len(text):
            return False
        cuts_a_word = any(0 < at < len(text) and text[at - 1 : at + 1].isalnum() for at in self[:2])
        return not (cuts_a_word or text[self.start].isspace() or text[self.end - 1].isspace())


class Marked(NamedTuple):
    text: str
    marks: list[Mark]
    place: str


def in_characters(rows: Sequence[Marked], notes: Notes) -> Sequence[Marked]:
    """Returns the rows with their offsets in characters, by the reading that more spans fit."""
    converted = list(map(_from_utf16, rows))
    gains = [
        new.fits(row.text) - old.fits(row.text)
        for row, other in zip(rows, converted, strict=True)
        for old, new in zip(row.marks, other.marks, strict=True)
        if old != new
    ]
    if sum(gains) > 0:
        notes.say(f"its offsets count UTF-16 units, so {len(gains):,} span(s) were moved to match.")
        return converted
    if gains and not sum(gains):
        notes.say(
            f"{len(gains):,} span(s) follow an emoji or a rare script, and are read as counting "
            'characters. If they count UTF-16 units, give each span its "text".'
        )
    return rows


def _from_utf16(row: Marked) -> Marked:
    wide = [found.start() + before for before, found in enumerate(_WIDE.finditer(row.text))]
    marks = [
        mark._replace(
            start=mark.start - bisect_left(wide, mark.start),
            end=mark.end - bisect_left(wide, mark.end),
        )
        for mark in row.marks
    ]
    return row._replace(marks=marks)
