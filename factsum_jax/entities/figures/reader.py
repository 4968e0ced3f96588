"""Finds all the figures of a text, by trying each kind's reader wherever one could start."""

import re
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from factsum_jax.entities.figures import dates, english, pairs, times
from factsum_jax.entities.figures.amounts import Amount, read_amount
from factsum_jax.entities.figures.figure import (
    AS_WRITTEN,
    BARE,
    COUNT,
    Claim,
    Exact,
    Fact,
    Figure,
    Need,
    itself,
)
from factsum_jax.entities.figures.language import language
from factsum_jax.entities.figures.non_figures import is_idiom, is_in_a_code, is_word_count, markers
from factsum_jax.entities.figures.numerals import Numeral, Text
from factsum_jax.entities.figures.units import YEAR

_PERIOD_LETTERS = ("q", "h", "fy", "fiscal")
_GRADED = ("stage", "phase", "grade", "class", "type")  # These may take a Roman numeral.
_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4}
_ONE_OF = ("a", "an", "per", "past", "last", "next", "every", "each")  # As in "a year".
_TIME_UNITS = ("minute", "hour", "day", "week", "fortnight", "month", "year", "decade", "century")


def read_figures(text: Text) -> list[Figure]:
    """Lists a text's figures in order."""
    starts, found, stop = _starting_words(text.language.code), list[Figure](), 0
    places = [
        at
        for at, word in enumerate(text.words)
        if word in starts or word[:1].isdecimal() or at in text.foreign
    ]
    skipped = markers(text, places)
    for at in places:
        if at >= stop and at not in skipped and (figure := _figure_at(text, at)):
            found.append(figure._replace(first=max(figure.first, stop)))
            stop = figure.stop
    return found


@cache
def _starting_words(code: str) -> frozenset[str]:
    names = language(code)
    words = {*names.months, *names.short_months, *names.weekdays, *names.short_weekdays, *"½¼¾"}
    if names.is_english:
        words |= {*english.CARDINALS, *english.ORDINALS, *english.SCALES, *english.VAGUE}
        words |= {*english.DECADES, *english.IMPLIED, *times.NAMED_HOURS, *_PERIOD_LETTERS}
        words |= {*english.FIRSTS, *_TIME_UNITS, *_GRADED, "point", "half", "quarter", "twice"}
        words |= {f"{day}s" for day in names.weekdays}
    return frozenset(words)


def _figure_at(text: Text, at: int) -> Figure | None:
    word, names = text.words[at], text.language
    if word[0].isdecimal():
        if is_in_a_code(text, at):
            return None
        found = dates.read_in_digits(text, at) or dates.read_period(text, at)
        return found or _from_number(text, at) or _digits(text, at)
    if word in names.months or word in names.short_months:
        return dates.read_from_month(text, at)
    if word in names.short_weekdays or {word, word[:-1]} & names.weekdays.keys():
        return dates.read_weekday(text, at)
    if not names.is_english:
        return _from_number(text, at)
    return _from_word(text, at) or pairs.read_fraction(text, at) or _from_number(text, at)


def _from_word(text: Text, at: int) -> Figure | None:
    """Reads a figure that is one English word, and no number."""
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
        return itself("ORDINAL", at, at + 1, ("ordinal", 1))._replace(is_stated=False)
    if word == "twice":
        return itself("CARDINAL", at, at + 1, (COUNT, 2), (BARE, 2))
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


def _from_number(text: Text, at: int) -> Figure | None:
    if (number := text.numeral(at)) is None:
        return None
    if found := dates.read_from_day(text, at):
        return found
    if number.is_ordinal:
        found = dates.read_ordinal_period(text, number) or _ordinal(text, number)
    elif not (found := times.read_time(text, number)):
        amount = read_amount(text, number)
        is_year = not amount.units or text.words[amount.stop - 1] in ("year", "quarter")
        found = dates.read_years(text, number) if is_year and amount.sign != "minus" else None
        found = found or pairs.read_pair(text, amount) or amount.figure()
    return found._replace(is_stated=not is_idiom(text, found) and not is_word_count(text, found))


def _digits(text: Text, at: int) -> Figure:
    """Reads digits that are no one number: a list such as "7,5,3", or a version such as "1.2.3"."""
    if "." in (word := text.words[at]):
        return itself("CARDINAL", at, at + 1, (word, 0))
    values = [int(part) for part in re.findall(r"\d+", word)]
    asks = [[(kind, n) for kind in (BARE, COUNT, AS_WRITTEN)] for n in values]
    return Figure("CARDINAL", at, at + 1, Exact([(BARE, n) for n in values], asks))


def _ordinal(text: Text, number: Numeral) -> Figure:
    """Reads "third", which "No. 3" supports and "three" does not."""
    value = int(number.value)
    gives: list[Fact] = [("ordinal", value)]
    is_last = not text.words[number.stop].isalpha() or text.words[number.first].isdecimal()
    if text.words[number.first - 1] == "the" and is_last:
        gives.append(("day alone", value))
    asks: list[Fact] = [gives[0], ("rank", value)]
    if text.words[number.stop] in ("birthday", "anniversary"):
        gives.append((AS_WRITTEN, value))
        gives.append(("duration", value * YEAR))
        asks += [gives[-1], (BARE, value)]
    return Figure("ORDINAL", number.first, number.stop, Exact(gives, [asks]))


class _Vague(NamedTuple):
    """Holds the meaning of "thousands", which is any number of them up to the next scale."""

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
