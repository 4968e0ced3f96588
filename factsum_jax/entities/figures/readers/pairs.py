"""Reads two numbers that form one figure.

That is a range, a score, a ratio, a fraction, or an amount in two units ("2 hours 30 minutes").
"""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import product
from typing import NamedTuple

from factsum_jax.entities.figures import english
from factsum_jax.entities.figures.figure import (
    ABOVE,
    AS_WRITTEN,
    BARE,
    BELOW,
    COUNT,
    Exact,
    Fact,
    Figure,
    Meaning,
    Need,
)
from factsum_jax.entities.figures.readers.amounts import Amount, read_amount
from factsum_jax.entities.figures.readers.numerals import Numeral, Text
from factsum_jax.entities.figures.tokens import DASHES
from factsum_jax.entities.figures.units import SHARE

_LINKS = frozenset({*DASHES, *english.RANGE_WORDS, "/", ":", "in", "of"})
_SIDES = ("the", "back", "latter", "other", "upper", "lower", "top", "bottom")


class Parts(NamedTuple):
    """Holds a figure whose parts must all be supported, unless it is supported as a whole."""

    parts: Sequence[Meaning]
    wholes: Sequence[Meaning] = ()

    def facts(self) -> Iterator[Fact]:
        for meaning in *self.parts, *self.wholes:
            yield from meaning.facts()

    def needs(self) -> list[Need]:
        instead = [claim for whole in self.wholes for need in whole.needs() for claim in need]
        return [[*need, *instead] for part in self.parts for need in part.needs()]


def read_pair(text: Text, left: Amount) -> Figure | None:
    """Reads a figure made of `left` and the amount after it, if the two are joined."""
    if left.units and (whole := _in_two_units(text, left)):
        return whole
    words, at = text.words, text.past_hyphen(left.stop)
    if text.is_hyphen(left.stop) and words[at] not in ("to", "in", "or"):
        at = left.stop
    link = "of" if words[at : at + 2] == ["out", "of"] else words[at]
    if link not in _LINKS or not (right := _amount_at(text, at + 1 + (words[at] == "out"))):
        return None
    are_plain = not left.units and left.number.is_whole and right.number.is_whole
    if link in ("/", "in", "of"):
        is_share = left.number.value < right.number.value < 1000 and not right.units
        return _ratio(left, right, link) if are_plain and (link == "/" or is_share) else None
    if are_plain and not right.units:
        return _score(left, right, link)
    return None if link == ":" else _range(left, right, link)


def _in_two_units(text: Text, left: Amount) -> Figure | None:
    """Reads "2 hours 30 minutes" and "5 feet and 10 inches"."""
    if not (right := _amount_at(text, left.stop + (text.words[left.stop] == "and"))):
        return None
    for large, small in product(left.units, right.units):
        part = right.number.value * small.size / large.size
        if (
            large.dimension == small.dimension
            and 0 < part < 1
            and 1 < large.size / small.size <= 100
        ):
            number = Numeral(left.number.value + part, part / 100, left.first, right.stop)
            whole = left._replace(number=number, units=[large], other=None)
            return Figure(large.label, left.first, right.stop, Parts([left, right], [whole]))
    return None


def _amount_at(text: Text, at: int) -> Amount | None:
    at = text.past_hyphen(at)
    if text.words[at] == "nil":
        return Amount(Numeral(Decimal(0), Decimal(1), at, at + 1), at, at + 1)
    number = text.numeral(text.language.symbols.starting(text.words, at)[1])
    return read_amount(text, number) if number and not number.is_ordinal else None


def _range(left: Amount, right: Amount, link: str) -> Figure | None:
    """Reads a range. In "5-10 mg", the 5 takes the unit and the scale of the 10."""
    low, high = left.number, right.number
    takes_scale = low.scale == 1 < high.scale and low.value * high.scale <= high.value
    takes_unit = bool(right.units) and not left.units and (low.value <= high.value or takes_scale)
    if left.units and right.units and left.units[0].dimension != right.units[0].dimension:
        return None
    if not (takes_scale or takes_unit or link in DASHES):
        return None
    whole = left._replace(
        number=low.scaled(high.scale, low.stop) if takes_scale else low,
        units=left.units or right.units,
        counts=right.counts,
        # "Rose by 5 to 20%" may be no range, so the bare 5 is kept as a second reading.
        other=None if link in DASHES or takes_scale else left,
    )
    right = right._replace(units=right.units or left.units, hedge=left.hedge)
    return Figure(right.figure().label, left.first, right.stop, Parts([whole, right]))


def _score(left: Amount, right: Amount, link: str) -> Figure | None:
    """Reads a score such as "2-1", which matches in either order, or a range with no unit."""
    if link not in DASHES and link != ":":
        return None
    pair = together(left.number.value, right.number.value)
    if 10 <= left.number.value < right.number.value or right.number.value > 200:
        ends = left._replace(counts=False), right._replace(counts=False)
        return Figure("CARDINAL", left.first, right.stop, Parts(ends, [Exact([pair], [[pair]])]))
    is_range = 0 < left.number.value < right.number.value
    gives = [pair, *(fact for end in (left, right) if is_range for fact in end.facts())]
    return Figure("CARDINAL", left.first, right.stop, Exact(gives, [[pair]]))


def together(one: Decimal, other: Decimal) -> Fact:
    """Returns the fact that two numbers stand side by side, in either order."""
    return f"beside {min(one, other)}", max(one, other)


def _ratio(left: Amount, right: Amount, link: str) -> Figure:
    """Reads "one in five", "8/10" and "120/80". A proper fraction also matches its percentage."""
    above, below = left.number.value, right.number.value
    if right.units and link == "/" and above < below <= 8:  # As in "1/2 mile".
        number = Numeral(above / below, Decimal("0.1"), left.first, right.number.stop)
        return right._replace(number=number, first=left.first).figure()
    ends = [
        Exact([(side, n)], [[(kind, n) for kind in (side, BARE, COUNT, AS_WRITTEN)]])
        for side, n in ((ABOVE, above), (BELOW, below))
    ]
    wholes: list[Meaning] = []
    if 0 < above < below:
        wholes.append(_share(above / below, left.first, right.stop)._replace(hedge=left.hedge))
    if link == "/" and min(above, below) <= 12:  # It may be a date.
        days = [(f"day of {above}", below), (f"day of {below}", above)]
        wholes.append(Exact(days, [[*days, (f"short year of {above}", below)]]))
    is_a_pressure = any(unit.dimension == "pressure" for unit in right.units)
    stop = right.stop if is_a_pressure else right.number.stop
    return Figure("CARDINAL", left.first, stop, Parts(ends, wholes))


def read_fraction(text: Text, at: int) -> Figure | None:
    """Reads "two-thirds", "a quarter of" or "half", starting at token `at`."""
    words, above = text.words, english.CARDINALS.get(text.words[at])
    last = at if above is None else text.past_hyphen(at + 1)
    if not (below := english.DENOMINATORS.get(words[last])) or (above or 1) >= below:
        return None
    first = at - (above is None and words[at - 1] == "a")
    hedge = next(iter(english.HEDGES.ending(words, first)[0]), None)
    value, stop = Decimal(above or 1) / below, last + 1
    if words[first - 3] == "a" and words[first - 1 : stop] == ["and", "a", "half"]:
        number = Numeral(1 + value, Decimal("0.1"), first - 3, stop)  # "A pack and a half."
        return Amount(number, first - 3, stop, counts=True).figure()
    after = stop + (words[stop] == "of")
    after = text.past_hyphen(after + (words[after] in ("a", "an")))
    scale = english.SCALES.get(words[after], 1)
    is_next = words[stop] != "of" and (below == 2 or scale > 1)  # As in "a quarter million".
    has_article = words[after - 1] in ("a", "an") or is_next
    if has_article and (scale > 1 or text.language.units.starting(words, after)[0]):
        number = Numeral(value, Decimal("0.1"), first, after)  # As in "half an hour".
        return read_amount(text, number.scaled(scale, after + 1) if scale > 1 else number).figure()
    share = _share(value, first, stop)._replace(hedge=hedge)
    if above is None and below == 2:
        is_share = words[stop] in ("of", "the", "its", "their") or words[at - 1] in ("by", "in")
        is_stated = (is_share or bool(hedge)) and words[stop] not in ("-", "way")
        return Figure("CARDINAL", first, stop, share, is_stated and words[first - 1] not in _SIDES)
    if above is None and (first == at or not (words[stop] == "of" or hedge)):
        return None  # It is an ordinal, as in "a third attempt".
    if above and words[last].startswith("quarter") and last == at + 1 and words[stop] != "of":
        return None  # It counts quarters of a year.
    return Figure("CARDINAL", first, stop, share)


def _share(value: Decimal, first: int, stop: int) -> Amount:
    """Returns a fraction as a percentage, with a rounding step of 5 points."""
    number = Numeral(round(100 * value, 1), Decimal(5), first, stop)
    return Amount(number, first, stop, [SHARE])
