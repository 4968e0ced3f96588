"""Computes the range of values that a written number may have been rounded from."""

from decimal import Decimal
from typing import Literal

Hedge = Literal["about", "over", "under"] | None

# The largest relative error for each hedge, however few digits a number has.
_FURTHEST = {None: Decimal("0.1"), "about": Decimal("0.15")}
_FURTHEST |= {"over": Decimal("0.5"), "under": Decimal("0.25")}
_JUST_UNDER = Decimal("0.999999")


def interval(value: Decimal, last_place: Decimal, hedge: Hedge) -> tuple[Decimal, Decimal]:
    """Returns the least and the greatest value that round to `value`.

    `last_place` is the place value of the last written digit: 0.1 billion in "1.3 billion". "Over"
    and "under" allow one rounding step, on one side only.
    """
    step = max(last_place, _round_to(value, hedge))
    furthest = value * _FURTHEST[hedge]
    if hedge == "over":
        return value, value + min(step * _JUST_UNDER, furthest)
    if hedge == "under":
        return value - min(step * _JUST_UNDER, furthest), value
    return value - min(step / 2, furthest), value + min(step / 2, furthest)


def _round_to(value: Decimal, hedge: Hedge) -> Decimal:
    """Returns the rounding step that a whole number's trailing zeros imply.

    "About 300" may be to the nearest 100, and "about 250" to the nearest 50. With no hedge, only a
    number such as 1,300 counts as rounded: "300 people" means 300.
    """
    _, digits, zeros = value.normalize().as_tuple()
    if not isinstance(zeros, int) or zeros < 0:
        return Decimal(0)
    if hedge:
        return (5 if digits[-1] == 5 and len(digits) > 1 else 1) * Decimal(10) ** zeros
    return Decimal(10) ** zeros if zeros >= 2 and len(digits) >= 2 else Decimal(0)
