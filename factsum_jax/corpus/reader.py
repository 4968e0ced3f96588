"""Reads a file in any of the formats as rows. Every command reads through here."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.columns import USUAL, Columns, Role
from factsum_jax.corpus.formats import delimited, json_rows, lines
from factsum_jax.corpus.row import Row
from factsum_jax.corpus.source import TFDS, Records, Source, reading_errors
from factsum_jax.storage.paths import AnyPath

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_JSON_START = re.compile(r'\{\s*["}]|\[\s*[{\]]')
_UNREAD_SUFFIXES = (".xls", ".ods", ".pkl", ".pickle", ".zip", ".bz2", ".xz", ".zst", ".arrow")


def read_rows(
    *files: Source | AnyPath,
    roles: Sequence[Role] = ("document", "reference"),
    plain_text: Role | None = None,
) -> Iterator[Row]:
    """Yields the rows of the files, numbered as if they were one.

    `roles` are those to look for in parallel files. With `plain_text`, a file that is in no other
    format holds that role, a row on each line.
    """
    number = 0
    for file in files:
        source, before = file if isinstance(file, Source) else Source(file), number
        with reading_errors(source):
            records, columns = _records(source, roles, plain_text)
            for place, fields in records:
                number += 1
                yield Row(fields, number, f"{source}, row {place}", columns)
        if number == before:
            raise InputError(f"{source} is empty: it has no rows. Check that it is the right file.")


def files_of(source: Source) -> list[Path]:
    """Lists the files that reading `source` may take rows from."""
    is_parallel = source.suffix in lines.SUFFIXES
    sources = lines.with_siblings(source, USUAL).values() if is_parallel else [source]
    return [each.origin for each in sources]


def is_table(source: Source) -> bool:
    """Says whether a file's name shows that it is not plain text, whatever it starts with."""
    return source.suffix in (".csv", ".tsv", ".parquet", ".xlsx", TFDS, *_UNREAD_SUFFIXES)


def starts_as_json(source: Source) -> bool:
    return source.suffix in _JSON_SUFFIXES or _JSON_START.match(_start(source)) is not None


def _start(source: Source) -> str:
    return "".join(islice(filter(None, map(str.strip, source.pieces(size=256))), 2))


def _records(
    source: Source, roles: Sequence[Role], plain_text: Role | None
) -> tuple[Records, Columns]:
    """Opens a file with the reader for its format.

    The name's ending decides the format. Without a known one, as in a pipe, the start does.
    """
    columns, suffix = Columns(source.reading.columns), source.suffix
    if suffix == TFDS:
        from factsum_jax.corpus.formats import tfds

        return tfds.read(source), columns
    if suffix in lines.SUFFIXES:
        return lines.read(lines.with_siblings(source, roles)), Columns({})
    if suffix in _UNREAD_SUFFIXES:
        raise InputError(
            f"{source}: {suffix} files are not read. Save it as JSON Lines, CSV, Parquet or xlsx."
        )
    with source.open() as file:
        magic = file.read(4)
    if suffix == ".parquet" or magic == b"PAR1":
        from factsum_jax.corpus.formats import parquet  # These two are slow to import.

        return parquet.read(source), columns
    if suffix == ".xlsx" or magic == b"PK\x03\x04":
        from factsum_jax.corpus.formats import workbook

        return workbook.read(source, columns), columns

    if starts_as_json(source):
        read = json_rows.read_array if _start(source).startswith("[") else json_rows.read_lines
        return read(source), columns
    if plain_text and suffix not in (".csv", ".tsv"):
        header, separator = delimited.best_header(source, columns)
        # Prose has commas, but no tabs, so between those the one name that is needed will do.
        if header.known_names < (1 if [*roles] == ["document"] and separator == "\t" else 2):
            return lines.read({plain_text: source}), Columns({})
    return delimited.read(source, columns), columns
