"""Reads English figures that do not start with a number, such as "twice" and "noon"."""

from decimal import Decimal
from typing import NamedTuple

from factsum_jax.entities.figures import english
from factsum_jax.entities.figures.figure import (
    AS_WRITTEN,
    BARE,
    COUNT,
    Claim,
    Exact,
    Fact,
    Figure,
    Need,
    exact,
)
from factsum_jax.entities.figures.readers import dates, times
from factsum_jax.entities.figures.readers.amounts import Amount
from factsum_jax.entities.figures.readers.numerals import Numeral, Text

_PERIOD_LETTERS = ("q", "h", "fy", "fiscal")
_GRADED = ("stage", "phase", "grade", "class", "type")  # These may take a Roman numeral.
_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4}
_ONE_OF = ("a", "an", "per", "past", "last", "next", "every", "each")  # As in "a year".
_TIME_UNITS = ("minute", "hour", "day", "week", "fortnight", "month", "year", "decade", "century")
LONE_WORDS = {*english.VAGUE, *english.DECADES, *english.IMPLIED, *english.FIRSTS, "twice"}
LONE_WORDS |= {*times.NAMED_HOURS, *_PERIOD_LETTERS, *_TIME_UNITS, *_GRADED}


def read_lone_word(text: Text, at: int) -> Figure | None:
    word = text.words[at]
    if word in _PERIOD_LETTERS:
        return dates.read_period(text, at)
    if word in times.NAMED_HOURS:
        return times.read_named_time(text, at)
    if word in english.DECADES:
        return dates.decade(english.DECADES[word], at, at + 1)
    if word in english.VAGUE:
        return _vague(text, at)
    if word in _GRADED and (value := _ROMAN.get(text.words[at + 1])):
        is_numeral = text.written(at + 1).isupper() and (value > 1 or word != "class")
        asks = [(BARE, value), (COUNT, value), ("ordinal", value)]
        return Figure("CARDINAL", at + 1, at + 2, Exact(asks, [asks])) if is_numeral else None
    if word in english.FIRSTS:
        return exact("ORDINAL", at, at + 1, ("ordinal", 1))._replace(is_stated=False)
    if word == "twice":
        return Figure("CARDINAL", at, at + 1, Exact([(COUNT, 2)], [[(COUNT, 2), (BARE, 2)]]))
    if word in english.IMPLIED:
        number = Numeral(Decimal(english.IMPLIED[word]), Decimal(1), at, at + 1)
        units = text.language.units.starting(text.words, at + 1 + (text.words[at + 1] == "of"))[0]
        return Amount(number, at, at + 1, units, counts=True).figure()._replace(is_stated=False)
    if word in _TIME_UNITS and (text.words[at - 1] in _ONE_OF or word in _TIME_UNITS[-2:]):
        has_half = text.words[at + 1 : at + 4] == ["and", "a", "half"]
        number = Numeral(Decimal("1.5" if has_half else 1), Decimal(1), at, at + 1)
        units = text.language.units.starting(text.words, at)[0]
        return Amount(number, at, at + 1 + 3 * has_half, units).figure()._replace(is_stated=False)
    return None


class _Vague(NamedTuple):
    """Holds the meaning of "thousands", which is 1,000 to 999,999."""

    least: int
    most: int

    def facts(self) -> list[Fact]:
        return [("vague", self.least)]

    def needs(self) -> list[Need]:
        kinds = "vague", BARE, COUNT, AS_WRITTEN, "dollar", "pound", "euro"
        return [[Claim(kind, self.least, self.most - 1) for kind in kinds]]


def _vague(text: Text, at: int) -> Figure:
    least, stop = english.VAGUE[text.words[at]], at + 1
    if text.words[stop] == "of" and text.words[stop + 1] in english.VAGUE:
        least, stop = least * english.VAGUE[text.words[stop + 1]], stop + 2
    most = least * (10 if least <= 100 or stop > at + 1 else 1000)
    return Figure("CARDINAL", at, stop, _Vague(least, most), least != 10)
