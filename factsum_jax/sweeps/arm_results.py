"""Stores a finished arm as counts for each row, with no text. Every figure comes from those."""

import json
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.row import Id
from factsum_jax.entities.checker import RULES
from factsum_jax.scoring.bootstrap import Sample
from factsum_jax.scoring.metrics import (
    Counts,
    Statistic,
    Terms,
    VerdictCounts,
    count,
    count_verdict,
    terms,
    verdict_terms,
)
from factsum_jax.scoring.rouge import Rouge
from factsum_jax.scoring.row_scorer import ScoredSummary
from factsum_jax.settings.registry import MATCHERS
from factsum_jax.storage.files import text_writer
from factsum_jax.storage.json_files import read_versioned

FORMAT, VERSION = "factsum arm", 1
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
    samples: dict[str, Sample]  # By set. The terms are the parts and wholes of `FIGURES`.


def row_of(id: Id, judged: ScoredSummary, document: int) -> ResultRow:
    """Returns one summary's row. It must have been judged with a reference, and with ROUGE.

    `document` is the number of its document among the different ones of its set.
    """
    assert judged.rouge is not None
    counts = (n for matcher in sorted(MATCHERS) for n in count(judged.verdicts[matcher]))
    rouge = (round(score, 8) for score in judged.rouge)
    return [id, *counts, *rouge, *count_verdict(judged), document]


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
    return Sample(np.fromiter(flat, float).reshape(len(rows), 2 * len(FIGURES)), documents)


def _terms(row: Mapping[str, Any]) -> Terms:
    """Gives one row's terms. Whatever was added after the arm ran has counted nothing."""
    counts = {
        matcher: Counts(*(row.get(f"{matcher}.{name}", 0) for name in Counts._fields))
        for matcher in sorted(MATCHERS)
    }
    verdict = VerdictCounts(*(row.get(name, 0) for name in VerdictCounts._fields))
    return verdict_terms(verdict) | terms(counts, [row[name] for name in Rouge._fields], True)


FIGURES: list[Statistic] = list(_terms(dict.fromkeys(_COLUMNS, 0)))
