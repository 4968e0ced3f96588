"""What is kept of a finished arm: numbers for each row, and no text. Every figure comes of them."""

import json
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from factsum_jax.corpus.row import Id
from factsum_jax.descriptions import read_versioned
from factsum_jax.errors import InputError
from factsum_jax.files import text_writer
from factsum_jax.scoring.judging import Judged
from factsum_jax.scoring.metrics import Counts, Figure, Terms, count, terms
from factsum_jax.scoring.rouge import Rouge

FORMAT, VERSION = "factsum arm", 1
SETS = ("validation", "test", "filtered_test")
_MATCHERS = ("paper", "strict")
_COLUMNS = ["id", *(f"{m}.{name}" for m in _MATCHERS for name in Counts._fields), *Rouge._fields]

Row = list[Any]  # In the order of `_COLUMNS`.


class Finished(NamedTuple):
    training: dict[str, Any]
    terms: dict[str, Float[np.ndarray, "rows columns"]]  # By set: parts and wholes of `FIGURES`.


def row_of(id: Id, judged: Judged) -> Row:
    assert judged.rouge is not None
    counts = (n for matcher in _MATCHERS for n in count(judged.verdicts[matcher]))
    return [id, *counts, *(round(score, 8) for score in judged.rouge)]


def write_counts(path: Path, training: Mapping[str, Any], rows: Mapping[str, list[Row]]) -> None:
    stored = {"format": FORMAT, "version": VERSION, "training": training, "columns": _COLUMNS}
    with text_writer(path) as file:
        print(json.dumps({**stored, **rows}, separators=(",", ":")), file=file)


def read_counts(path: Path) -> Finished:
    stored = read_versioned(path, FORMAT, VERSION)
    try:
        return Finished(stored["training"], {name: _table(stored[name]) for name in SETS})
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged. Delete it, and run the sweep again.") from error


def _table(rows: Sequence[Row]) -> Float[np.ndarray, "rows columns"]:
    flat = chain.from_iterable(pair for row in rows for pair in _terms(row).values())
    return np.fromiter(flat, float).reshape(len(rows), 2 * len(FIGURES))


def _terms(row: Row) -> Terms:
    size = len(Counts._fields)
    counts = {m: Counts(*row[1 + at * size :][:size]) for at, m in enumerate(_MATCHERS)}
    return terms(counts, Rouge(*row[1 + len(counts) * size :]), has_reference=True)


FIGURES: list[Figure] = list(_terms([0] * len(_COLUMNS)))
