"""Reads an amount: a number with its sign, its currency or unit, and any hedge such as "nearly"."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import takewhile
from typing import Literal, NamedTuple

from factsum_jax.entities.figures import english
from factsum_jax.entities.figures.figure import (
    ABOVE,
    ANY_SUM,
    AS_WRITTEN,
    BARE,
    BELOW,
    COUNT,
    MAYBE_A_YEAR,
    UNIT_UNSAID,
    Claim,
    Fact,
    Figure,
    Need,
)
from factsum_jax.entities.figures.readers.numerals import Numeral, Text
from factsum_jax.entities.figures.rounding import Hedge, interval
from factsum_jax.entities.figures.tokens import DASHES
from factsum_jax.entities.figures.units import SYMBOLS, Unit
from factsum_jax.entities.stop_words import stop_words

_DOSES = ("mass", "volume", "substance", "equivalent")
_NOT_COUNTED = ("today", "yesterday", "tomorrow", "compared", "versus", "vs")


class Amount(NamedTuple):
    number: Numeral
    first: int
    stop: int
    units: Sequence[Unit] = ()  # There are several where the unit is ambiguous.
    counts: bool = False  # Whether it counts a noun, as in "34 sites".
    sign: Literal["plus", "minus", "either"] = "plus"
    hedge: Hedge = None
    other: "Amount | None" = None  # A second reading: "5m" may be metres.
    # The number as a table's cell writes it, without the scale or unit that the caption adds. It is
    # 240 for a "240" under "(in millions)".
    in_a_cell: Decimal | None = None

    def figure(self) -> Figure:
        label = self.units[0].label if self.units else "CARDINAL"
        return Figure(label, self.first, self.stop, self)

    def facts(self) -> Iterator[Fact]:
        for sign in self._signs:
            value = sign * self.number.value
            if not self.units:
                yield COUNT if self.counts else BARE, value
                yield from [(ANY_SUM, value)] * (self.in_a_cell is not None)
            elif self._unit_is_optional:
                yield AS_WRITTEN, value
            for unit in self.units:
                yield unit.dimension, value * unit.size
                yield f"{unit.dimension}: {unit.variety}", value * unit.size
        if self.in_a_cell is not None:
            yield COUNT, self.in_a_cell
        if self.other:
            yield from self.other.facts()

    def needs(self) -> list[Need]:
        return [list(self._claims())]

    def _claims(self) -> Iterator[Claim]:
        value = self.number.value
        low, high = interval(value, self.number.last_place, self.hedge)
        is_dose = any(unit.dimension in _DOSES and unit.size <= 1 for unit in self.units)
        is_count = not self.units and self.number.is_whole and value < 1000
        if (is_dose or is_count) and not self.hedge:
            low = high = value
        kinds: list[tuple[str, Decimal | int]] = []
        for unit in self.units:
            varieties = (f": {unit.variety}", ": ") if unit.variety else ("",)
            kinds += [(unit.dimension + variety, unit.size) for variety in varieties]
            kinds += [(ANY_SUM, unit.size)] * (unit.label == "MONEY")
        if not self.units:
            kinds = [(kind, 1) for kind in (BARE, COUNT, ABOVE, BELOW)]
            kinds += [(AS_WRITTEN, 1)] * (not self.counts)
            yield Claim(MAYBE_A_YEAR, value, value)
        for sign in self._signs:
            for kind, size in kinds:
                yield _between(kind, sign * low * size, sign * high * size)
            if self.units and (self._unit_is_optional or self.units[-1].label == "PERCENT"):
                bounds = (low, high) if self.number.scale > 1 else (value, value)
                # Money such as $1.66 is distinctive, so the bare number anywhere supports it. Other
                # units need it on the same topic.
                kind = BARE if self.units[-1].label == "MONEY" else UNIT_UNSAID
                yield _between(kind, sign * bounds[0], sign * bounds[1])
        if self.other:
            yield from self.other._claims()

    @property
    def _signs(self) -> tuple[int, ...]:
        return {"plus": (1,), "minus": (-1,), "either": (1, -1)}[self.sign]

    @property
    def _unit_is_optional(self) -> bool:
        """Says whether the amount may match the same number written without a unit.

        Money and percentages may do so only if they have decimals or a scale: "$1.66", not "$15".
        """
        return self.units[-1].label not in ("PERCENT", "MONEY") or not self.number.is_whole


def _between(kind: str, one: Decimal, other: Decimal) -> Claim:
    return Claim(kind, min(one, other), max(one, other))


def read_amount(text: Text, number: Numeral) -> Amount:
    """Reads a number's sign, unit and hedge."""
    words = text.words
    in_brackets = words[number.first - 1] == "(" and words[number.stop] == ")"
    inner_sign = in_brackets or words[number.first - 1] in DASHES  # As in "$(0.12)" and "$-5".
    currency, first = _currency_before(text, number.first - inner_sign)
    if not currency:
        first = number.first
    after = number.stop + (in_brackets and (bool(currency) or words[number.stop + 1] == "%"))
    is_negative = after > number.stop or (bool(currency) and inner_sign)
    first -= after > number.stop and not currency

    other, letter = None, english.SCALE_LETTERS.get(words[after])
    if letter and number.scale == 1 and _is_a_scale(text, after, bool(currency)):
        if not currency and (lengths := text.language.units.starting(words, after)[0]):
            other = Amount(number, first, after + 1, lengths)
        number, after = number.scaled(letter, after + 1), after + 1
    units, stop = _units_after(text, after)
    # After a currency symbol, keep a following unit only if it names the same currency. So "CAD" is
    # kept in "$5 CAD", but "year" is not a unit in "a $5 million year".
    if currency:
        is_same = bool(units) and units[0].dimension == currency[0].dimension
        units, stop = (units[:1], stop) if is_same else (currency, after)

    if _has_minus(text, first, bool(units)):
        is_negative, first = True, first - 1
    may_fall = text.has_nearby(english.FALLS, first - 5, stop + 3) or words[first - 1] == "("
    hedges, _ = english.HEDGES.ending(words, first - (words[first - 1] == "a"))
    hedge = "over" if words[stop] == "+" else next(iter(hedges), None)
    sign: Literal["plus", "minus", "either"] = "either" if may_fall else "plus"
    counts = not units and _is_a_noun(text, text.past_hyphen(stop))
    later, _ = text.language.units.starting(words, stop + 1)
    if counts and later and later[0].label == "DATE":  # As in "eight difficult months".
        other = Amount(number, first, stop, later)
    amount = Amount(number, first, stop, units, counts, "minus" if is_negative else sign, hedge)
    return amount._replace(other=other._replace(hedge=hedge)) if other else amount


def _currency_before(text: Text, stop: int) -> tuple[list[Unit], int]:
    units, first = text.language.symbols.ending(text.words, stop)
    if units and text.words[stop - 1] == "$" and not text.is_attached(stop - 1):
        return [SYMBOLS["$"]], stop - 1  # "A $5 fee" is not in Australian dollars.
    return units, first


def _is_a_scale(text: Text, at: int, is_money: bool) -> bool:
    """Says whether a letter after a number is a scale. "5mm" is a length, and "5b" a label."""
    if text.is_attached(at + 1) and text.words[at + 1].isdecimal():
        return False
    if is_money:
        return not text.is_hyphen(at + 1) or text.is_attached(at)
    return text.written(at) in ("k", "K", "m", "M", "B") and text.is_attached(at)


def _units_after(text: Text, stop: int) -> tuple[list[Unit], int]:
    words, table = text.words, text.language.units
    at = text.past_hyphen(stop)
    at = text.past_hyphen(at + 1) if words[at] in english.FILLERS or words[at] == "+" else at
    units, end = table.starting(words, at)
    # A unit may be spelled letter by letter, as in "m.p.h" or a transcript's "M G" for "mg".
    step = 2 if words[at + 1] == "." and text.is_attached(at + 2) else 1
    letters = list(takewhile(_is_a_letter, words[at : at + 4 * step : step]))
    if len(letters) > 1 and (spelled := table.starting(["".join(letters)], 0)[0]):
        return spelled, at + step * (len(letters) - 1) + 1
    is_next_sum = bool(units) and units[0].label == "MONEY" and words[end][:1].isdecimal()
    if is_next_sum and not words[at].isalpha():
        return [], stop
    if not units or (len(words[at]) == 1 and _goes_on(text, end) and words[at].isalpha()):
        return [], stop
    if words[end] in ("/", "per") and units[-1].label == "QUANTITY":
        below, after = table.starting(words, end + 1)
        # "mg/kg" is one compound unit. "mg/day" stays a mass, whose period is read later.
        if below and below[-1].label == "QUANTITY":
            dimension = f"{units[-1].dimension} per {below[-1].dimension}"
            return [Unit("QUANTITY", dimension, units[-1].size / below[-1].size)], after
    if words[age := text.past_hyphen(end)] in ("old", "olds") and units[0].label == "DATE":
        end = age + 1
    return units, end


def _is_a_letter(word: str) -> bool:
    return len(word) == 1 and word.isalpha()


def _goes_on(text: Text, at: int) -> bool:
    """Says whether a letter is the start of something longer, as in "p.o." and "C-section"."""
    is_joined = text.words[at] in (".", "-", "&", "'") and text.is_attached(at + 1)
    return is_joined and text.is_attached(at) and text.words[at + 1].isalpha()


def _has_minus(text: Text, first: int, has_unit: bool) -> bool:
    before = text.words[first - 1]
    if before in ("minus", "negative"):
        return text.words[first - 2] not in ("or", "tested")
    if before not in DASHES or before == "—" or not text.is_attached(first):
        return False
    earlier = text.words[first - 2]
    if earlier in ("", "\n"):  # It may be a bullet.
        return has_unit or before == "−"
    is_apart = not text.is_attached(first - 1) or earlier in ("(", "[", ":", "=", "~", "*")
    return is_apart and not earlier[0].isdecimal() and earlier not in (*DASHES, "%")


def _is_a_noun(text: Text, at: int) -> bool:
    word = text.words[at]
    is_other = word in stop_words() or word in _NOT_COUNTED or word.endswith("ly")
    return word.isalpha() and not is_other
