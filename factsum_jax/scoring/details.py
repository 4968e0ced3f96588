"""Writes `--details` and `--verdicts`, as JSON Lines or for a spreadsheet."""

import csv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.examples import Entry
from factsum_jax.entities.reading.edits import PlainText
from factsum_jax.entities.support import Verdict
from factsum_jax.entities.types import FIGURES
from factsum_jax.scoring.row_scorer import ScoredSummary
from factsum_jax.storage.files import row_writer, text_suffix, text_writer

RowWriter = Callable[[dict[str, Any]], object]

DETAILS = """id system entity type start end found_in checked_against reference_number matcher
    supported evidence evidence_start evidence_end missing answer"""
VERDICTS = "id system answer group passed stopped_by reason names figures unsupported"
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def details_writer(path: Path, fields: str) -> Iterator[RowWriter]:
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


def details(
    entry: Entry, system: str, judged: ScoredSummary, given: str, origin: PlainText
) -> Iterator[dict[str, Any]]:
    """Yields a row for each verdict. `origin` maps offsets to the hypothesis as it was `given`."""
    example = entry.example

    def row(
        verdict: Verdict, matcher: str, found_in: str, against: str, reference: int | None = None
    ) -> dict[str, Any]:
        entity, match = verdict
        span = match.spans[0] if match.spans else None
        if found_in == "hypothesis":
            start, end = origin.span(entity.start, entity.end)
            entity = entity._replace(text=given[start:end], start=start, end=end)
            text = example.document if reference is None else example.references[reference]
        else:
            text, span = given, span and origin.span(*span)
        number = None if reference is None else reference + 1
        shift = entry.document_start * (against == "source")
        evidence = (text[slice(*span)], *(at + shift for at in span)) if span else (None,) * 3
        values = example.id, system, *entity, found_in, against, number, matcher, match.supported
        rest = *evidence, match.missing or None, entry.answer
        return dict(zip(DETAILS.split(), (*values, *rest), strict=True))

    for matcher, verdicts in judged.verdicts.items():
        for verdict in verdicts.in_source:
            yield row(verdict, matcher, "hypothesis", "source")
        for verdict, at in zip(verdicts.in_reference, verdicts.supporting, strict=True):
            yield row(verdict, matcher, "hypothesis", "reference", at)
        for verdict in verdicts.in_hypothesis:
            yield row(verdict, matcher, "reference", "hypothesis", verdicts.recalled)
    listed = set(judged.outcome.chosen)
    for verdict in judged.outcome.entities:
        if verdict not in listed:
            yield row(verdict, "figures", "hypothesis", "source")


def verdict_row(
    entry: Entry, system: str, judged: ScoredSummary, given: str, origin: PlainText
) -> dict[str, Any]:
    """Returns one summary's line of `--verdicts`."""
    outcome, verdicts = judged.outcome, judged.outcome.entities
    figures = sum(entity.label in FIGURES for entity, _ in verdicts)
    spans = (origin.span(e.start, e.end) for e, match in verdicts if not match.supported)
    values = (
        *(entry.example.id, system, entry.answer, entry.group, not outcome.stops, outcome.stops),
        *(outcome.doubt and outcome.doubt.cause, len(verdicts) - figures, figures),
        [given[start:end] for start, end in spans],
    )
    return dict(zip(VERDICTS.split(), values, strict=True))


def as_text(value: object) -> object:
    """Puts a quote before a cell that starts like a formula, which a spreadsheet would run."""
    value = "; ".join(value) if isinstance(value, list) else value
    is_formula = isinstance(value, str) and any(
        text.startswith(_FORMULA_STARTS) for text in (value, value.lstrip())
    )
    return f"'{value}" if is_formula else value
