"""Stores a finished arm as counts for each row, with no text. Every figure comes from those."""

import json
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.row import Id
from factsum_jax.entities.examiner import RULES
from factsum_jax.records.manifest import rules_in
from factsum_jax.scoring.judging import Judged
from factsum_jax.scoring.metrics import Counts, Statistic, Terms, count, terms
from factsum_jax.scoring.rouge import Rouge
from factsum_jax.settings.registry import MATCHERS
from factsum_jax.storage.files import text_writer
from factsum_jax.storage.json_files import read_versioned

FORMAT, VERSION = "factsum arm", 1
SETS = ("validation", "test", "filtered_test")
_COLUMNS = [
    "id",
    *(f"{m}.{name}" for m in sorted(MATCHERS) for name in Counts._fields),
    *Rouge._fields,
]

ResultRow = list[Any]  # In the order of `_COLUMNS`.


class ArmResult(NamedTuple):
    training: dict[str, Any]
    terms: dict[str, Float[np.ndarray, "rows columns"]]  # By set: parts and wholes of `FIGURES`.


def row_of(id: Id, judged: Judged) -> ResultRow:
    """Returns one summary's row. It must have been judged with a reference, and with ROUGE."""
    assert judged.rouge is not None
    counts = (n for matcher in sorted(MATCHERS) for n in count(judged.verdicts[matcher]))
    return [id, *counts, *(round(score, 8) for score in judged.rouge)]


def write_counts(
    path: Path, training: Mapping[str, Any], rows: Mapping[str, list[ResultRow]], guard: int = 1
) -> None:
    """Stores an arm. `guard` is the guard's version at the time that its summaries were written."""
    stored: dict[str, Any] = {"format": FORMAT, "version": VERSION, "rules": RULES, "guard": guard}
    stored |= {"training": training, "columns": _COLUMNS}
    with text_writer(path) as file:
        print(json.dumps({**stored, **rows}, separators=(",", ":")), file=file)


def read_rules_version(path: Path) -> int:
    """Returns the version of `strict` that scored an arm, without building its tables."""
    return rules_in(read_versioned(path, FORMAT, VERSION))


def read_guard_version(path: Path) -> int:
    return read_versioned(path, FORMAT, VERSION).get("guard", 1)


def read_counts(path: Path) -> ArmResult:
    stored = read_versioned(path, FORMAT, VERSION)
    try:
        tables = {name: _table(stored["columns"], stored[name]) for name in SETS}
        return ArmResult(stored["training"], tables)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged. Delete it, and run the sweep again.") from error


def _table(columns: Sequence[str], rows: Sequence[ResultRow]) -> Float[np.ndarray, "rows columns"]:
    by_column = (dict(zip(columns, row, strict=True)) for row in rows)
    flat = chain.from_iterable(pair for row in by_column for pair in _terms(row).values())
    return np.fromiter(flat, float).reshape(len(rows), 2 * len(FIGURES))


def _terms(row: Mapping[str, Any]) -> Terms:
    """Gives one row's terms. A matcher that was added after the arm ran has counted nothing."""
    counts = {
        matcher: Counts(*(row.get(f"{matcher}.{name}", 0) for name in Counts._fields))
        for matcher in sorted(MATCHERS)
    }
    return terms(counts, [row[name] for name in Rouge._fields], has_reference=True)


FIGURES: list[Statistic] = list(_terms(dict.fromkeys(_COLUMNS, 0)))
