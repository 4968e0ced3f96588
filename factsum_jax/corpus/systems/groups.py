"""Sorts rows into the groups of `--by`, and puts those in order of time if they are dates."""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.corpus.texts import is_absent

MAX_GROUPS = 200
NO_GROUP = "(none)"

_MOST_PERIODS = 60  # With more days than this, rows are grouped by week, and then by month.
_PERIODS = None, "%G-W%V", "%Y-%m", "%Y"  # Day (as ISO), week, month and year.
_DAYS = {"day": 1, "week": 7, "month": 365.25 / 12, "quarter": 365.25 / 4, "year": 365.25}
_ABOUT_TIME = re.compile(r"date|time|day|week|month|year|created|period|_at$", re.I)
_WEEK, _ANY_YEAR = re.compile(r"(?:\d{4}[- ])?(?:week ?|w)?\d\d?", re.I), 2001
_SPREADSHEETS_DAY_0 = date(1899, 12, 30)
_FORMS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d", "%d/%m/%y"),
    *("%m/%d/%y", "%Y-%m", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %Y", "%B %Y"),
)


class Grouping(NamedTuple):
    column: str
    labels: dict[str, str]  # Each value's group, in display order.
    times: dict[str, float]  # If the groups are dates, each one's time in `unit`s.
    unit: str | None = None

    @classmethod
    def of(cls, column: str, given: Iterable[str]) -> "Grouping":
        """Takes every row's value, as `as_label` gives it."""
        values = list(dict.fromkeys(given))
        days = _days(column, [value for value in values if value != NO_GROUP])
        labels = _periods(days) if days else {value: value for value in values}
        count = len(set(labels.values()))
        labels[NO_GROUP] = NO_GROUP  # Any row may lack the column.
        if count > MAX_GROUPS:
            raise InputError(
                f'"{column}" has {count:,} different values, and --by takes {MAX_GROUPS}. Group by '
                "a column such as the model, the prompt or the week."
            )
        if not days:
            return cls(column, labels, {})
        starts = {
            labels[value]: days[value].toordinal() for value in reversed(labels) if value in days
        }
        ordered = sorted(starts.values())
        gaps = sorted(b - a for a, b in pairwise(ordered)) or [1]
        unit = min(_DAYS, key=lambda unit: abs(_DAYS[unit] - gaps[len(gaps) // 2]))
        times = {label: (start - ordered[0]) / _DAYS[unit] for label, start in starts.items()}
        return cls(column, labels, times, unit)

    @property
    def groups(self) -> list[str]:
        return list(dict.fromkeys(self.labels.values()))


def as_label(value: object) -> str:
    """Formats a cell's value the same way for every format: 3.0 and "3" both give "3"."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return NO_GROUP if is_absent(value) else " ".join(str(value).split()) or NO_GROUP


def _periods(days: dict[str, date]) -> dict[str, str]:
    """Maps dates to labels: themselves if they are few, or else days, weeks, months or years."""
    days = dict(sorted(days.items(), key=lambda item: item[1]))
    has_times = any(":" in value or (value.isdigit() and len(value) > 8) for value in days)
    if len(days) <= _MOST_PERIODS and not has_times:
        return {value: value for value in days}
    for form in _PERIODS:
        labels = {value: day.strftime(form) if form else str(day) for value, day in days.items()}
        if len(set(labels.values())) <= _MOST_PERIODS:
            break
    return labels


def _days(column: str, values: Collection[str]) -> dict[str, date]:
    """Parses the values as dates. Returns {} unless all parse, and unambiguously."""
    readers: list[Callable[[str], date]] = [_iso_day, *map(_reader_of, _FORMS)]
    if _ABOUT_TIME.search(column):
        readers.append(_numbered_day)
    elif all(map(str.isdigit, values)):  # A model's version may be called 20310106.
        return {}
    if "week" in column.lower() and all(map(_WEEK.fullmatch, values)):
        readers = [_numbered_week]
    readings = []
    for read in readers:
        with suppress(ValueError, OverflowError, OSError):
            readings.append({value: read(value) for value in values})
    if any(reading != readings[0] for reading in readings):
        log.warning(
            f'The dates in "{column}", such as {next(iter(values))}, may have the day or the month '
            "first, so they get no trend. Write them as 2031-12-25."
        )
        return {}
    return readings[0] if readings else {}


def _iso_day(text: str) -> date:
    if quarter := re.fullmatch(r"(\d{4})[- ]?Q([1-4])", text):
        return date(int(quarter[1]), 3 * int(quarter[2]) - 2, 1)
    return datetime.fromisoformat(text.partition("/")[0]).date()  # pandas writes a week as a/b.


def _reader_of(form: str) -> Callable[[str], date]:
    return lambda text: datetime.strptime(re.sub(r" \d+:\d\d.*", "", text), form).date()


def _numbered_week(text: str) -> date:
    *year, week = map(int, re.findall(r"\d+", text))
    return date.fromisocalendar(next(iter(year), _ANY_YEAR), 1, 1) + timedelta(weeks=week - 1)


def _numbered_day(text: str) -> date:
    """Reads a year, a spreadsheet's day, or the seconds or milliseconds since 1970."""
    if re.fullmatch(r"(?:19|20)\d\d", text):
        return date(int(text), 1, 1)
    if re.fullmatch(r"[3-6]\d{4}", text):
        return _SPREADSHEETS_DAY_0 + timedelta(int(text))
    if not re.fullmatch(r"\d{10}(?:\.\d+)?|\d{13}", text):
        raise ValueError(text)
    return datetime.fromtimestamp(int(text[:10]), UTC).date()
