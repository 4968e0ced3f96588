"""Writes `--details`: a row for each verdict, as JSON Lines or for a spreadsheet."""

import csv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.examples import ScoringExample
from factsum_jax.entities.support import Verdict
from factsum_jax.scoring.judging import Judged
from factsum_jax.storage.files import row_writer, text_suffix, text_writer

RowWriter = Callable[[dict[str, Any]], object]

_FIELDS = """id system entity type start end found_in checked_against reference_number matcher
    supported evidence evidence_start evidence_end missing"""
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def details_writer(path: Path, fields: str = _FIELDS) -> Iterator[RowWriter]:
    """Opens a file for rows that have these fields, which are listed with spaces between."""
    if (suffix := text_suffix(path)) in (".xlsx", ".xls", ".parquet"):
        raise InputError(f"{path}: details are written as .jsonl, .csv or .tsv. Use one of those.")
    if suffix not in _SEPARATORS:
        with row_writer(path) as write:
            yield write
        return
    with text_writer(path, "utf-8-sig") as file:  # Excel takes a file without the mark for ANSI.
        writer = csv.writer(file, delimiter=_SEPARATORS[suffix])
        writer.writerow(fields.split())
        yield lambda row: writer.writerow(map(as_text, row.values()))


def details(example: ScoringExample, system: str, judged: Judged) -> Iterator[dict[str, Any]]:
    def row(
        verdict: Verdict, found_in: str, against: str, text: str, reference: int | None = None
    ) -> dict[str, Any]:
        entity, match = verdict
        span = match.spans[0] if match.spans else None
        number = None if reference is None else reference + 1
        evidence = (text[slice(*span)], *span) if span else (None, None, None)
        values = example.id, system, *entity, found_in, against, number, matcher, match.supported
        return dict(zip(_FIELDS.split(), (*values, *evidence, match.missing or None), strict=True))

    for matcher, verdicts in judged.verdicts.items():  # noqa: B007
        for verdict in verdicts.in_source:
            yield row(verdict, "hypothesis", "source", example.document)
        for verdict, at in zip(verdicts.in_reference, verdicts.supporting, strict=True):
            yield row(verdict, "hypothesis", "reference", example.references[at], at)
        for verdict in verdicts.in_hypothesis:
            yield row(verdict, "reference", "hypothesis", judged.hypothesis, verdicts.recalled)


def as_text(value: object) -> object:
    """Puts a quote before a cell that starts like a formula, which a spreadsheet would run."""
    is_formula = isinstance(value, str) and any(
        text.startswith(_FORMULA_STARTS) for text in (value, value.lstrip())
    )
    return f"'{value}" if is_formula else value
