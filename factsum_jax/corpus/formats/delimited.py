"""Reads CSV and TSV. The separator is the one that makes the best header."""

import csv
from collections.abc import Iterator
from itertools import dropwhile

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.columns import Columns
from factsum_jax.corpus.formats.grid import Cells, HeaderScore, header_score, records
from factsum_jax.corpus.source import MAX_LINE, Records, Source

_SEPARATORS = ",;\t|"


def best_header(source: Source, columns: Columns) -> tuple[HeaderScore, str]:
    """Finds the separator that gives the most header-like row, and returns that score with it."""
    tries = [(header_score(_grid(source, s, strict=False), columns), s) for s in _SEPARATORS]
    return max(tries, key=lambda found: found[0])


def read(source: Source, columns: Columns) -> Records:
    _, separator = best_header(source, columns)
    raw = separator == "\t" and _has_no_quoting(source)
    return records(_raw_grid(source) if raw else _grid(source, separator), columns, source.name)


def _grid(source: Source, separator: str, strict: bool = True) -> Iterator[Cells]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    rows = csv.reader(source.pieces(""), delimiter=separator, skipinitialspace=True, strict=strict)
    number = 1
    try:
        for cells in rows:
            yield [cell.replace("\r\n", "\n") for cell in cells]
            number += 1
    except csv.Error as error:
        raise InputError(
            f"{source}, row {number}: a quoted cell does not end properly ({error}). Close its "
            'quotes, and write a quote inside it as "".'
        ) from error


def _raw_grid(source: Source) -> Iterator[Cells]:
    return (line.rstrip("\n").split("\t") if line != "\n" else [] for line in source.pieces())


def _has_no_quoting(source: Source) -> bool:
    """Says whether a TSV file's quotation marks are ordinary characters.

    Spreadsheets quote TSV cells. Scripts do not, and then a quote is a part of the text.
    """
    try:
        rows = sum(len(cells) > 1 for cells in _grid(source, "\t"))
    except InputError:
        return True
    below_title = dropwhile(lambda cells: len(cells) < 2, _raw_grid(source))
    widths = [len(cells) for cells in below_title if cells]
    return len(set(widths)) == 1 and rows < len(widths)
