"""Tells apart the numbers that state nothing: list markers, codes, idioms and word counts."""

from collections.abc import Iterable

from factsum_jax.entities.figures.figure import Figure
from factsum_jax.entities.figures.numerals import Text

_AFTER_AN_IDIOM = ("hand", "party", "parties", "guess", "thing", "opinion")  # As in "second-hand".


def markers(text: Text, places: Iterable[int]) -> set[int]:
    """Returns the places of the numbers that mark a list's items, or cite a source as "[1]" does.

    After a colon a marker must count up from 1, or "Pain score: 8. No fever." would have one.
    """
    words, found, last = text.words, set(), 0
    for at in places:
        is_subsection = words[at].startswith(f"{max(last, 1)}.") and text.written(at + 1).istitle()
        if is_subsection and text.opens_line(at) and words[at + 1] not in text.language.scales:
            found.add(at)  # As in "2.1 Budget".
        if not words[at].isdecimal() or len(words[at]) > 2 or not text.is_attached(at + 1):
            continue
        value, before, mark = int(words[at]), words[at - 1], words[at + 1]
        if text.is_attached(at + 2) and words[at + 2][0].isdecimal():
            continue
        if mark == ".":
            is_marker = text.opens_line(at) and words[at + 2] not in ("", "\n")
            is_marker &= text.language.is_english or words[at + 2] not in text.language.months
            is_next = before == "." or value in (1, last + 1)
            is_marker |= is_next and text.opens_sentence(at) and words[at + 2].isalpha()
        elif mark == ")":
            is_free = before == "(" or text.opens_sentence(at) or before in (",", "and")
            is_marker = text.opens_line(at) or before == "." or (is_free and value in (1, last + 1))
        else:  # As in "Step 1:".
            is_heading = mark == ":" and before.isalpha() and text.opens_sentence(at - 1)
            is_marker = (is_heading and value in (1, last + 1)) or (before, mark) == ("[", "]")
        if is_marker:
            found.add(at)
            last = value
    return found


def is_in_a_code(text: Text, at: int) -> bool:
    """Says whether digits are part of a name, as in "B12" and "COVID-19"."""
    before = at - 1 - text.is_hyphen(at - 1)
    if not text.is_attached(at) or not text.words[before].isalpha():
        return False
    if before < at - 1:
        is_upper = text.written(before).isupper() and text.words[before] not in ("am", "pm")
        is_titled = text.written(before).istitle() and not text.opens_sentence(before)
        is_titled &= text.words[before] != "mid"
        is_a_date = text.words[before] in {*text.language.months, *text.language.short_months}
        return is_upper or (is_titled and not is_a_date) or text.words[before] == "covid"
    is_currency = bool(text.language.symbols.ending(text.words, at)[0])
    return not is_currency and text.written(before) not in ("x", "mid", "q", "v")


def is_idiom(text: Text, figure: Figure) -> bool:
    """Says whether a number word is a pronoun or a turn of speech, as in "one day" or "the two"."""
    words, at = text.words, figure.first
    word, before, after = words[at], words[at - 1], words[figure.stop]
    if not text.language.is_english:  # Its word for one is its indefinite article.
        return at in text.foreign and text.foreign[at].value == 1 and figure.stop == at + 1
    if words[at : figure.stop] in (["one"], ["one", "day"], ["one", "night"], ["zero"]):
        return True
    if words[at : figure.stop] == ["first"]:  # It counts in "her first win", and not in "at first".
        return before not in ("his", "her", "its", "their")
    if figure.stop > at + 1:
        return False
    if word == "two":
        return before in ("the", "these", "those")
    if figure.label == "ORDINAL":
        is_unit = word == "second" and before in ("per", "split", "every", "one")
        is_compound = words[text.past_hyphen(at + 1)] in _AFTER_AN_IDIOM
        return is_unit or is_compound or (after == "," and text.opens_sentence(at))
    return False


def is_word_count(text: Text, figure: Figure) -> bool:
    """Says whether a number is a summary's remark on its own length."""
    words, first = text.words, figure.first
    if "takeaways" in words[figure.stop : figure.stop + 2] or (
        words[figure.stop] in ("key", "main", "bullet") and words[figure.stop + 1] == "points"
    ):
        return True
    if words[text.past_hyphen(figure.stop)] in ("word", "words"):
        about = ("summary", "summarized", "summarised", "count", "(", "[")
        return text.has_nearby(about, first - 10, figure.stop + 4)
    return "word count" in " ".join(words[max(first - 3, 0) : first])
