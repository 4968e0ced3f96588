"""Converts a table's cell separators (pipes, commas, semicolons or spaces) to tabs."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.reading.edits import Edit, replacing

_LINE = re.compile(r"[^\r\n]+")
_PIPE = re.compile(r"(?:(?<! ) ++)?\| *")
_SPACES = re.compile(r"(?<=[\w)%])  ++(?=[\w$£€(-])")
_RULE = re.compile(r"[ |:+=]*+-[-| :+=]*")
# A comma or semicolon is not a delimiter if it is inside a quoted field, or if a space or the end
# of the line follows it, as in prose. A closing quotation mark may come before that space or end.
_DELIMITER = {
    mark: re.compile(rf""""(?:[^"]|"")*+"|({mark})(?!["'”’]? |["'”’]?$)""") for mark in ",;"
}
_MAY_HAVE_ROWS = re.compile(r"""[,;][^\s\d"'”’]|[,;]"\S|[,;]\d(?<!\d,\d)|,\d{4}""")
_THOUSANDS = re.compile(r"(?<=\d),\d{3}(?!\d)")


def pipe_rows(text: str) -> Iterator[Edit]:
    for line in _LINE.finditer(text) if "|" in text else ():
        if "|" not in line[0]:
            continue
        if _RULE.fullmatch(line[0]):
            yield line.start(), line.end() + 1 + text.startswith("\r\n", line.end()), ""
            continue
        for start, end, tab in replacing(_PIPE, "\t", text, *line.span()):
            yield start, end, "" if start == line.start() or end == line.end() else tab


def delimited_rows(text: str) -> Iterator[Edit]:
    """Finds consecutive lines with equally many comma- or semicolon-separated fields."""
    if "\n" in text and _MAY_HAVE_ROWS.search(text):
        for rows in _alike(map(_delimiters, _LINE.finditer(text))):
            if not all(_THOUSANDS.match(text, at) for at, _ in rows[0]):
                yield from ((*span, "\t") for row in rows for span in row)


def aligned_rows(text: str) -> Iterator[Edit]:
    """Finds consecutive lines with equally many space-aligned columns."""
    lines = _LINE.finditer(text) if "  " in text and "\n" in text else ()
    gaps = ([gap.span() for gap in _SPACES.finditer(text, *line.span())] for line in lines)
    return ((*span, "\t") for rows in _alike(gaps) for row in rows for span in row)


def _alike(lines: Iterable[list[Span]]) -> Iterator[list[list[Span]]]:
    groups = (list(group) for count, group in groupby(lines, len) if count)
    return (rows for rows in groups if len(rows) > 1)


def _delimiters(line: re.Match[str]) -> list[Span]:
    found = _DELIMITER[";" if re.search(r";\S", line[0]) else ","].finditer(line[0])
    return [(line.start() + one.start(), line.start() + one.end()) for one in found if one[1]]
