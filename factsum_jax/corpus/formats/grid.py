"""Reads a grid of cells from CSV or a spreadsheet, under a header that may not come first."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.columns import Columns, plain
from factsum_jax.corpus.source import Records

Cells = Sequence[str]

_HEAD = 20  # Rows that are searched for the header, blank ones apart.


class HeaderScore(NamedTuple):
    """Ranks rows as headers. A title has one cell, and data has no known names."""

    known_names: int = 0
    filled_cells: int = 0


def header_score(grid: Iterable[Cells], columns: Columns) -> HeaderScore:
    head = islice(_non_blank(grid), _HEAD)
    return max((_score(cells, columns) for _, cells in head), default=HeaderScore())


def records(grid: Iterable[Cells], columns: Columns, name: str, ragged: bool = False) -> Records:
    """Yields the rows under a grid's header, as fields.

    With `ragged`, as in a spreadsheet, a row may have any length.
    """
    rows = _non_blank(grid, quoted_blanks=not ragged)
    head = list(islice(rows, _HEAD))
    if all(cells == [""] for _, cells in head):
        return
    at = max(range(len(head)), key=lambda index: _score(head[index][1], columns))
    header = head[at][1]
    keys = _keys(header)
    named = max(index for index, cell in enumerate(header) if cell.strip()) + 1
    for number, cells in chain(head[at + 1 :], rows):
        if cells == header:  # Concatenated files repeat their header.
            continue
        if cells == [""] and len(header) > 1:
            continue
        if ragged:
            cells = [*cells, *[""] * (len(header) - len(cells))]
        elif len(cells) < named or any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"{name}, row {number}: it has {len(cells)} cell(s), and the header (row "
                f"{head[at][0]}) has {named}. Put double quotes around a cell that holds a "
                "separator or a line break, and remove any row that is not data."
            )
        yield number, {k: cell for k, cell in zip(keys, cells, strict=False) if k.strip() or cell}


def _non_blank(grid: Iterable[Cells], quoted_blanks: bool = False) -> Iterator[tuple[int, Cells]]:
    """Yields the rows that are not blank, with their numbers.

    A line of just "" is how a CSV file of one column holds an empty text.
    """
    for number, cells in enumerate(grid, 1):
        if any(cell.strip() for cell in cells) or (quoted_blanks and cells == [""]):
            yield number, cells


def _score(cells: Cells, columns: Columns) -> HeaderScore:
    known = {plain(cell) for cell in cells if len(cell) < 200 and columns.is_known(cell)}
    return HeaderScore(len(known), sum(bool(cell.strip()) for cell in cells))


def _keys(header: Cells) -> list[str]:
    """Makes a header's cells into distinct keys.

    A repeated name gets a space, so that neither column is lost, and using it is an error.
    """
    keys: dict[str, None] = {}
    for cell in header:
        key = cell.strip()
        while key in keys:
            key += " "
        keys[key] = None
    return list(keys)
