"""Lays a table of results out for a terminal, in lines that are never too wide for one."""

import textwrap
from collections.abc import Iterator, Sequence

from factsum_jax.scoring.tables import Cell, Table

WIDTH = 100
_GAP = "  "
_NARROWEST_LABEL, _WIDEST_LABEL = 24, 40
_WIDEST_HEADING = 18  # A longer one is wrapped, if it is wider than its cells.
_WIDEST_WORD = 30


def laid_out(table: Table) -> str:
    """Returns a table as text. Long names are wrapped, and columns that overflow go below."""
    if not (rows := [(name, cells) for name, cells in table.rows if cells]):
        return ""
    columns = [_cells(column) for column in zip(*(cells for _, cells in rows), strict=True)]
    indent = min(max(len(name) + 2 for name, _ in rows), _WIDEST_LABEL)
    if len(table.header) > 6:  # Many narrow columns are worth more than an unbroken name.
        indent = min(indent, max(WIDTH - _width(table.header, columns, 0), _NARROWEST_LABEL))
    has_room = indent + _width(table.header, columns, _WIDEST_HEADING) <= WIDTH
    longest = _WIDEST_HEADING if has_room else 0
    widths = [_column_width(*pair, longest) for pair in zip(table.header, columns, strict=True)]
    return "\n\n".join(
        "\n".join(_lines(table, columns, widths, block, indent))
        for block in _blocks(widths, WIDTH - indent)
    )


def _cells(column: Sequence[Cell]) -> list[str]:
    """Aligns a column's values, and after them their intervals."""
    note = max(len(cell.note) for cell in column)
    if not note:
        return [cell.value for cell in column]
    star = int(any(cell.is_clear for cell in column))
    return [f"{c.value}{('*' * c.is_clear).ljust(star)} {c.note:{note}}" for c in column]


def _column_width(heading: str, cells: Sequence[str], longest: int) -> int:
    word = min(max(map(len, heading.split()), default=0), _WIDEST_WORD)
    return max(*map(len, cells), word, min(len(heading), longest))


def _width(header: Sequence[str], columns: Sequence[Sequence[str]], longest: int) -> int:
    pairs = zip(header, columns, strict=True)
    return sum(_column_width(*pair, longest) + len(_GAP) for pair in pairs)


def _blocks(widths: Sequence[int], room: int) -> Iterator[range]:
    start = used = 0
    for at, width in enumerate(widths):
        used += width + len(_GAP)
        if used > room and at > start:
            yield range(start, at)
            start, used = at, width + len(_GAP)
    yield range(start, len(widths))


def _lines(
    table: Table, columns: list[list[str]], widths: list[int], block: range, indent: int
) -> Iterator[str]:
    def line(label: str, texts: Sequence[str]) -> str:
        aligned = (text.rjust(widths[at]) for at, text in zip(block, texts, strict=True))
        return _GAP.join([label.ljust(indent), *aligned]).rstrip()

    headings = [textwrap.wrap(table.header[at], widths[at]) for at in block]
    height = max(map(len, headings))
    for texts in zip(*([""] * (height - len(each)) + each for each in headings), strict=True):
        yield line("", texts)
    cells = zip(*(columns[at] for at in block), strict=True)
    for name, has_cells in table.rows:
        if not has_cells:
            yield name
            continue
        *above, last = textwrap.wrap(name, indent - 2) or [""]
        yield from (f"  {text}" for text in above)
        yield line(f"  {last}", next(cells))
