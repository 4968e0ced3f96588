"""Lists the facts that a source's figures give, alone and with the words beside them."""

from collections.abc import Iterator
from itertools import pairwise

from factsum_jax.entities.figures.figure import ABOVE, BARE, BELOW, COUNT, Fact, Figure
from factsum_jax.entities.figures.readers import dates, pairs, times
from factsum_jax.entities.figures.readers.amounts import Amount
from factsum_jax.entities.figures.readers.numerals import Text
from factsum_jax.entities.strict.lexicon import word_set

Placed = tuple[Fact, int, int]  # A fact, with its first token and the one after its last.

_BEFORE_A_RANK = ("number", "no", "#", "season", "episode", "round")
_BEFORE_A_YEAR = ("in", "since", "of", "o", "oh")
_BEFORE_AN_HOUR = word_set("at by until till before after around about from between @")


def facts_of(text: Text, figures: list[Figure]) -> Iterator[Placed]:
    firsts, stops = {f.first for f in figures}, {f.stop for f in figures}
    for (kind, value), first, stop in _plain_facts(text, figures):
        if kind in (BARE, COUNT):  # "120 over 80" is to support "120/80", but not "80/120".
            if text.words[stop] == "over" and stop + 1 in firsts:
                kind = ABOVE
            elif text.words[first - 1] == "over" and first - 1 in stops:
                kind = BELOW
        yield (kind, value), first, stop


def _plain_facts(text: Text, figures: list[Figure]) -> Iterator[Placed]:
    for figure in figures:
        yield from ((fact, figure.first, figure.stop) for fact in figure.meaning.facts())
    amounts = [f.meaning for f in figures if isinstance(f.meaning, Amount)]
    whole = [amount for amount in amounts if amount.number.is_whole]
    for amount in whole:
        yield from ((fact, amount.first, amount.stop) for fact in _alone(text, amount))
    for left, right in pairwise(whole):
        yield from ((fact, left.first, right.stop) for fact in _together(left, right))


def _alone(text: Text, amount: Amount) -> Iterator[Fact]:
    """Reads "No. 3" as a rank, "at 7" as an hour, and "in ninety-six" as a year."""
    words, at, value = text.words, amount.first, int(amount.number.value)
    before = words[at - 1]
    is_numbered = text.is_titled(at - 1)  # "Season 4."
    if is_numbered or words[at - 1 - (before == ".")] in _BEFORE_A_RANK:
        yield "rank", value
    # "12 737 jets" is read as 12,737, but may mean twelve 737s, so each group is a count too.
    if len(groups := words[at].split()) == 2 and "".join(groups).isdecimal():
        yield from ((COUNT, int(group)) for group in groups)
    if before == "quarter" and value <= 4:
        yield "quarter", value
    if amount.units:
        return
    if value <= 24 and (before in _BEFORE_AN_HOUR or _ends_hours(text, at)):
        yield times.HOUR, value
    if words[at].isalpha() and not amount.counts and before in _BEFORE_A_YEAR and 1 < value < 100:
        yield from dates.short_year(value).facts()


def _ends_hours(text: Text, at: int) -> bool:
    """Says whether a number is the second of "at six or seven"."""
    return text.words[at - 1] in ("or", "to", "and") and text.words[at - 3] in _BEFORE_AN_HOUR


def _together(left: Amount, right: Amount) -> Iterator[Fact]:
    """Reads "Harwick 2, Norvik 0" as a score, and "one twenty" as 120, a time or a price."""
    one, other = left.number.value, right.number.value
    if right.first - left.stop <= 3:
        yield pairs.together(one, other)
    if right.first != left.stop or not 10 <= other < 100:
        return
    if not left.units and one <= 12:
        yield from right._replace(number=right.number._replace(value=100 * one + other)).facts()
        yield from times.clock(int(one), int(other), is_sure=False).facts()
    units = left.units or right.units  # As in "two pounds fifty" and "two fifty euros".
    if units and units[0].label == "MONEY" and not (left.units and right.units):
        number = left.number._replace(value=one + other / 100)
        yield from left._replace(number=number, units=units[:1]).facts()
