"""Removes citations, footnote marks and list numbers, which would be taken for figures."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from factsum_jax.entities.reading.edits import Edit, replacing

_SOURCE = r"(?i:doc|document|source|passage|ref|cite|citation|context)s?[ :_#]{0,2}"
_CITED = rf"(?:(?:{_SOURCE}){{1,2}}|S)?\d{{1,3}}"
_CITATION = re.compile(
    rf"""\ ?(?:\[\[?(?:\^[\w-]{{1,20}}|{_CITED}(?:\ ?[-–,;]\ ?{_CITED}){{0,20}})\]\]?
    (?:\([^()\s]{{1,2000}}\)|:\ +https?://\S+)?
    |\({_SOURCE}\d{{1,3}}(?:,\ (?:p\.\ )?{_CITED}){{0,20}}\)
    |【\d{{1,3}}(?::\d{{1,3}})?(?:†[^】\n]{{0,80}})?】|\ue200cite[\w\ue202]{{0,200}}\ue201)""",
    re.X,
)
_MAY_CITE = re.compile(rf"[\[【\ue200]|\({_SOURCE}")
_BEFORE_DATA = re.compile(r"(?:=|(?:CI|IQR|[Rr]ange|interval)\b[^\[\n]{0,12})\Z|(\d+)[\d.]*\Z")
_SUPERSCRIPT = re.compile(r"[⁻⁰¹²³⁴-⁹]+(?:[,˒–-][⁰¹²³⁴-⁹]+)*")
_BASE = re.compile(r"(?<![\d.,])(?:10|2)\Z")
_SHORT_WORD = re.compile(r"(?<![^\W\d])[^\W\d]{1,2}\Z")  # Such as the "km" of "km²".
# Text from a PDF has footnote numbers inline: "in 2019.8 It is", "widely used.8 It is".
_AFTER_A_STOP = re.compile(r"\.(\d{1,3}(?:[,–-]\d{1,3}){0,5})(?=\s+[A-Z][a-z]*\b|\s*\Z)")
_ENDS_A_SENTENCE = re.compile(r"(?:\b(?i:in|since|until) (?:[A-Z]\w+ )?(?:19|20)\d\d|[a-z]{4})\Z")
_ODD_LETTER = re.compile(
    "[\xa0\u2009\u202f\xad\u200b\u2060\ufeff０-９Ａ-Ｚａ-ｚ\U0001d400-\U0001d7ff]"
)

_NUMBERED = re.compile(r"\d{1,3}(?:(?:\.\d){1,2}\.?|[.):]|(?=\t))(?=[ \t]+\S|(?<=:)\s)")
_MAY_COUNT = re.compile(r"1(?<!\d1)(?:[.):]\s|\t)|\n[ \t]*\(?\d{1,3}[.):]\s")
_OPENS_A_LINE = re.compile(r"(?:\A|\n)[ \t]*\(?\Z")
_OPENS_AN_ITEM = re.compile(rf"{_OPENS_A_LINE.pattern}|(?:[.!?;,]|\band)[ \t]+\(?\Z| \(\Z")
_INDEX_COLUMN = re.compile(r"^(?:#|No\.?)\t", re.M)
_IS_A_STEP = re.compile(
    r"(?i)(?:\A|\n|[.!?] )[ \t]*(?:key )?(?:step|point|item|part|note|option|section|question|topic"
    r"|takeaway|finding|bullet|reason|tip|fact|sentence)[ _#]?\Z"
)
# Roman numerals ("II.") and keycap emoji are removed even if they do not count up.
_OTHER_MARKER = re.compile(
    r"^[ \t]*[IVX]{1,4}\. (?=[A-Z][a-z]+\b(?! [a-z]))|\d\ufe0f?\u20e3 ?", re.M
)


def plain_letters(text: str) -> Iterable[Edit]:
    """Removes invisible characters, and normalises Unicode spaces and wide or bold letters."""
    return () if text.isascii() else replacing(_ODD_LETTER, _plain, text)


def _plain(found: re.Match[str]) -> str:
    return (
        unicodedata.normalize("NFKC", found[0]) if found[0].isalnum() else " " * found[0].isspace()
    )


def citations(text: str) -> Iterator[Edit]:
    for found in _CITATION.finditer(text) if _MAY_CITE.search(text) else ():
        if not _is_data(found):
            yield *found.span(), ""


def _is_data(found: re.Match[str]) -> bool:
    """Says whether brackets hold values, as in "x = [8, 5]", "CI [12, 18]" and "54 [41-63]"."""
    if not (before := _BEFORE_DATA.search(found.string, max(found.start() - 24, 0), found.start())):
        return False
    inside = list(map(int, re.findall(r"\d{1,3}", found[0])))
    return not before[1] or (len(inside) == 2 and inside[0] < int(before[1]) < inside[1])


def superscripts(text: str) -> Iterator[Edit]:
    """Writes "10⁹" as "10^9", keeps "km²", and drops any other superscript as a footnote."""
    for found in () if text.isascii() else _SUPERSCRIPT.finditer(text):
        start, end = found.span()
        if _is_before(_BASE, text, start):
            yield start, end, "^" + unicodedata.normalize("NFKC", found[0])
        elif found[0] not in ("²", "³") or not _is_before(_SHORT_WORD, text, start):
            yield start, end, ""


def footnotes_on_the_line(text: str) -> Iterator[Edit]:
    for found in _AFTER_A_STOP.finditer(text):
        if _is_before(_ENDS_A_SENTENCE, text, found.start()):
            yield *found.span(1), ""


def list_numbers(text: str) -> Iterator[Edit]:
    """Removes list numbering, as in "2. ", "(2) ", "2.1 ", "Step 2:" and a "#" column.

    A number must stand where a list item starts, so "Deaths: 1. Injured: 2." is kept. It must also
    be part of a count. A number n is part of one if n is 1, if n - 1 was removed earlier, or if n
    starts a line and n + 1 starts another item.
    """
    if not _MAY_COUNT.search(text):
        return
    found = [(one, int(re.split("[.):]", one[0])[0])) for one in _NUMBERED.finditer(text)]
    openers = {value for one, value in found if _is_before(_OPENS_AN_ITEM, text, one.start())}
    counted, has_an_index = {0}, _INDEX_COLUMN.search(text) is not None
    for one, value in found:
        start, end = one.span()
        opens_line, after = _is_before(_OPENS_A_LINE, text, start), text[end : end + 40]
        counts = value - 1 in counted or (opens_line and value + 1 in openers)
        if one[0].isdecimal():
            is_marker = counts and opens_line and has_an_index
        elif one[0][-1] == ":":
            is_marker = counts and (opens_line or _is_before(_IS_A_STEP, text, start))
        elif one[0][:-1].isdecimal():
            opens_a_list = value == 1 and 2 in openers and text.endswith(": ", 0, start)
            is_marker = counts and (opens_a_list or _is_before(_OPENS_AN_ITEM, text, start))
        else:
            is_marker = opens_line and value in counted - {0} and after.lstrip()[:1].isupper()
        if is_marker:
            counted.add(value)
            is_a_label = one[0][-1] == ":" and not opens_line
            spaces = len(after) - len(after.lstrip(" "))
            yield start - text.endswith("(", 0, start), end - 1 if is_a_label else end + spaces, ""


def other_list_markers(text: str) -> Iterable[Edit]:
    return replacing(_OTHER_MARKER, "", text) if "\u20e3" in text or "II. " in text else ()


def _is_before(pattern: re.Pattern[str], text: str, at: int) -> bool:
    return pattern.search(text, max(at - 40, 0), at) is not None
