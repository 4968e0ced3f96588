"""Writes `--details` and `--verdicts`, as JSON Lines or for a spreadsheet."""

import csv
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.examples import Entry
from factsum_jax.entities.reading.edits import PlainText
from factsum_jax.entities.reading.forms import SummaryForms
from factsum_jax.entities.support import Verdict
from factsum_jax.entities.types import FIGURES
from factsum_jax.scoring.row_scorer import BySystem, ScoredSummary
from factsum_jax.storage.files import row_writer, text_suffix, text_writer
from factsum_jax.storage.paths import AnyPath, as_path

RowWriter = Callable[[dict[str, Any]], object]

_DETAILS = """id system entity type start end found_in checked_against reference_number matcher
    supported evidence evidence_start evidence_end missing answer"""
_VERDICTS = "id system answer group passed stopped_by reason names figures unsupported"
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def summary_writer(
    details: AnyPath | None, verdicts: AnyPath | None, clean: bool
) -> Iterator[Callable[[Entry, BySystem], None]]:
    """Opens whichever file has a path, and yields a function that writes one entry's lines."""
    kinds = (details, _DETAILS, _detail_rows), (verdicts, _VERDICTS, _verdict_rows)
    with ExitStack() as files:
        outputs = [
            (files.enter_context(details_writer(as_path(path), fields)), fields.split(), rows_of)
            for path, fields, rows_of in kinds
            if path
        ]

        def write(entry: Entry, summaries: BySystem) -> None:
            for (system, scored), given in zip(summaries, entry.example.hypotheses, strict=True):
                was_cleaned = clean and scored.looks_like_chat
                origin = SummaryForms.of(given).origin if was_cleaned else PlainText(given)
                for write_row, keys, rows_of in outputs:
                    for values in rows_of(entry, system, scored, given, origin):
                        write_row(dict(zip(keys, values, strict=True)))

        yield write if outputs else lambda *_: None


@contextmanager
def details_writer(path: Path, fields: str) -> Iterator[RowWriter]:
    """Opens a JSON Lines, CSV or TSV file for rows with these space-separated fields."""
    if (suffix := text_suffix(path)) in (".xlsx", ".xls", ".parquet"):
        raise InputError(f"{path}: details are written as .jsonl, .csv or .tsv. Use one of those.")
    if suffix not in _SEPARATORS:
        with row_writer(path) as write:
            yield write
        return
    with text_writer(path, "utf-8-sig") as file:  # Without a BOM, Excel reads the file as ANSI.
        writer = csv.writer(file, delimiter=_SEPARATORS[suffix])
        writer.writerow(fields.split())
        yield lambda row: writer.writerow(map(_as_cell, row.values()))


def _detail_rows(
    entry: Entry, system: str, scored: ScoredSummary, given: str, origin: PlainText
) -> Iterator[Iterable[Any]]:
    """Yields a row for each entity's verdict. `origin` maps offsets back to the `given` text."""
    example = entry.example

    def row(
        verdict: Verdict, matcher: str, found_in: str, against: str, reference: int | None = None
    ) -> Iterable[Any]:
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
        return *values, *evidence, match.missing or None, entry.answer

    for matcher, verdicts in scored.by_matcher.items():
        for verdict in verdicts.in_source:
            yield row(verdict, matcher, "hypothesis", "source")
        for verdict, at in zip(verdicts.in_reference, verdicts.supporting, strict=True):
            yield row(verdict, matcher, "hypothesis", "reference", at)
        for verdict in verdicts.in_hypothesis:
            yield row(verdict, matcher, "reference", "hypothesis", verdicts.recalled)
    listed = set(scored.verdict.chosen)
    for verdict in scored.verdict.entities:
        if verdict not in listed:
            yield row(verdict, "figures", "hypothesis", "source")


def _verdict_rows(
    entry: Entry, system: str, scored: ScoredSummary, given: str, origin: PlainText
) -> Iterator[Iterable[Any]]:
    """Yields the one row that a summary has in `--verdicts`."""
    verdict, entities = scored.verdict, scored.verdict.entities
    figures = sum(entity.label in FIGURES for entity, _ in entities)
    spans = (origin.span(e.start, e.end) for e, match in entities if not match.supported)
    yield (
        *(entry.example.id, system, entry.answer, entry.group, not verdict.stops, verdict.stops),
        *(verdict.doubt and verdict.doubt.cause, len(entities) - figures, figures),
        [given[start:end] for start, end in spans],
    )


def _as_cell(value: object) -> object:
    """Puts a quote before a cell that starts like a formula, which a spreadsheet would run."""
    value = "; ".join(value) if isinstance(value, list) else value
    is_formula = isinstance(value, str) and any(
        text.startswith(_FORMULA_STARTS) for text in (value, value.lstrip())
    )
    return f"'{value}" if is_formula else value
