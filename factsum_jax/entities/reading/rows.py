"""Puts a tab between the cells of a table, whether pipes, commas or semicolons parted them."""

import re
from collections.abc import Iterator
from itertools import groupby

from factsum_jax.entities.reading.edits import Edit, replacing

_LINE = re.compile(r"[^\r\n]+")
_PIPE = re.compile(r" *+\| *")
_RULE = re.compile(r"[ |:+=]*+-[-| :+=]*")
# Prose has a space after a comma, or after the quotation mark that follows it.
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
    """Finds two or more lines on end that have as many fields as each other."""
    if "\n" not in text or not _MAY_HAVE_ROWS.search(text):
        return
    cut = (_delimiters(line) for line in _LINE.finditer(text))
    for count, group in groupby(cut, len):
        rows = list(group)
        if count and len(rows) > 1 and not all(_THOUSANDS.match(text, at) for at in rows[0]):
            yield from ((at, at + 1, "\t") for row in rows for at in row)


def _delimiters(line: re.Match[str]) -> list[int]:
    """Lists the offsets of a line's semicolons, or else of its commas, outside any quotes."""
    found = _DELIMITER[";" if re.search(r";\S", line[0]) else ","].finditer(line[0])
    return [line.start() + one.start() for one in found if one[1]]
