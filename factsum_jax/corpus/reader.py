"""Reads a file in any of the formats as rows. Every command reads through here."""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile, islice
from pathlib import Path
from typing import NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.columns import USUAL, Columns, Role, plain
from factsum_jax.corpus.formats import delimited, evaluations, folders, json_rows, lines
from factsum_jax.corpus.row import Row
from factsum_jax.corpus.source import FOLDER, TFDS, Records, Source, reading_errors
from factsum_jax.storage.paths import AnyPath

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_JSON_START = re.compile(r'(?:\[\s*)?\{\s*["}]|\[\s*\]')
_ARRAY_OF_ROWS = re.compile(r'\[(?!".*\{)')  # In JSON Lines, a row may be a pair: ["text", {...}].
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".arrow", ".xlsx", TFDS, FOLDER)
_UNREAD_SUFFIXES = (".xls", ".ods", ".pkl", ".pickle", ".zip", ".bz2", ".xz", ".zst")


class _OpenFile(NamedTuple):
    records: Records
    columns: Columns
    is_typed: bool = True  # Whether the format can hold lists and objects, as JSON can.


def read_rows(
    *files: Source | AnyPath,
    roles: Sequence[Role] = ("document", "reference"),
    plain_text: Role | None = None,
    whole: bool = False,
) -> Iterator[Row]:
    """Yields the rows of the files, numbered as if they were one.

    `roles` are those to look for in parallel files. `plain_text` is the role of a plain text
    file, which has a row on each line, or with `whole` is one row.
    """
    number = 0
    for file in files:
        source, before = file if isinstance(file, Source) else Source(file), number
        with reading_errors(source):
            records, columns, is_typed = _open(source, roles, plain_text, whole)
            for place, fields in evaluations.as_plain_rows(iter(records), source, columns):
                number += 1
                yield Row(fields, number, f"{source}, row {place}", columns, source, is_typed)
        if number == before:
            raise InputError(f"{source} is empty: it has no rows. Check that it is the right file.")


def files_of(source: Source) -> list[Path]:
    """Lists the files that reading `source` may take rows from."""
    if source.suffix == FOLDER:
        return folders.files(source)
    is_parallel = source.suffix in lines.SUFFIXES
    sources = lines.with_siblings(source, USUAL).values() if is_parallel else [source]
    return [each.origin for each in sources]


def is_table(source: Source) -> bool:
    """Says whether a file's name shows that it is not plain text, whatever it starts with."""
    return source.suffix in (*_TABLE_SUFFIXES, *_UNREAD_SUFFIXES)


def starts_as_json(source: Source) -> bool:
    return source.suffix in _JSON_SUFFIXES or _JSON_START.match(_start(source)) is not None


def _start(source: Source) -> str:
    return "".join(islice(filter(None, map(str.strip, source.pieces(size=256))), 3))


def _open(source: Source, roles: Sequence[Role], plain_text: Role | None, whole: bool) -> _OpenFile:
    """Opens a file with the reader for its format.

    The suffix decides the format. Without a known one, as in a pipe, the first bytes do.
    """
    columns, suffix = Columns(source.reading.columns), source.suffix
    if suffix == TFDS:
        from factsum_jax.corpus.formats import tfds

        return _OpenFile(tfds.read(source), columns)
    if suffix == FOLDER and not folders.is_saved_dataset(source.path):
        return _OpenFile(folders.read_texts(source, plain_text or "document"), Columns({}))
    if suffix in lines.SUFFIXES:
        return _OpenFile(lines.read(lines.with_siblings(source, roles)), Columns({}), False)
    if suffix in _UNREAD_SUFFIXES:
        raise InputError(
            f"{source}: {suffix} files are not read. Save it as JSON Lines, CSV, Parquet or xlsx."
        )
    if is_columnar(source):
        from factsum_jax.corpus.formats import columnar  # These two are slow to import.

        return _OpenFile(columnar.read(source), columns)
    if suffix == ".xlsx" or _magic(source) == b"PK\x03\x04":
        from factsum_jax.corpus.formats import workbook

        return _OpenFile(workbook.read(source, columns), columns, False)

    if starts_as_json(source):
        if _ARRAY_OF_ROWS.match(_start(source)):
            return _OpenFile(json_rows.read_array(source), columns)
        return _OpenFile(json_rows.read_objects(source, columns), columns)
    if not plain_text or suffix in (".csv", ".tsv") or _has_header(source, columns, roles, whole):
        return _OpenFile(delimited.read(source, columns), columns, False)
    if whole:
        return _OpenFile(lines.read_whole(source, plain_text), Columns({}))
    return _OpenFile(lines.read({plain_text: source}), Columns({}), False)


def is_columnar(source: Source) -> bool:
    """Says whether rows are stored as Parquet or Arrow, as a saved dataset's are."""
    if source.suffix in (FOLDER, TFDS):
        return source.suffix == FOLDER and folders.is_saved_dataset(source.path)
    return source.suffix in (".parquet", ".arrow") or _magic(source) == b"PAR1"


def _magic(source: Source) -> bytes:
    with source.open() as file:
        return file.read(4)


def _has_header(source: Source, columns: Columns, roles: Sequence[Role], whole: bool) -> bool:
    header, separator = delimited.best_header(source, columns)
    # Prose has commas but no tabs, so with tabs one known name is enough for a header.
    if header.known_names >= (1 if [*roles] == ["document"] and separator == "\t" else 2):
        return True
    # Tells a one-column header from a title, which has more words or a blank line after it.
    first, second = [*islice(dropwhile(str.isspace, source.pieces(size=1000)), 2), "", ""][:2]
    names = [plain(cell.strip('"\n')) for cell in first.split(separator)]
    is_named = any(map(columns.is_taken, names)) or not USUAL["document"].isdisjoint(names)
    if not (whole and is_named and second.strip() and all(n.count("_") < 2 for n in names)):
        return False
    source.notes.say(
        "its first line names a column, so it is read as a table, and not as one text."
    )
    return True
