"""Reads a file that `--ner` names: a list of terms, a table of them, or spaCy's patterns."""

from collections.abc import Iterator
from pathlib import Path

from factsum_jax.corpus.columns import plain
from factsum_jax.corpus.reader import is_table, read_rows, starts_as_json
from factsum_jax.corpus.row import Row, is_absent
from factsum_jax.corpus.source import Reading, Source, reading_errors
from factsum_jax.entities.finder import Finder
from factsum_jax.entities.patterns import PatternFinder
from factsum_jax.entities.terms import Term, TermFinder
from factsum_jax.errors import InputError
from factsum_jax.files import sha256

_TERM, _TYPE = ("term", "terms", "name", "entity", "text"), ("type", "label", "tag")
_UNTYPED = "TERM"


def read_rules(path: Path) -> Finder:
    # Naming the columns is what tells a header from a title above it.
    source = Source(path, Reading({"document": _TERM, "id": _TYPE}))
    with reading_errors(source):
        return _finder(source, path.name, sha256(path)[:12])


def _finder(source: Source, name: str, version: str) -> Finder:
    if not is_table(source) and not starts_as_json(source):
        if not (terms := list(_lines(source))):
            raise InputError(f"{source} is empty: it has no terms. Write one on each line.")
        return TermFinder(name, version, terms)
    rows = list(read_rows(source))
    if any("pattern" in row.fields for row in rows):
        return PatternFinder(name, version, rows)
    return TermFinder(name, version, map(_term, rows))


def _lines(source: Source) -> Iterator[Term]:
    for row, line in enumerate(source.pieces(), 1):
        text, _, label = line.strip().partition("\t")
        if text:
            yield Term(text.strip(), label.strip() or _UNTYPED, f"{source}, row {row}")


def _term(row: Row) -> Term:
    fields = {plain(key): value for key, value in row.fields.items()}
    if not (column := next((name for name in _TERM if name in fields), None)):
        raise InputError(
            f'{row.place}: there is no "term" field. Add a header with "term" and "type", or save '
            "the terms as .txt, one on each line."
        )
    cells = fields[column], next((fields[name] for name in _TYPE if name in fields), None)
    text, label = ("" if is_absent(cell) else str(cell).strip() for cell in cells)
    return Term(text, label or _UNTYPED, row.place)
