"""Finds all the figures of a text, by trying each kind's reader wherever one could start."""

import re
from functools import cache
from itertools import compress, count

from factsum_jax.entities.figures import english
from factsum_jax.entities.figures.figure import AS_WRITTEN, BARE, COUNT, Exact, Fact, Figure, exact
from factsum_jax.entities.figures.language import language
from factsum_jax.entities.figures.non_figures import is_idiom, is_in_a_code, is_word_count
from factsum_jax.entities.figures.readers import dates, pairs, times
from factsum_jax.entities.figures.readers.amounts import read_amount
from factsum_jax.entities.figures.readers.lone_words import LONE_WORDS, read_lone_word
from factsum_jax.entities.figures.readers.numerals import Numeral, Text
from factsum_jax.entities.figures.tables import with_measures
from factsum_jax.entities.figures.units import YEAR


def read_figures(text: Text) -> list[Figure]:
    """Lists a text's figures in order."""
    starts, found, stop = _starting_words(text.language.code), list[Figure](), 0
    starting = {word for word in set(text.words) if word in starts or word[:1].isdecimal()}
    places = sorted({*compress(count(), map(starting.__contains__, text.words)), *text.foreign})
    for at in places:
        if at >= stop and (figure := _figure_at(text, at)):
            found.append(figure._replace(first=max(figure.first, stop)))
            stop = figure.stop
    return with_measures(text, found)


@cache
def _starting_words(code: str) -> frozenset[str]:
    names = language(code)
    words = {*names.month_names, *names.weekdays, *names.short_weekdays, *"½¼¾"}
    if names.is_english:
        words |= {*english.CARDINALS, *english.ORDINALS, *english.SCALES, *LONE_WORDS}
        words |= {"point", "half", "quarter", *(f"{day}s" for day in names.weekdays)}
    return frozenset(words)


def _figure_at(text: Text, at: int) -> Figure | None:
    word, names = text.words[at], text.language
    if word[0].isdecimal():
        if is_in_a_code(text, at):
            return None
        found = dates.read_in_digits(text, at) or dates.read_period(text, at)
        return found or _from_number(text, at) or _digits(text, at)
    if word in names.month_names:
        return dates.read_from_month(text, at)
    if word in names.short_weekdays or {word, word[:-1]} & names.weekdays.keys():
        return dates.read_weekday(text, at)
    if not names.is_english:
        return _from_number(text, at)
    return read_lone_word(text, at) or pairs.read_fraction(text, at) or _from_number(text, at)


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
    """Reads a list of digits such as "7,5,3", or a version such as "1.2.3"."""
    if "." in (word := text.words[at]):
        return exact("CARDINAL", at, at + 1, (word, 0))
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
