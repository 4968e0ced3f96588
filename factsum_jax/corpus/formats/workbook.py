"""Reads an xlsx workbook. Every cell is read as text, and a formula as the value that was saved."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from threading import Lock
from typing import IO, Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import openpyxl
from openpyxl.utils.escape import unescape

from factsum_jax.console.errors import InputError, first_line
from factsum_jax.corpus.columns import Columns
from factsum_jax.corpus.formats.grid import Cells, header_score, records
from factsum_jax.corpus.source import MAX_LINE, Records, Source

_UNREAD_PARTS = re.compile(r"xl/(?:media|embeddings|model|pivotCache|calcChain|drawings|comments)")
_ROW_END = re.compile(rb"</(?:\w+:)?(?:row|si)>")  # `si` is a shared string.
_quiet = Lock()  # `catch_warnings` is not thread-safe.


def read(source: Source, columns: Columns) -> Records:
    try:
        with source.open() as file, closing(_load(file, source)) as book:
            sheet = _sheet(book.worksheets, source, columns)
            yield from records(_grid(sheet), columns, source.name, ragged=True)
    except (BadZipFile, KeyError, ParseError) as error:
        raise InputError(
            f"Cannot read {source} as a workbook: {first_line(error)}. Save it again as .xlsx, "
            "with no password."
        ) from error


def _load(file: Any, source: Source) -> Any:
    with ZipFile(file) as archive:
        for part in archive.infolist():
            if part.file_size > MAX_LINE and not _UNREAD_PARTS.match(part.filename):
                _check_rows(archive.open(part), source)
    with _quiet, warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
        return openpyxl.load_workbook(file, read_only=True, data_only=True)


def _check_rows(part: IO[bytes], source: Source) -> None:
    """Refuses an XML part with an overlong row, which the parser would hold in memory."""
    unended = 0
    for block in iter(partial(part.read, 1 << 20), b""):
        unended = 0 if _ROW_END.search(block) else unended + len(block)
        if unended > MAX_LINE:
            raise InputError(
                f"{source} has a row, or a part such as its styles, of over {MAX_LINE:,} bytes. "
                "Split the row, or save the sheet as CSV."
            )


def _sheet(sheets: list[Any], source: Source, columns: Columns) -> Any:
    if (wanted := source.reading.sheet) is not None:
        found = [sheet for sheet in sheets if sheet.title.casefold() == wanted.casefold()]
        problem = f"has no sheet {wanted!r}"
    else:
        known = [header_score(_grid(sheet), columns).known_names for sheet in sheets]
        least = min(max(known), 2)  # One known name may be only the title of a sheet of notes.
        found = [sheet for sheet, names in zip(sheets, known, strict=True) if names >= least]
        problem = "has several sheets that could hold the rows"
    if len(found) != 1:
        titles = ", ".join(sheet.title for sheet in found or sheets)
        raise InputError(f"{source} {problem}. Pass --sheet one of: {titles}.")
    return found[0]


def _grid(sheet: Any) -> Iterator[Cells]:
    sheet.reset_dimensions()  # Some writers state a wrong size, which would cut rows off.
    for values in sheet.iter_rows(values_only=True):
        yield ["" if v is None else unescape(str(v)).replace("\r\n", "\n") for v in values]
