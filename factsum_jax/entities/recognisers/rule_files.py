"""Reads a file that `--ner` names: a list of terms, a table of them, or spaCy's patterns."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.corpus.columns import plain
from factsum_jax.corpus.reader import is_table, read_rows, starts_as_json
from factsum_jax.corpus.row import Row
from factsum_jax.corpus.source import Reading, Source, reading_errors, utf8_only
from factsum_jax.corpus.texts import is_absent
from factsum_jax.entities.recognisers.finder import Finder
from factsum_jax.entities.recognisers.patterns import PatternFinder
from factsum_jax.entities.recognisers.terms import Term, TermFinder
from factsum_jax.storage.files import sha256

_TERM = ("term", "terms", "name", "text", "entity")
_TYPE = ("type", "label", "tag", "category", "entity_type", "class", "entity")
_BULLET = re.compile(r"^\s*[-*•]\s+")
_TWO_COLUMNS = re.compile(r"\S(?:[,;] ?|  +)[^\s,;.]+$")
_UNTYPED = "TERM"


class RuleFinder(Finder):
    """Loads a file as a `TermFinder` or a `PatternFinder`, depending on its content."""

    @classmethod
    def accepts(cls, name: str) -> bool:
        return Path(name).is_file()

    @classmethod
    def load(cls, name: str) -> Finder:
        # The reader needs the columns' names to tell a header from a title above it.
        source = Source(path := Path(name), Reading({"document": _TERM, "id": _TYPE[:-1]}))
        with utf8_only(source), reading_errors(source):
            finder = _finder(source, path.name, sha256(path)[:12])
        log.info(f"{source} has the types {', '.join(finder.labels or ())}.")
        return finder


def _finder(source: Source, name: str, version: str) -> Finder:
    if not is_table(source) and not starts_as_json(source):
        if not (terms := list(_lines(source))):
            raise InputError(f"{source} is empty: it has no terms. Write one on each line.")
        if len(terms) > 1 and all(
            t.label == _UNTYPED and _TWO_COLUMNS.search(t.text) for t in terms
        ):
            raise InputError(
                f"{source} seems to have two columns. Put a tab between each term and its type."
            )
        return TermFinder(name, version, terms)
    rows = list(read_rows(source))
    if any("pattern" in row.fields for row in rows):
        return PatternFinder(name, version, rows)
    return TermFinder(name, version, map(_term, rows))


def _lines(source: Source) -> Iterator[Term]:
    for row, line in enumerate(source.pieces(), 1):
        line = _BULLET.sub("", line)
        cells = next(csv.reader([line[:10_000]], "excel-tab")) if "\t" in line else [line]
        text, label, *_ = (cell.strip() for cell in (*cells, ""))
        if (text or label) and not (plain(text) in _TERM and plain(label) in _TYPE):
            yield Term(text, label or _UNTYPED, f"{source}, row {row}")


def _term(row: Row) -> Term:
    fields = {plain(key): value for key, value in row.fields.items()}
    if not (column := next((name for name in _TERM if name in fields), None)):
        raise InputError(
            f'{row.place}: there is no "term" field. Add a header with "term" and "type", or save '
            "the terms as .txt, one on each line."
        )
    cells = fields.pop(column), next((fields[name] for name in _TYPE if name in fields), None)
    text, label = ("" if is_absent(cell) else str(cell).strip() for cell in cells)
    return Term(text, label or _UNTYPED, row.place)
