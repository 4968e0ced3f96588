"""Finds what a source's numbers also say, going by the words beside them. Most is from speech."""

from collections.abc import Iterator
from itertools import pairwise

from factsum_jax.entities.figures import dates, pairs, times
from factsum_jax.entities.figures.amounts import Amount
from factsum_jax.entities.figures.figure import COUNT, Fact, Figure
from factsum_jax.entities.figures.numerals import Text

Placed = tuple[Fact, int, int]  # A fact, with its first token and the one after its last.

_BEFORE_A_RANK = ("number", "no", "#")
_BEFORE_A_YEAR = ("in", "since", "of", "o", "oh")


def facts_from_context(text: Text, figures: list[Figure]) -> Iterator[Placed]:
    amounts = [f.meaning for f in figures if isinstance(f.meaning, Amount)]
    whole = [amount for amount in amounts if amount.number.is_whole]
    for amount in whole:
        yield from ((fact, amount.first, amount.stop) for fact in _alone(text, amount))
    for left, right in pairwise(whole):
        yield from ((fact, left.first, right.stop) for fact in _together(left, right))


def _alone(text: Text, amount: Amount) -> Iterator[Fact]:
    """Reads "No. 3" as a rank, "quarter 4" as Q4, and "in ninety-six" as a year."""
    words, at, value = text.words, amount.first, int(amount.number.value)
    if words[at - 1 - (words[at - 1] == ".")] in _BEFORE_A_RANK:
        yield "rank", value
    if len(groups := words[at].split()) == 2 and "".join(groups).isdecimal():  # "12 737 jets."
        yield from ((COUNT, int(group)) for group in groups)
    if words[at - 1] == "quarter" and value <= 4:
        yield "quarter", value
    is_spoken = words[at].isalpha() and not amount.units and not amount.counts
    if is_spoken and words[at - 1] in _BEFORE_A_YEAR and 1 < value < 100:
        yield from dates.short_year(value).facts()


def _together(left: Amount, right: Amount) -> Iterator[Fact]:
    """Reads "Harwick 2, Norvik 0" as a score, and "one twenty" as 120 or as a time."""
    one, other = left.number.value, right.number.value
    if right.first - left.stop <= 3:
        yield pairs.together(one, other)
    if right.first == left.stop and not left.units and one <= 12 and 10 <= other < 100:
        yield from right._replace(number=right.number._replace(value=100 * one + other)).facts()
        yield from times.clock(int(one), int(other), is_sure=False).facts()
