"""Takes out what points at other text, and states nothing: citations, footnotes, list numbers."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from factsum_jax.entities.reading.edits import Edit, replacing

_CITED = r"(?:(?i:doc|document|source|passage|ref|cite|citation|context)s?[ :_#]{0,2})?\d{1,3}"
_CITATION = re.compile(
    rf"""(?P<interval>(?:CI|IQR|[Rr]ange|interval)\b[^\[\n]{{0,12}}\[)
    |\ ?(?:\[\[?(?:\^[\w-]{{1,20}}|{_CITED}(?:\ ?[-–,;]\ ?{_CITED}){{0,20}})\]\]?
    (?:\([^()\s]{{1,2000}}\)|:\ +https?://\S+)?
    |【\d{{1,3}}(?::\d{{1,3}})?(?:†[^】\n]{{0,80}})?】|\ue200cite[\w\ue202]{{0,200}}\ue201)""",
    re.X,
)
_SUPERSCRIPT = re.compile(r"[⁻⁰¹²³⁴-⁹]+(?:[,˒–-][⁰¹²³⁴-⁹]+)*")
_POWER_OF_TEN = re.compile(r"(?<![\d.,])10\Z")
_SHORT_WORD = re.compile(r"(?<![^\W\d])[^\W\d]{1,2}\Z")  # Such as the "km" of "km²".
# Text from a PDF has its footnote marks on the line: "in 2019.8 It is", "widely used.8 It is".
_AFTER_A_STOP = re.compile(r"\.(\d{1,3}(?:[,–-]\d{1,3}){0,5})(?=\s+[A-Z][a-z]*\b|\s*\Z)")
_ENDS_A_SENTENCE = re.compile(r"(?:\b(?i:in|since|until) (?:[A-Z]\w+ )?(?:19|20)\d\d|[a-z]{4})\Z")
_ODD_LETTER = re.compile("[\xad\u200b\u2060\ufeff０-９Ａ-Ｚａ-ｚ\U0001d400-\U0001d7ff]")

_NUMBERED = re.compile(r"\d{1,3}(?:(?:\.\d){1,2}\.?|[.):])(?=[ \t]+\S|(?<=:)\s)")
_MAY_COUNT = re.compile(r"1(?<!\d1)[.):]\s|\n[ \t]*\(?\d{1,3}[.):]\s")
_OPENS_A_LINE = re.compile(r"(?:\A|\n)[ \t]*\(?\Z")
_OPENS_A_SENTENCE = re.compile(r"(?:[.!?:;,]|\band)[ \t]+\(?\Z| \(\Z")
_IS_A_STEP = re.compile(r"(?:\A|\n|[.!?] )[ \t]*[^\W\d]{2,12}[ _#]?\Z")
_NEXT_WORD = re.compile(r"\s*(\S*)")


def plain_letters(text: str) -> Iterable[Edit]:
    """Takes out invisible characters, and reads wide or bold letters as ordinary ones."""
    return () if text.isascii() else replacing(_ODD_LETTER, _plain, text)


def _plain(found: re.Match[str]) -> str:
    return unicodedata.normalize("NFKC", found[0]) if found[0].isalnum() else ""


def citations(text: str) -> Iterable[Edit]:
    if not any(mark in text for mark in "[【\ue200"):
        return ()
    return replacing(_CITATION, lambda found: found["interval"] or "", text)


def superscripts(text: str) -> Iterator[Edit]:
    """Writes a power of ten as "10^9", and leaves a unit's square. Any other marks a footnote."""
    for found in () if text.isascii() else _SUPERSCRIPT.finditer(text):
        start, end = found.span()
        if _is_before(_POWER_OF_TEN, text, start):
            yield start, end, "^" + unicodedata.normalize("NFKC", found[0])
        elif found[0] not in ("²", "³") or not _is_before(_SHORT_WORD, text, start):
            yield start, end, ""


def footnotes_on_the_line(text: str) -> Iterator[Edit]:
    for found in _AFTER_A_STOP.finditer(text):
        if _is_before(_ENDS_A_SENTENCE, text, found.start()):
            yield *found.span(1), ""


def list_numbers(text: str) -> Iterator[Edit]:
    """Takes out the numbers of items, as in "2. ", "(2) ", "2.1 " and "Step 2:".

    They must count, from 1 or from one line to another, or "Pain score: 8. No fever." would be one.
    """
    if not _MAY_COUNT.search(text):
        return
    found = [
        (one, int(re.split("[.):]", one[0])[0]), _is_before(_OPENS_A_LINE, text, one.start()))
        for one in _NUMBERED.finditer(text)
    ]
    on_lines, counted = {value for one, value, opens_line in found if opens_line}, {0}
    for one, value, opens_line in found:
        start, end = one.span()
        after = _NEXT_WORD.match(text, end, end + 40)
        assert after
        counts = value - 1 in counted or (opens_line and value + 1 in on_lines)
        if one[0][-1] == ":":
            is_marker = counts and (opens_line or _is_before(_IS_A_STEP, text, start))
        elif one[0][:-1].isdecimal():
            is_marker = counts and (opens_line or _is_before(_OPENS_A_SENTENCE, text, start))
        else:
            is_marker = opens_line and value in counted - {0} and after[1].istitle()
        if is_marker:
            counted.add(value)
            is_a_label = one[0][-1] == ":" and not opens_line
            start -= text[start - 1 : start] == "("
            yield start, end - 1 if is_a_label else after.start(1), ""


def _is_before(pattern: re.Pattern[str], text: str, at: int) -> bool:
    return pattern.search(text, max(at - 40, 0), at) is not None
