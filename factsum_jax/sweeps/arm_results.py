"""Scores an arm's summaries, and stores the counts for each row. Every metric comes from those."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, tee
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.chats.replies import Ending, Reply, ended
from factsum_jax.corpus.examples import ScoringExample, identity_of
from factsum_jax.corpus.reader import read_rows
from factsum_jax.distributed.process_pool import map_chunks
from factsum_jax.entities.checker import RULES
from factsum_jax.records.record import Record
from factsum_jax.scoring import metrics
from factsum_jax.scoring.bootstrap import Sample
from factsum_jax.scoring.metrics import Counts, Terms, VerdictCounts
from factsum_jax.scoring.report.worst import shown
from factsum_jax.scoring.rouge import Rouge
from factsum_jax.scoring.row_scorer import RowScorer, ScoredSummary
from factsum_jax.settings.registry import MATCHERS
from factsum_jax.storage.files import text_writer, write_json
from factsum_jax.storage.json_files import read_versioned

FORMAT, VERSION = "factsum arm", 1
_LIST_FORMAT, _LIST_VERSION = "factsum example list", 1
_EXAMPLES = 24  # The page shows this many test rows.
SETS = ("validation", "test", "filtered_test")
_COLUMNS = [
    "id",
    *(f"{m}.{name}" for m in sorted(MATCHERS) for name in Counts._fields),
    *Rouge._fields,
    *VerdictCounts._fields,
    "document",
]

ResultRow = list[Any]  # In the order of `_COLUMNS`.


class ArmResult(NamedTuple):
    training: dict[str, Any]
    samples: dict[str, Sample]  # By set. The columns are the terms of `STATISTICS`.


def count_rows(
    records: Mapping[str, Callable[[], Iterator[Record]]],
    outputs: Mapping[str, Path],
    settings: Mapping[str, Any],
) -> tuple[dict[str, list[ResultRow]], list[dict[str, Any]]]:
    """Scores each split's outputs. Returns the rows of each of `SETS`, and the page's examples."""

    def examples() -> Iterator[tuple[list[str], Ending, ScoringExample]]:
        for split, path in outputs.items():
            for record, row in zip(records[split](), read_rows(path), strict=True):
                targets = {split: record.unfiltered}
                if split == "test" and record.filtered:
                    targets["filtered_test"] = record.filtered
                # The filter leaves most references as they are, and those are scored once.
                for text in dict.fromkeys(target.reference for target in targets.values()):
                    sets = [name for name, target in targets.items() if target.reference == text]
                    summary, ending, *_ = ended(Reply(row.fields["hypothesis"]), row.fields)
                    example = ScoringExample(row.fields["id"], record.document, [text], [summary])
                    yield sets, ending, example

    scorer = RowScorer(settings["ner"], settings["types"], settings.get("glossary"))
    in_order, ahead = tee(examples())
    results = map_chunks(scorer, (example for *_, example in ahead), ScoringExample.characters)
    counts: dict[str, list[ResultRow]] = {name: [] for name in SETS}
    documents: dict[str, dict[int, int]] = {name: {} for name in SETS}
    first: list[dict[str, Any]] = []
    for (sets, ending, example), (found,) in zip(in_order, results, strict=True):
        # Arms are ranked by figures too, whichever types the filter goes by.
        scored = found._replace(verdict=found.verdict._replace(counts_figures=True)).ended(ending)
        for name in sets:
            number = documents[name].setdefault(identity_of(example.document), len(documents[name]))
            counts[name].append([example.id, *_row(scored), number])
        if "test" in sets and len(first) < _EXAMPLES:
            first.append(shown(example, "", scored))
    return counts, first


def _row(scored: ScoredSummary) -> ResultRow:
    """Returns the columns between "id" and "document", for a summary that has a reference."""
    assert scored.rouge is not None
    counts = (n for matcher in sorted(MATCHERS) for n in metrics.count(scored.by_matcher[matcher]))
    return [*counts, *(round(score, 8) for score in scored.rouge), *metrics.count_verdict(scored)]


def write_examples(path: Path, examples: list[dict[str, Any]]) -> None:
    write_json(path, {"format": _LIST_FORMAT, "version": _LIST_VERSION, "examples": examples})


def read_examples(path: Path) -> list[dict[str, Any]]:
    return read_versioned(path, _LIST_FORMAT, _LIST_VERSION, {"examples": list})["examples"]


def write_counts(
    path: Path, training: Mapping[str, Any], rows: Mapping[str, list[ResultRow]]
) -> None:
    stored: dict[str, Any] = {"format": FORMAT, "version": VERSION, "rules": RULES}
    stored |= {"training": training, "columns": _COLUMNS}
    with text_writer(path) as file:
        print(json.dumps({**stored, **rows}, separators=(",", ":")), file=file)


def read_counts(path: Path) -> ArmResult:
    stored = read_versioned(path, FORMAT, VERSION)
    try:
        tables = {name: _table(stored["columns"], stored[name]) for name in SETS}
        return ArmResult(stored["training"], tables)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged. Delete it, and run the sweep again.") from error


def _table(columns: Sequence[str], rows: Sequence[ResultRow]) -> Sample:
    by_column = [dict(zip(columns, row, strict=True)) for row in rows]
    documents = np.array([row.get("document", at) for at, row in enumerate(by_column)], int)
    flat = chain.from_iterable(pair for row in by_column for pair in _terms(row).values())
    return Sample(np.fromiter(flat, float).reshape(len(rows), 2 * len(STATISTICS)), documents)


def _terms(row: Mapping[str, Any]) -> Terms:
    """Returns one row's terms. A column that an older release did not store counts as 0."""
    counts = {
        matcher: Counts(*(row.get(f"{matcher}.{name}", 0) for name in Counts._fields))
        for matcher in sorted(MATCHERS)
    }
    verdict = VerdictCounts(*(row.get(name, 0) for name in VerdictCounts._fields))
    rouge = [row[name] for name in Rouge._fields]
    return metrics.verdict_terms(verdict) | metrics.terms(counts, rouge, has_reference=True)


STATISTICS = list(_terms(dict.fromkeys(_COLUMNS, 0)))
