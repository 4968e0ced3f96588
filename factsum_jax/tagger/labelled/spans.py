"""Reads rows with character offsets, as from doccano, Prodigy, Label Studio, Dataturks or spaCy."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.columns import plain
from factsum_jax.corpus.formats.printed import parsed
from factsum_jax.corpus.row import MAX_DOCUMENT, Row, check_text
from factsum_jax.corpus.source import Notes
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.tagger.labelled.text import LabelledText

_TEXT = ("text", "data", "document", "sentence", "content")
_SPANS = ("spans", "entities", "ents", "label", "labels", "annotations", "ner")
_START, _END = ("start", "start_offset", "start_char"), ("end", "end_offset", "end_char")
_LABEL = ("label", "labels", "type", "tag", "entity")
_SHAPE = 'Write each span as [start, end, "TYPE"], or as an object with start, end and label.'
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
        """Says whether the span holds its quoted text or, without one, whole words."""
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


def holds_spans(rows: Sequence[Row]) -> bool:
    return any(map(_holds_spans, chain.from_iterable(fields_of(row).values() for row in rows)))


def read(rows: Sequence[Row], counts: Counter[str]) -> Iterator[LabelledText]:
    marked = []
    for row in rows:
        text, fields = _first(row.fields, _TEXT), fields_of(row)
        text = _first(text, _TEXT) if isinstance(text, Mapping) else text
        if text is None:
            raise InputError(
                f'{row.place}: there is no "text" field. Add it, or give lists of "tokens" and '
                '"ner_tags".'
            )
        text = check_text(text, MAX_DOCUMENT, f"{row.place}: the text")
        spans = _spans(fields, row.place) if _is_accepted(fields) else None
        if spans is None:
            counts["rows_not_accepted"] += 1
            continue
        counts["rows_without_spans"] += not spans and fields.keys().isdisjoint([*_SPANS, "answer"])
        marks = [_mark(span, row.place) for span in spans if _is_accepted(span)]
        marked.append(Marked(text, marks, row.place))
    for text, marks, place in _in_characters(marked, rows[0].notes):
        yield LabelledText(text, [_entity(mark, text, place) for mark in marks], place)


def fields_of(row: Row) -> dict[str, Any]:
    """Returns a row's fields by their plain names, with any printed list as a real one."""
    return _plain(row.fields if row.is_typed else {k: parsed(v) for k, v in row.fields.items()})


def _is_accepted(item: Any) -> bool:
    """Says whether a row or a span counts, by Prodigy's answer or Label Studio's CSV."""
    if not isinstance(item, Mapping):
        return True
    return item.get("answer", "accept") == "accept" and item.get("annotation_id") != ""


def _spans(fields: Mapping[str, Any], place: str) -> list[Any] | None:
    """Returns a row's spans, or None for a Label Studio task that was skipped or never done."""
    if isinstance(fields.get("data"), Mapping):
        return _of_task(_first(fields, ("annotations", "completions")) or [], place)
    if "content" in fields and "annotation" in fields:
        return _of_dataturks(fields["annotation"], place)
    known = [key for key in _SPANS if key in fields]
    # A list of strings classifies the whole text. In Label Studio the field may have any name.
    keys = [k for k in known if isinstance(fields[k], list) and not _are(str, fields[k])]
    keys += [k for k in fields if not known and _holds_spans(fields[k])]
    if len(keys) > 1:
        raise InputError(f'{place} has spans in "{keys[0]}" and in "{keys[1]}". Keep one of them.')
    if not keys and (given := [k for k in known if fields[k]]) and [] not in map(fields.get, known):
        raise InputError(f'{place}: "{given[0]}" is not a list of spans. {_SHAPE}')
    return fields[keys[0]] if keys else []


def _of_task(annotations: Any, place: str) -> list[Any] | None:
    if not _all_have_list(annotations, "result"):
        raise InputError(f'{place}: an annotation has no list in "result". Export the task again.')
    results = [done["result"] for done in annotations if not done.get("was_cancelled")]
    if len(results) > 1:
        raise InputError(f"{place} has {len(results)} annotations. Export one for each text.")
    if not results:
        return None
    return [item.get("value") for item in results[0] if item.get("type", "labels") == "labels"]


def _of_dataturks(annotations: Any, place: str) -> list[Any] | None:
    """Lists the spans of a Dataturks row, whose `end` is a span's last character."""
    if annotations is None:
        return None
    if not _all_have_list(annotations, "points"):
        raise InputError(f'{place}: an annotation has no list in "points". {_SHAPE}')
    return [
        {**point, "label": each.get("label"), "end": (_offset(point.get("end")) or 0) + 1}
        for each in annotations
        for point in each["points"]
    ]


def _all_have_list(annotations: Any, key: str) -> bool:
    return _are(Mapping, annotations) and all(_are(Mapping, a.get(key)) for a in annotations)


def _are(kind: type, items: Any) -> bool:
    return isinstance(items, list) and all(isinstance(item, kind) for item in items)


def _holds_spans(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    if isinstance(first, Mapping):
        return _first(first, _START) is not None and _first(first, _LABEL) is not None
    return isinstance(first, list) and list(map(type, first[:3])) == [int, int, str]


def _mark(span: Any, place: str) -> Mark:
    quoted = None
    if isinstance(span, Mapping):
        quoted, span = span.get("text"), [_first(span, names) for names in (_START, _END, _LABEL)]
    start, end, label = span[:3] if isinstance(span, list) and len(span) >= 3 else [None] * 3
    label = label[0] if isinstance(label, list) and len(label) == 1 else label
    start, end = _offset(start), _offset(end)
    if start is None or end is None or not isinstance(label, str) or not label.strip():
        raise InputError(f"{place}: a span lacks a start, an end or its one type. {_SHAPE}")
    label = check_text(label.strip(), 200, f"{place}: a type")
    return Mark(start, end, label, quoted if isinstance(quoted, str) else None)


def _entity(mark: Mark, text: str, place: str) -> Entity:
    start, end, label, quoted = mark
    if not 0 <= start < end <= len(text):
        raise InputError(
            f"{place}: the span from {start} to {end} is empty or falls outside the text, which "
            f"has {len(text)} characters. Correct its offsets."
        )
    if quoted is not None and not mark.quotes(text):
        raise InputError(
            f"{place}: the span from {start} to {end} is {text[start:end][:40]!r}, and not "
            f"{quoted[:40]!r}. Count offsets in characters, with the end after the last."
        )
    return Entity(text[start:end], label, start, end)


def _offset(value: Any) -> int | None:
    is_whole = type(value) is int or (isinstance(value, float) and value.is_integer())
    is_digits = isinstance(value, str) and value.strip().isdecimal() and len(value) < 12
    return int(value) if is_whole or is_digits else None


def _plain(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {plain(key): value for key, value in fields.items()}


def _first(fields: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    known = _plain(fields)
    return next((known[name] for name in names if known.get(name) is not None), None)


def _in_characters(rows: Sequence[Marked], notes: Notes) -> Sequence[Marked]:
    """Converts offsets from UTF-16 units, as browsers count, if more spans then fit the text.

    The two counts differ only after an emoji or a rare script, which takes two units.
    """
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
