"""Joins the lines of a paragraph that was wrapped to a width, as in a quoted email or a PDF."""

import re
from collections.abc import Iterator

from factsum_jax.entities.dictionary import is_ordinary
from factsum_jax.entities.reading.edits import Edit

_LINE_END = re.compile(r"\n(?<![.\n]\n)(?:> ?){0,8} {0,8}(?=[\w$£€(\"“])")
_UNSTOPPED = re.compile(r"[\w,%$£€&-]\Z")
_OPENS_A_BLOCK = re.compile(r"\(?\d{1,3}[.)]\s|[a-z][.)]\s|(?:[\w.'’-]+ ){0,2}[\w.'’-]+ ?:(?!\d)")
_NEEDS_MORE = re.compile(r"(?:,|\b(?:an?|the|of|by|to|in|on|at|for|from|with|and|or|than))\Z")
_ROW_OR_HEADING = re.compile(r"^\s*(?:#|```)|[|\t]|^[^\s,]*+,\S*+$")
_FINISHED = re.compile(r"""[.!?]["'”’)]*\s*$""")
_WIDTHS = range(30, 160)  # Characters.
# A line counts as wrapped only if it, plus the next line's first word, is at least this share of
# the next line's length. The share is under 1 to allow for proportional fonts.
_FULL = 0.8


def wrapped_lines(text: str) -> Iterator[Edit]:
    for found in _LINE_END.finditer(text):
        first, end = text.rfind("\n", 0, found.start()) + 1, found.end()
        line = text[first : found.start()].removesuffix("\r").removesuffix(" ")
        start = first + len(line)
        following = text[end : stop if (stop := text.find("\n", end)) > 0 else None]
        if not _is_wrapped(line, following):
            continue
        if line[-1] == "-" and line[-2:-1].isalnum():  # Drop the hyphen only if it splits one word.
            yield start - _is_one_word(line, following), end, ""
        else:
            yield start, end, " "


def _is_wrapped(line: str, following: str) -> bool:
    if not _UNSTOPPED.match(line[-1:]) or any(map(_ROW_OR_HEADING.search, (line, following))):
        return False
    if _NEEDS_MORE.search(line[-8:]) and not line.istitle():
        return len(line) in _WIDTHS or not _OPENS_A_BLOCK.match(following)
    if _OPENS_A_BLOCK.match(following) or (
        _ends_in_a_number(line) and _ends_in_a_number(following)
    ):
        return False
    if following[0].islower():
        return True
    # If the next word would have fitted on this line, the break is deliberate.
    is_full = len(line) + len(following.split()[0]) >= _FULL * len(following)
    is_prose = 2 * sum(word.islower() for word in line.split()) > len(line.split())
    goes_on = ". " in line or ". " in following or _FINISHED.search(following[-8:]) is not None
    is_in_a_figure = line[-1].isdigit() or not following[0].isalpha()
    return len(line) in _WIDTHS and is_full and (is_prose or is_in_a_figure) and goes_on


def _ends_in_a_number(line: str) -> bool:
    return line.rstrip(" \r)%")[-1:].isdigit()


def _is_one_word(line: str, following: str) -> bool:
    head, tail = line[:-1].rpartition(" ")[2], re.split(r"\W", following)[0]
    return tail.islower() and (is_ordinary(head + tail) or not is_ordinary(tail))
