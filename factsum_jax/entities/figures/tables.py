"""Gives a table's numbers the scale, the currency or the unit that its caption and heads state."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from factsum_jax.entities.figures import english
from factsum_jax.entities.figures.amounts import Amount, read_amount
from factsum_jax.entities.figures.figure import Figure
from factsum_jax.entities.figures.language import language
from factsum_jax.entities.figures.numerals import Text
from factsum_jax.entities.figures.pairs import Parts
from factsum_jax.entities.figures.units import SHARE, Unit

_SCALES = english.SCALES | english.SHORT_SCALES | english.SCALE_LETTERS | {"000": 1000}
_WORD = "thousand|million|billion|trillion|lakh|crore"
_CURRENCY = r"(?:[$£€¥₹]|\bRs\.?|\b(?-i:[A-Z]{3}))"
_ENDS = r"(?=\ ?[),:;.\t\n]|\Z|\ (?:except|unless|of\ (?:\S+\ ){0,2}(?:dollars|euros|pounds)))"
_SCALE = re.compile(
    rf"""(?:\bin\ (?:{_CURRENCY}\ ?)?|\(|_)({_WORD})s?(?:{_ENDS}|(?=\ of\ {_CURRENCY}|_))
    |(?<![\d.,])(?:{_CURRENCY}\ ?['’]?|\(['’]?|(?<!\S)['’])(000)(?:['’]?s)?(?![\w,])
    |(?:[$£€¥₹]\ ?|{_CURRENCY}\ |(?-i:\b[A-Z]{{3}}(?=[mbk])))({_WORD}|mn?|mm|bn?|k|cr)s?\b(?!-)""",
    re.I | re.X,
)
_SCALE_WORDS = {f"{word}s" for word in _WORD.split("|")} | {"000"}
_IS_NOT_SCALED = re.compile(r"(?i)(?<!except )\bper[ -](?:\w+ )?(?:share|unit)|\bEPS\b|\bratio\b")
_IS_A_SHARE = re.compile(r"(?i)%|(?<!except )\bper ?cent")
_MAY_BE_A_UNIT = re.compile(r"[(\[](?:in )?([^()\[\]]{1,30})[)\]]|(?:^|\bin |, |_)([^\s_]{1,20})$")
# Without tabs, a row is a line that ends in a number and is no sentence.
_ROW_END = re.compile(r"\t|\d[)%]?[ \r]*$|: *\S{0,20}\d[)%]?\.$", re.M)
_LINE = re.compile(r"^.*", re.M)


class Measure(NamedTuple):
    """Holds what a head or a caption says of the numbers under it."""

    scale: int = 0  # It is 0 if none is stated.
    units: Sequence[Unit] = ()


class _Caption(NamedTuple):
    start: int
    end: int
    measure: Measure


def with_measures(text: Text, figures: list[Figure]) -> list[Figure]:
    """Reads each amount with what is stated of it elsewhere."""
    has_rows = _ROW_END.search(text.text) is not None
    if not figures or not (has_rows or not _SCALE_WORDS.isdisjoint(text.words)):
        return figures
    captions = list(_captions(text))
    starts = [text.span(figure.first, figure.stop)[0] for figure in figures]
    found: dict[int, Figure | None] = {}
    for at, figure in enumerate(figures if captions else ()):
        if caption := _before(captions, starts[at] + 1):
            # The "000" of "£'000" is no figure. In prose, a writer may or may not mean the scale.
            found[at] = None if starts[at] < caption.end else _either(figure, caption.measure)
    last_end = 0
    for rows in _tables(text.text) if has_rows else ():
        inside = range(*(bisect_left(starts, at) for at in (rows[0].start(), rows[-1].end())))
        cells = {at: starts[at] for at in inside if found.get(at, True)}
        found |= _Table(text, rows, captions, last_end).read(figures, cells)
        last_end = rows[-1].end() if len(rows) > 1 and "\t" in rows[0][0] else last_end
    return [one for at, figure in enumerate(figures) if (one := found.get(at, figure))]


def _captions(text: Text) -> Iterator[_Caption]:
    for found in _SCALE.finditer(text.text):
        around = text.text[max(found.start() - 24, 0) : found.end() + 24]
        measure = Measure(_scale(found), _currency(around, text.language.code))
        yield _Caption(*found.span(), measure)


def _before(captions: list[_Caption], offset: int) -> _Caption | None:
    count = bisect_left(captions, offset, key=lambda caption: caption.start)
    return captions[count - 1] if count else None


def _tables(text: str) -> Iterator[list[re.Match[str]]]:
    lines = (line for line in _LINE.finditer(text) if line[0].strip())
    for is_a_row, group in groupby(lines, lambda line: bool(_ROW_END.search(line[0]))):
        yield from [list(group)] * is_a_row


class _Table:
    def __init__(
        self, text: Text, rows: list[re.Match[str]], captions: list[_Caption], last_end: int
    ) -> None:
        """`last_end` is where the table before ends. A caption that is older may not be meant."""
        self._text, self._code = text, text.language.code
        self._rows = [row[0].split("\t") for row in rows]
        self._starts = [row.start() for row in rows]
        self._tabs = [
            [row.start() + tab.start() for tab in re.finditer("\t", row[0])] for row in rows
        ]
        caption = _before(captions, rows[0].start())
        self._is_sure = caption is not None and caption.start >= last_end
        self._caption = caption.measure if caption else Measure()
        whole = text.text[rows[0].start() : rows[-1].end()]
        self._currency = _currency(" ".join(re.findall("[$£€¥₹]", whole)[:1]), self._code)
        self._columns: dict[int, Measure] = {}
        self._section, self._read = "", 0

    def read(self, figures: list[Figure], cells: dict[int, int]) -> dict[int, Figure]:
        """Reads again the figures that are in the table. `cells` has each one's offset."""
        found, is_in_the_body = {}, False
        for at, offset in cells.items():
            row, figure = bisect_right(self._starts, offset) - 1, figures[at]
            column = bisect_left(self._tabs[row], offset)
            self._read_heads(row)
            if column == 0 and self._tabs[row] and _measure(self._rows[row][0], self._code).scale:
                continue
            if isinstance(figure.meaning, Amount):
                is_in_the_body |= column > 0
                amount = self._amount(figure.meaning, row, column, offset)
                found[at] = amount.figure()._replace(is_stated=figure.is_stated)
            elif is_in_the_body and column and (number := self._text.numeral(figure.first)):
                if figure.label == "DATE" and figure.stop == number.stop:  # It need not be a year.
                    amount = self._amount(read_amount(self._text, number), row, column, offset)
                    found[at] = figure._replace(meaning=Parts([figure.meaning], [amount]))
        return found

    def _read_heads(self, stop: int) -> None:
        """Takes in the rows above this one that have no amounts."""
        for first, *others in self._rows[self._read : stop]:
            if not others or any(
                re.fullmatch(r"\W*(?!000|(19|20)\d\d\W*$)\d[\d.,]*\W*", c) for c in others
            ):
                continue
            self._section = "" if any(map(str.strip, others)) else first
            for column, cell in enumerate([first, *others]):
                if (measure := _measure(cell, self._code)) != Measure():
                    self._columns[column] = measure
                    is_for_all = column == 0 or "(in " in cell.lower() or "except" in cell
                    if measure.scale and (is_for_all and not re.match(r"[^(]{9,}\(", cell)):
                        self._caption, self._is_sure = measure, True
        self._read = max(self._read, stop)

    def _amount(self, amount: Amount, row: int, column: int, offset: int) -> Amount:
        cells = self._rows[row]
        head = cells[0] if column else cells[0][: min(offset - self._starts[row], 200)]
        beside = cells[column + 1].strip() if column + 1 < len(cells) else ""
        own = [
            _measure(beside, self._code) if " " not in beside and column else Measure(),
            _measure(head, self._code) if column or len(cells) == 1 else Measure(),
            self._columns.get(column, Measure()),
        ]
        units = amount.units or next((measure.units for measure in own if measure.units), ())
        scale = next((measure.scale for measure in own if measure.scale), 0)
        amount = amount._replace(sign="either") if amount.sign == "minus" and column else amount
        if units and units[0].label != "MONEY":
            return amount if amount.units else _as(amount, Measure(scale, units))
        units = units or self._caption.units or self._currency
        if _IS_NOT_SCALED.search(f"{self._section[:200]} {head[:200]}"):
            return _as(amount, Measure(1, units)) if not amount.units else amount
        if scale or self._is_sure:
            return _as(amount, Measure(scale or self._caption.scale, units))
        plain = _as(amount, Measure(1, units)) if column or any(m.units for m in own) else amount
        scaled = _as(amount, Measure(self._caption.scale, units))
        return plain._replace(other=scaled) if self._caption.scale else plain


def _as(amount: Amount, measure: Measure) -> Amount:
    """Applies a measure. Under a currency, a number with no sign of its own may still be a count."""
    number = amount.number
    if measure.scale > 1 == number.scale:
        number = number.scaled(measure.scale, number.stop)
    units = amount.units or measure.units
    if number == amount.number and units == amount.units:
        return amount
    may_count = not amount.units and bool(units) and units[0].label == "MONEY"
    count = amount._replace(number=number, counts=True, other=None) if may_count else None
    return amount._replace(number=number, units=units, other=count, in_a_cell=amount.number.value)


def _either(figure: Figure, measure: Measure) -> Figure:
    amount = figure.meaning
    if not isinstance(amount, Amount) or amount.other or figure.label not in ("MONEY", "CARDINAL"):
        return figure
    return figure._replace(meaning=amount._replace(other=_as(amount, measure)))


@lru_cache(maxsize=1 << 10)
def _measure(head: str, code: str) -> Measure:
    """Reads a head such as "Dose (mg)", "Revenue, $m" or "% change"."""
    head = head.strip(" .:")[-200:]
    if found := _SCALE.search(head):
        return Measure(_scale(found), _currency(head, code))
    if _IS_A_SHARE.search(head) and not re.search(r"\d ?%", head):
        return Measure(units=[SHARE])
    for found in _MAY_BE_A_UNIT.finditer(head):
        text = Text(f"1 {found[1] or found[2]}", language(code))
        number = text.numeral(0)
        assert number
        amount = read_amount(text, number)
        is_all = text.words[amount.stop] in ("", "/", "per") and amount.number == number
        # "Year" and "Day 3" say when, and a lone letter is a column's name.
        is_a_label = not found[1] and (head.istitle() or len(found[2]) == 1) and found[2].isalpha()
        if amount.units and is_all and not is_a_label:
            return Measure(units=amount.units)
    return Measure()


def _scale(found: re.Match[str]) -> int:
    return _SCALES[found[found.lastindex or 0].lower()]


def _currency(words: str, code: str) -> Sequence[Unit]:
    text = Text(words, language(code))
    for at in range(len(text)):
        units = text.language.units.starting(text.words, at)[0]
        if units and units[0].label == "MONEY" and units[0].size == 1 and len(text.words[at]) != 2:
            is_a_word = len(text.words[at]) == 3 and not text.written(at).isupper()
            if not is_a_word:
                return units[:1]
    return ()
