"""Gives a table's numbers the scale, the currency or the unit that its caption and heads state."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import groupby

from factsum_jax.entities.figures.figure import Figure
from factsum_jax.entities.figures.readers.amounts import Amount, read_amount
from factsum_jax.entities.figures.readers.measures import (
    EXCEPTIONS,
    LONGEST_HEAD,
    SCALE_WORDS,
    Caption,
    Measure,
    captions_of,
    currency_in,
    measure_of,
)
from factsum_jax.entities.figures.readers.numerals import Text
from factsum_jax.entities.figures.readers.pairs import Parts

Row = re.Match[str]

# A row has a tab, ends in a number, or ends like "Total: 5.".
_IS_A_ROW = re.compile(r"\t|\d[)%]?[ \r]*$|: *\S{0,20}\d[)%]?\.$", re.M)
_LINE = re.compile(r"^.*\S.*", re.M)
# A number like this is read only as a year (a column heading) until the table's first amount. After
# that, it may be an amount too.
_IS_A_YEAR = re.compile(r"199\d|20[0-4]\d")
_IS_AN_AMOUNT = re.compile(rf"\W{{0,8}}+(?!000|(?:{_IS_A_YEAR.pattern})\W*$)\d[\d.,]*+\W*+")
# A row such as "Earnings per share" does not take the table's scale.
_IS_NOT_SCALED = re.compile(r"(?i)\bper[ -](?:\w+ )?(?:share|unit)|\bEPS\b|\bratio\b")
_FOOTNOTE = re.compile(r"\([a-z]\)")  # In accounts, "(c)" is not Celsius.


def with_measures(text: Text, figures: list[Figure]) -> list[Figure]:
    """Applies captions and heads, such as "(in millions)", to the amounts below."""
    has_rows = bool(figures) and _IS_A_ROW.search(text.text) is not None
    if not has_rows and SCALE_WORDS.isdisjoint(text.words):
        return figures
    captions, found = list(captions_of(text.text, text.language.code)), dict[int, Figure]()
    for figure in figures:
        start = text.span(figure.first, figure.stop)[0]
        # Skip figures inside a caption, such as the "000" of "£'000".
        if not (caption := _last(captions, start + 1)) or start >= caption.end:
            found[start] = figure
    starts, cells, last_end = list(found), dict[int, Figure](), 0
    symbol = _only_symbol(text.text)
    for rows in _tables(text.text) if has_rows else ():
        first, stop = (bisect_left(starts, at) for at in (rows[0].start(), rows[-1].end()))
        caption = _last(captions, rows[0].start())
        is_sure = caption is not None and caption.start >= last_end
        below = (one for one in captions[:1] if one.start >= rows[-1].end())
        table = _Table(text, rows, caption or next(below, None), is_sure, symbol)
        cells |= {start: table.read(found[start], start) for start in starts[first:stop]}
        last_end = rows[-1].end() if len(rows) > 1 and "\t" in rows[0][0] else last_end
    return [cells.get(at) or _in_prose(one, _last(captions, at)) for at, one in found.items()]


def _last(captions: list[Caption], before: int) -> Caption | None:
    count = bisect_left(captions, before, key=lambda caption: caption.start)
    return captions[count - 1] if count else None


def _only_symbol(text: str) -> str:
    symbols = [symbol for symbol in "$£€¥₹" if symbol in text]
    return symbols[0] if len(symbols) == 1 else ""


def _tables(text: str) -> Iterator[list[Row]]:
    groups = groupby(_LINE.finditer(text), lambda line: bool(_IS_A_ROW.search(line[0])))
    return (list(rows) for is_a_row, rows in groups if is_a_row)


def _in_prose(figure: Figure, caption: Caption | None) -> Figure:
    """Reads an amount in prose both with and without an earlier caption's scale."""
    amount = figure.meaning
    if caption and isinstance(amount, Amount) and figure.label in ("MONEY", "CARDINAL"):
        other = amount.other or caption.measure.of(amount)
        return figure._replace(meaning=amount._replace(other=other))
    return figure


class _Table:
    """Applies a table's headings to its figures, which must be passed to `read` in order."""

    def __init__(
        self, text: Text, rows: list[Row], caption: Caption | None, is_sure: bool, symbol: str
    ) -> None:
        """`is_sure` means that the caption is above this table, with no other table between.

        `symbol` is the text's currency symbol, if it has only one.
        """
        self._text, self._lang = text, text.language.code
        self._starts = [row.start() for row in rows]
        self._cells = [row[0].split("\t") for row in rows]
        self._tabs = [[tab.start() for tab in re.finditer("\t", row[0])] for row in rows]
        self._caption, self._is_sure = caption.measure if caption else Measure(), is_sure
        self._symbol = _only_symbol("".join(row[0] for row in rows)) or symbol
        self._columns: dict[int, Measure] = {}
        self._section, self._rows_read, self._is_in_the_body = "", 0, False

    def read(self, figure: Figure, offset: int) -> Figure:
        row = bisect_right(self._starts, offset) - 1
        offset -= self._starts[row]
        column = bisect_left(self._tabs[row], offset)
        while self._rows_read < row:
            self._take_heads(self._cells[self._rows_read])
            self._rows_read += 1
        if self._tabs[row] and not column:  # Leave a figure in the row's heading unchanged.
            return figure
        head = self._cells[row][0][: min(offset, LONGEST_HEAD)]
        if isinstance(figure.meaning, Amount):
            self._is_in_the_body = True
            amount = self._measured(figure.meaning, head, row, column)
            return amount.figure()._replace(is_stated=figure.is_stated)
        number = self._text.numeral(figure.first)
        is_in_the_body = self._is_in_the_body or not _IS_A_YEAR.fullmatch(
            self._text.words[figure.first]
        )
        if is_in_the_body and column and number and number.stop == figure.stop:
            amount = self._measured(read_amount(self._text, number), head, row, column)
            return figure._replace(
                meaning=Parts([figure.meaning], [amount])
            )  # "2019" may be a year or an amount.
        return figure

    def _take_heads(self, cells: list[str]) -> None:
        """Reads a row with no amounts as column heads, or as a section's title."""
        if len(cells) == 1 or any(map(_IS_AN_AMOUNT.fullmatch, cells[1:])):
            return
        filled = [cell for cell in cells if cell.strip()]
        self._section = cells[0][:LONGEST_HEAD] if filled == cells[:1] else ""
        for column, cell in enumerate(cells):
            measure = measure_of(cell, self._lang)
            if measure.scale and (not column or len(filled) == 1 or cell.lower()[:4] == "(in "):
                self._caption, self._is_sure = measure, True
            elif measure != Measure():
                self._columns[column] = measure

    def _measured(self, amount: Amount, head: str, row: int, column: int) -> Amount:
        """Takes a unit and a scale from the next cell, the row, the column or else the caption."""
        is_scaled = self._caption.scale or self._columns.get(column, Measure()).scale
        head = _FOOTNOTE.sub("", head) if is_scaled else head
        beside = "".join(self._cells[row][column + 1 : column + 2]).strip()
        measures = [measure_of(words, self._lang) for words in (beside * (" " not in beside), head)]
        measures += [self._columns.get(column, Measure())] * (column > 0)
        units = amount.units or next((measure.units for measure in measures if measure.units), ())
        scale = next((measure.scale for measure in measures if measure.scale), 0)
        if column and self._text.words[amount.number.first - 1] == "(":  # "(5)" may be negative.
            amount = amount._replace(sign="either")
        if units and units[0].label != "MONEY":
            return amount if amount.units else Measure(scale, units).of(amount)
        if not (scale or self._caption.scale):
            return Measure(1, units).of(amount)
        currency = units or self._caption.units or currency_in(self._symbol, self._lang)
        if _IS_NOT_SCALED.search(EXCEPTIONS.sub("", f"{head}) {self._section}")):
            return Measure(1, currency).of(amount)
        scaled = Measure(scale or self._caption.scale, currency).of(amount)
        return scaled if scale or self._is_sure else amount._replace(other=scaled)
