"""Reads dates, years, decades, quarters and weekdays. A date is supported part by part."""

import re
from collections.abc import Sequence

from factsum_jax.entities.dictionary import is_ordinary
from factsum_jax.entities.figures import english
from factsum_jax.entities.figures.figure import (
    AS_WRITTEN,
    BARE,
    COUNT,
    MAYBE_A_YEAR,
    Exact,
    Fact,
    Figure,
    exact,
)
from factsum_jax.entities.figures.readers.numerals import Numeral, Text
from factsum_jax.entities.figures.readers.pairs import Parts
from factsum_jax.entities.figures.tokens import DASHES
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict.lexicon import TITLES, word_set

_YEARS = range(1000, 2101)
_ALSO_WORDS = frozenset({"may", "march", "august", "mar", "jan", "sat", "sun", "wed", "mon"})
_BEFORE_DATES = word_set("in on of since until till by from through for last next early late mid")
_BEFORE_YEARS = _BEFORE_DATES | word_set("during before after the a its his her their")
_PLURALS = word_set("people men women children staff")
_TO = frozenset({*DASHES, "to", "through", "and"})
# Matches the year of a month/year date, as in "3/2015" or "3/98". Other numbers are left out, since
# "3/15" may be a month and a day, and "3/80" a ratio.
_YEAR_IN_DIGITS = re.compile(r"(?:19|20)\d\d|[789][1-9]")
_PERIODS = {"quarter": 4, "half": 2}


def year(value: int, *kinds: str) -> Exact:
    """Returns a year's meaning, which also gives `value` as a fact of each of the `kinds`.

    With BARE, for example, a source's "1950" also supports "1,950 men".
    """
    gives = [("year", value), ("short year", value % 100), ("decade", value // 10 * 10)]
    asks = [("year", value), (BARE, value), (COUNT, value), ("year, no century", value % 100)]
    return Exact([*gives, *((kind, value) for kind in kinds)], [asks])


def _year_or_number(text: Text, value: int, first: int, stop: int) -> Exact:
    """Reads a number such as 1950, and decides whether it can support an amount too.

    Three signs suggest an amount: a plural follows, no name or word such as "in" comes before, and
    the value is under 1900. With no sign, the number is only a year. With one sign, it also
    supports an amount of exactly that value. With two or more, it supports rounded amounts too. So
    "2019 people" supports "about 2,000 people", but "in 2019" does not.
    """
    after, before = text.words[text.past_hyphen(stop)], text.words[first - 1]
    is_plural = after in _PLURALS or (after.endswith("s") and not is_stop_word(after))
    is_named = text.is_titled(first - 1)
    signs = is_plural + (before not in _BEFORE_YEARS and not is_named) + (value < 1900)
    return year(value, BARE if signs > 1 else MAYBE_A_YEAR) if signs else year(value)


def short_year(value: int) -> Exact:
    """Returns the meaning of "'19", whose century is not given."""
    return Exact([("year, no century", value), ("short year", value)], [[("short year", value)]])


def _date(month: int, day: int | None, in_year: int | None) -> Exact:
    """Returns a date's meaning. "May 5" and a "2014" elsewhere support "5 May 2014"."""
    gives: list[Fact] = [("month", month)]
    asks: list[Sequence[Fact]] = [[("month", month)]]
    if day:
        gives += [(f"day of {month}", day), ("ordinal", day)]
        asks += [[(f"day of {month}", day), ("day alone", day)]]
    gives += [(f"year of {month}/{part}", in_year or 0) for part in {day, None}]
    if in_year:
        gives += [*year(in_year).gives, (f"short year of {month}", in_year % 100)]
        same = [(f"year of {month}/{day}", in_year), (f"year of {month}/{day}", 0)]
        asks += [*year(in_year).asks, [*same, *([("day alone", day)] if day else [])]]
    return Exact(gives, asks)


def read_from_month(text: Text, at: int) -> Figure | None:
    """Reads "March", "March 2015", "March 5, 2015" and "March 5-9"."""
    if not (found := _month(text, at)):
        return None
    month, stop = found
    days, stop = _days(text, stop + (text.words[stop] == "the"), True) or ([], stop)
    in_year, stop = _year_after(text, stop)
    if not days and not in_year:
        if not _is_a_date_alone(text, at, text.language.months):
            return None
        return _dates(month, [], None, at, at + 1)._replace(is_stated=not _is_a_person(text, at))
    return _dates(month, days, in_year, at, stop)


def _is_a_person(text: Text, at: int) -> bool:
    """Says whether a month's name stands beside the rest of a person's, as in "Theresa May"."""
    beside = (word for word in map(text.written, (at - 1, at + 1)) if word.istitle())
    is_in_a_name = any(word.lower() in TITLES or not is_ordinary(word) for word in beside)
    return is_in_a_name and text.words[at] in ("april", "may", "june", "august", "jan")


def read_from_day(text: Text, at: int) -> Figure | None:
    """Reads "5 March 2015", "5th of March" and "5-9 March"."""
    if not text.has_nearby(text.language.month_names, at, at + 12) or not (
        found := _days(text, at)
    ):
        return None
    days, stop = found
    stop += text.words[stop] in ("of", "de") or (
        text.words[stop] == "." and not text.language.is_english
    )
    if not (named := _month(text, text.past_hyphen(stop))):
        return None
    is_verb = text.words[stop] in ("may", "march") and text.written(stop).islower()
    in_year, after = _year_after(text, named[1])
    if not in_year and ((is_verb and text.has_capitals) or _days(text, named[1])):
        return None
    return _dates(named[0], days, in_year, at, after if in_year else text.past_hyphen(stop) + 1)


def read_in_digits(text: Text, at: int) -> Figure | None:
    """Reads "2015-03-05", and "3/5/2015" or "3.5.2015" with the month on either side."""
    words, stop = text.words, at + 1
    parts = words[at].split(".")
    if words[at + 1] in ("/", "-") and words[at + 3] == words[at + 1]:
        parts, stop = words[at : at + 5 : 2], at + 5
    elif words[at + 1] == "/" and len(words[at]) <= 2 and _YEAR_IN_DIGITS.fullmatch(words[at + 2]):
        parts, stop = [words[at], "0", words[at + 2]], at + 3
    if len(parts) != 3 or not all(map(str.isdecimal, parts)) or len(parts[2]) == 3:
        return None
    a, b, c = map(int, parts)
    if len(parts[2]) == 2 and words[at + 1] == "/" and a not in _YEARS:
        c += 2000 if c < 50 else 1900
    orders = [(b, c, a)] if a in _YEARS else [(a, b, c), (b, a, c)]
    dates = [
        _date(m, d or None, y) for m, d, y in orders if 1 <= m <= 12 and d <= 31 and y in _YEARS
    ]
    if not dates:
        return None
    # Day and month are ambiguous here, so either order may support each part.
    asks = [[*one, *other] for one, other in zip(dates[0].asks, dates[-1].asks, strict=True)]
    return Figure("DATE", at, stop, Exact([*dates[0].gives, *dates[-1].gives], asks))


def read_years(text: Text, number: Numeral) -> Figure | None:
    """Reads "2015", "'15", "2015-16", "1921-1988", "1990s" and "nineteen eighty-four"."""
    words, at = text.words, number.first
    if spoken := _spoken_year(text, number):
        return Figure("DATE", at, spoken[1], year(spoken[0], MAYBE_A_YEAR))
    if (value := text.whole_number(at)) is None or number.stop > at + 1:
        return None
    plural = at + 1 + (words[at + 1] in ("'", "’"))
    if words[plural] == "s" and text.is_attached(plural) and value % 10 == 0 and value >= 20:
        return decade(value, at, plural + 1)
    if len(words[at]) == 2 and words[at - 1] in ("'", "’") and not text.is_attached(at - 1):
        is_quoted = words[at + 1] in ("'", "’") or text.is_hyphen(at + 1)
        return None if is_quoted else Figure("DATE", at - 1, at + 1, short_year(value))
    if value not in _YEARS or len(words[at]) != 4:
        return None
    last = text.whole_number(at + 2) if words[at + 1] in (*DASHES, "/") else None
    if last is not None and len(words[at + 2]) == 2 and text.is_attached(at + 2):
        last += value // 100 * 100 + (100 if last < value % 100 else 0)
    if last is not None and last > value and last in _YEARS:
        both = [_year_or_number(text, each, at, at + 3) for each in (value, last)]
        return Figure("DATE", at, at + 3, Parts(both))
    return Figure("DATE", at, at + 1, _year_or_number(text, value, at, at + 1))


def decade(value: int, first: int, stop: int) -> Figure:
    """Reads "the 1990s", which any of its years supports, and "in her 20s"."""
    if value >= 100:
        gives = [("decade", value), ("short decade", value % 100)]
        return Figure(
            "DATE", first, stop, Exact(gives, [[gives[0], ("decade, no century", value % 100)]])
        )
    gives = [("decade, no century", value), ("short decade", value)]
    inside = [(kind, value + n) for kind in (BARE, AS_WRITTEN, "short year") for n in range(10)]
    return Figure("DATE", first, stop, Exact(gives, [[gives[1], *inside]]))


def read_period(text: Text, at: int) -> Figure | None:
    """Reads "Q4", "4Q21", "H1" and "FY21", from the first letter or digit."""
    words = text.words
    if words[at] in ("fy", "fiscal") and (value := text.whole_number(at + 1)) is not None:
        if len(words[at + 1]) == 2 and (words[at] == "fy" or value > 12):
            return Figure("DATE", at, at + 2, short_year(value))
        return Figure("DATE", at, at + 2, year(value)) if value in _YEARS else None
    letter, digit = (at + 1, at) if words[at].isdecimal() else (at, at + 1)
    name = {"q": "quarter", "h": "half"}.get(words[letter])
    if not name or not text.is_attached(at + 1) or words[digit] not in ("1", "2", "3", "4"):
        return None
    is_in_a_word = text.is_attached(at + 2) and words[at + 2].isalpha() and words[at + 2] != "fy"
    if int(words[digit]) > _PERIODS[name] or is_in_a_word or (name == "half" and letter > digit):
        return None
    period = exact("DATE", at, at + 2, (name, int(words[digit])))
    last = text.past_hyphen(at + 2)
    ends_a_phrase = len(words[last]) == 2 and words[last + 1] in (".", ",", "\n", "")  # "Q1 21."
    if (value := text.whole_number(last)) is not None and (text.is_attached(last) or ends_a_phrase):
        in_year = year(value) if value in _YEARS else short_year(value)
        return Figure("DATE", at, last + 1, Parts([period.meaning, in_year]))
    return period


def read_ordinal_period(text: Text, number: Numeral) -> Figure | None:
    """Reads "fourth quarter", "first-half" and the "third" of "third and fourth quarters"."""
    words, value = text.words, int(number.value)
    stop = at = text.past_hyphen(number.stop)
    if words[at] in ("and", "or", "to") and words[at + 1] in english.ORDINALS:
        at += 2
    at += words[at] in ("fiscal", "financial", "calendar")
    name = words[at].removesuffix("s").replace("qtr", "quarter")
    if not 1 <= value <= _PERIODS.get(name, 0):
        return None
    meaning = Exact([(name, value), ("ordinal", value)], [[(name, value)]])
    return Figure("DATE", number.first, number.stop if at > stop + 1 else at + 1, meaning)


def read_weekday(text: Text, at: int) -> Figure | None:
    names, word = text.language, text.words[at]
    day = names.weekdays.get(word.removesuffix("s"), names.weekdays.get(word))
    if day is not None:
        before = text.written(at - 1)  # As in "on Good Friday", which is a name.
        is_a_feast = (
            before.istitle() and is_ordinary(before) and text.written(at - 2) in _BEFORE_DATES
        )
        return exact("DATE", at, at + 1, ("weekday", day))._replace(is_stated=not is_a_feast)
    gives = [("weekday", names.short_weekdays[word])]
    if not _is_a_date_alone(text, at, names.weekdays) and not text.written(at).istitle():
        return None
    is_dotted = text.words[at + 1] == "." and text.words[at - 1] in ("&", "and", ",", "-")
    is_plain = word not in _ALSO_WORDS or is_dotted or text.words[at - 1] in ("on", "next", "until")
    return Figure("DATE", at, at + 1, Exact(gives, [gives]), is_plain and names.is_english)


def _dates(month: int, days: list[int], in_year: int | None, first: int, stop: int) -> Figure:
    each = [_date(month, day, in_year) for day in days] or [_date(month, None, in_year)]
    return Figure("DATE", first, stop, Parts(each))


def _month(text: Text, at: int) -> tuple[int, int] | None:
    """Returns the month that is named here, and the token after its name."""
    word, names = text.words[at], text.language
    if word in names.months:
        return names.months[word], at + 1
    if word in names.short_months:
        has_dot = text.words[at + 1] == "." and text.words[at + 2].isdecimal()
        return names.short_months[word], at + 1 + has_dot
    return None


def _is_a_date_alone(text: Text, at: int, full_names: dict[str, int]) -> bool:
    """Says whether a word such as "May" or "Sat" is a date here, and not a verb or a name."""
    word, before = text.words[at], text.words[at - 1 - text.is_hyphen(at - 1)]
    if word not in _ALSO_WORDS:
        return word in full_names or text.language.is_english
    if text.has_capitals and text.written(at).istitle() and word in full_names:
        return word != "may" or not text.opens_sentence(at) or not text.words[at + 1].isalpha()
    return before in _BEFORE_DATES


def _days(text: Text, at: int, follows_month: bool = False) -> tuple[list[int], int] | None:
    """Reads a day of the month, or several that are joined."""
    days, stop = list[int](), at
    while (day := _day(text, at, follows_month)) and day.value > max(days, default=0):
        is_counted = text.words[day.stop].isalpha() and not is_stop_word(text.words[day.stop])
        if days and follows_month and is_counted:  # As in "On May 5, 20 people came".
            break
        days, stop, at = [*days, int(day.value)], day.stop, day.stop + 1
        if text.words[stop] not in _TO and not (follows_month and text.words[stop] == ","):
            break
    return (days, stop) if days else None


def _day(text: Text, at: int, may_be_a_word: bool) -> Numeral | None:
    number = text.numeral(at)
    if not number or not number.is_whole or not 1 <= number.value <= 31:
        return None
    if text.words[number.stop] == ":" and text.is_attached(number.stop + 1):
        return None
    units, stop = text.language.units.starting(text.words, text.past_hyphen(number.stop))
    if units and text.words[stop - 1] not in ("week", "night", "p"):
        return None
    if number.is_ordinal or text.words[at].isdecimal():
        return number
    return number if may_be_a_word and number.value > 1 and not _spoken_year(text, number) else None


def _year_after(text: Text, stop: int) -> tuple[int | None, int]:
    at = text.past_hyphen(stop) + (text.words[stop] in (",", "of", "de"))
    if text.words[at] in ("o", "oh") and 0 < english.CARDINALS.get(text.words[at + 1], 0) < 10:
        return 2000 + english.CARDINALS[text.words[at + 1]], at + 2
    if (number := text.numeral(at)) is None:
        return None, stop
    if spoken := _spoken_year(text, number):
        return spoken
    if text.words[stop] == "of" and text.words[at].isalpha() and 40 <= number.value < 100:
        return 1900 + int(number.value), number.stop
    is_year = number.is_whole and 1000 <= number.value <= 2100 and "," not in text.words[at]
    return (int(number.value), number.stop) if is_year else (None, stop)


def _spoken_year(text: Text, number: Numeral) -> tuple[int, int] | None:
    if text.words[number.first] not in ("eighteen", "nineteen", "twenty"):
        return None
    at = text.past_hyphen(number.first + 1)
    has_oh = text.words[at] in ("oh", "o")
    rest = text.numeral(at + has_oh) if text.words[at + has_oh].isalpha() else None
    if not rest or rest.is_ordinal or not (rest.value < 10 if has_oh else 10 <= rest.value < 100):
        return None
    return 100 * english.CARDINALS[text.words[number.first]] + int(rest.value), rest.stop
