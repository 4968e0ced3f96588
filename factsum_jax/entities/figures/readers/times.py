"""Reads times of day. "3 pm" is "15:00", and a time with no "am" or "pm" may be either."""

from factsum_jax.entities.figures.figure import AS_WRITTEN, UNIT_UNSAID, Exact, Fact, Figure
from factsum_jax.entities.figures.readers.numerals import Numeral, Text
from factsum_jax.entities.figures.readers.pairs import Parts
from factsum_jax.entities.figures.tokens import DASHES, Phrases

HOUR = "hour"  # The kind of fact that "at 7" gives.
NAMED_HOURS = {"noon": 12, "midday": 12, "midnight": 0}
_HALVES = Phrases(
    (phrase, half)
    for half, phrases in {
        "am": "am, a.m, a.m., a m, in the morning, this morning",
        "pm": "pm, p.m, p.m., p m, in the afternoon, in the evening, this evening, tonight",
        "": "o'clock, o’clock, o clock, uhr",
    }.items()
    for phrase in phrases.split(", ")
)
_ALSO_PROSE = ("in", "this", "tonight")  # "7 tonight" is a time only after "at".
_OFFSETS = Phrases({"half past": 30, "quarter past": 15, "quarter after": 15, "quarter to": -15})


def read_named_time(text: Text, at: int) -> Figure:
    return Figure("TIME", at, at + 1, clock(NAMED_HOURS[text.words[at]], 0, is_sure=True))


def read_time(text: Text, number: Numeral) -> Figure | None:
    """Reads "3 pm", "3.30pm", "15:30", "three o'clock" and "3-5 pm"."""
    if not (found := _hour_and_minute(text, number)):
        return None
    hour, minute, stop = found
    offsets, first = _OFFSETS.ending(text.words, number.first)
    is_hour = number.is_whole and 1 <= hour <= 12 and text.words[first - 1] in ("at", "a", ":", "")
    if offsets and is_hour and not text.language.units.starting(text.words, stop)[0]:
        hour, minute = divmod(60 * hour + offsets[0], 60)
        return Figure("TIME", first, stop, clock(hour, minute, is_sure=False))
    halves, end = _HALVES.starting(text.words, stop)
    if halves == [""] and (later := _HALVES.starting(text.words, end))[0]:
        halves, end = later  # As in "8 o'clock tonight".
    if halves and (text.words[stop] not in _ALSO_PROSE or text.words[number.first - 1] == "at"):
        return Figure("TIME", number.first, end, _in_half(hour, minute, halves[0]))
    if text.words[number.stop] == ":" and stop > number.stop:
        is_sure = hour > 12 or text.words[number.first].startswith("0")
        return Figure("TIME", number.first, stop, clock(hour, minute, is_sure))
    other = text.numeral(stop + 1) if text.words[stop] in (*DASHES, "to") else None
    if other and (last := _hour_and_minute(text, other)):
        halves, end = _HALVES.starting(text.words, last[2])
        if halves and text.words[last[2]] not in _ALSO_PROSE:
            both = clock(hour, minute, is_sure=False), _in_half(*last[:2], halves[0])
            return Figure("TIME", number.first, end, Parts(both))
    return None


def _hour_and_minute(text: Text, number: Numeral) -> tuple[int, int, int] | None:
    words, stop = text.words, number.stop
    if number.value >= 25 or number.scale > 1 or number.is_ordinal:
        return None
    hour, minute = int(number.value), int(number.value % 1 * 100)
    if words[stop] == ":" and text.is_attached(stop + 1) and len(words[stop + 1]) == 2:
        minute, stop = text.whole_number(stop + 1) or 0, stop + 2
        stop += 2 * (
            words[stop] == ":" and text.is_attached(stop + 1) and words[stop + 1].isdecimal()
        )
    elif words[number.first].isalpha() and (spoken := text.numeral(stop)):
        minute, stop = int(spoken.value), spoken.stop
    return (hour, minute, stop) if minute < 60 else None


def _in_half(hour: int, minute: int, half: str) -> Exact:
    if not half or hour > 12:
        return clock(hour, minute, is_sure=hour > 12)
    return clock(hour % 12 + 12 * (half == "pm"), minute, is_sure=True)


def clock(hour: int, minute: int, is_sure: bool) -> Exact:
    """Returns a time's meaning. `is_sure` says that am or pm is known."""
    minutes = (60 * hour + minute) % 1440
    on_dial: Fact = ("time on a dial", minutes % 720)
    unsure: Fact = ("time in either half", minutes % 720)
    hours = [] if minute else [hour % 12 or 12, hour]  # "At 3" matches "3 o'clock".
    gives: list[Fact] = [on_dial, *((AS_WRITTEN, n) for n in hours)]
    asks: list[Fact] = [(kind, n) for n in hours for kind in (HOUR, UNIT_UNSAID)]
    if is_sure:
        return Exact([("time", minutes), *gives], [[("time", minutes), unsure, *asks]])
    return Exact([unsure, *gives], [[on_dial, *asks]])
