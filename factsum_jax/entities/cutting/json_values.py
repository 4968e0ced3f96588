"""Removes sentences and members from JSON or a printed dictionary, keeping its layout."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence, Set
from typing import NamedTuple

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.cutting.prose import prose_edits
from factsum_jax.entities.reading.edits import Edit, PlainText
from factsum_jax.entities.reading.json_strings import OPENING, escapes

_TOKEN = re.compile(r"""[\s,]*+((["'])(?:(?!\2)[^\\]|\\.)*+\2|[][{}]|[-+.\w]+)(\s*:)?""", re.S)
_WORD = re.compile(r"[^\W_]")
_LEADING = re.compile(r"\s*\n|[ \t]*")


class Value(NamedTuple):
    start: int
    end: int
    key: Span | None = None  # Set for an object's member.
    members: list["Value"] | None = None  # A string or a number has None.

    @property
    def opening(self) -> int:
        return self.key[0] if self.key else self.start


def values_in(text: str, start: int = 0) -> Iterator[Value]:
    """Yields each object or array in a text. A malformed one runs to the end of the text."""
    while opening := OPENING.search(text, start):
        yield (value := _parsed(text, opening.start()) or Value(opening.start(), len(text)))
        start = value.end


def _parsed(text: str, at: int) -> Value | None:
    opened, key = list[tuple[int, Span | None, list[Value]]](), None
    while (token := _TOKEN.match(text, at)) and len(opened) < 50:
        at = token.end()
        if token[3]:
            key = token.span(1)
            continue
        if token[1] in "[{":
            opened.append((token.start(1), key, []))
        elif token[1] in "]}":
            start, key, members = opened.pop()
            if not opened:
                return Value(start, at, key, members)
            opened[-1][2].append(Value(start, at, key, members))
        else:
            opened[-1][2].append(Value(*token.span(1), key))
        key = None
    return None


def string_of(text: str, value: Value) -> PlainText | None:
    """Unescapes a string. Offsets map back to the text after its opening quote."""
    is_a_string = text[value.start] in "\"'"
    return PlainText(text[value.start + 1 : value.end - 1]).edited(escapes) if is_a_string else None


def without_members(members: Sequence[Value], goes: Callable[[Value], bool]) -> list[Edit]:
    """Returns the edits that remove some members and their commas. At least one must remain."""
    last = max(at for at, member in enumerate(members) if not goes(member))
    before = [at for at in range(last) if goes(members[at])]
    edits = [(members[at].opening, members[at + 1].opening, "") for at in before]
    return [*edits, (members[last].end, members[-1].end, "")]


class JsonCutter:
    """Drops sentences from JSON. `gone` collects the indices of all that are removed."""

    def __init__(self, text: str, sentences: Sequence[Span], dropped: Set[int]) -> None:
        self._text, self._sentences, self._dropped = text, sentences, dropped
        self._starts, self._ends = ([span[side] for span in sentences] for side in (0, 1))
        self.gone = set(dropped)

    def within(self, start: int, end: int) -> range:
        return range(bisect_left(self._ends, start + 1), bisect_left(self._starts, end))

    def edits(self, value: Value, is_an_item: bool = False) -> list[Edit] | None:
        """Returns the edits inside a value, or None if the whole value is removed."""
        edits = self._of_members(value, is_an_item) if value.members else self._of_a_scalar(value)
        if edits is None:
            self.gone.update(self.within(value.opening, value.end))
        return edits

    def _of_members(self, value: Value, is_an_item: bool) -> list[Edit] | None:
        if value.key and not self._dropped.isdisjoint(self.within(*value.key)):
            return None
        members = value.members or []
        by_start = {member.start: self.edits(member, member.key is None) for member in members}
        lost = sum(edits is None for edits in by_start.values())
        # Remove an array's object whole if it loses any field: without its "name", it would
        # mislead.
        if lost == len(members) or (lost and is_an_item and members[0].key):
            return None
        inner = [edit for edits in by_start.values() for edit in edits or ()]
        return inner + without_members(members, lambda member: by_start[member.start] is None)

    def _of_a_scalar(self, value: Value) -> list[Edit] | None:
        if self._dropped.isdisjoint(self.within(value.opening, value.end)):
            return []
        if (string := string_of(self._text, value)) is None:
            return None
        spans = {
            at: span
            for at in self.within(value.start, value.end)
            if (span := _inside(string, self._sentences[at], value.start + 1))
        }
        places = list(spans)
        dropped = {place for place, at in enumerate(places) if at in self._dropped}
        edits, gone = prose_edits(string.text, list(spans.values()), dropped)
        if len(gone) in (0, len(spans)):
            return None
        self.gone.update(places[place] for place in gone)
        offset, raw = value.start + 1, ((*string.span(a, b), new) for a, b, new in edits)
        return [(offset + start, offset + end, json.dumps(new)[1:-1]) for start, end, new in raw]


def _inside(string: PlainText, sentence: Span, offset: int) -> Span | None:
    """Returns the part of a sentence that lies in a string, as offsets in its characters."""
    characters = range(len(string.text))
    start, end = (
        bisect_left(characters, at - offset, key=lambda each: string.span(each, each + 1)[0])
        for at in sentence
    )
    if not _WORD.search(string.text, start, end):
        return None
    leading = _LEADING.match(string.text, start)
    return leading.end() if leading else start, start + len(string.text[start:end].rstrip())
