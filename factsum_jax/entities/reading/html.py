"""Removes HTML tags and a decoder's special tokens, and unescapes HTML entities."""

import html
import re
from collections.abc import Iterable

from factsum_jax.corpus import markers
from factsum_jax.entities.reading.edits import BREAK, Edit, replacing

# Only known tags are removed, so that text such as "<Norway>" is kept.
_INLINE = "a|abbr|b|cite|code|del|em|font|i|img|ins|mark|small|span|strong|sub|sup|u"
_BLOCK = "blockquote|body|caption|div|h[1-6]|hr|html|li|ol|p|pre|section|table|ul"
REASONING = "think|thinking|thought|reasoning|analysis|scratchpad"
_WRAPPER = f"summary|answer|output|details|{REASONING}"
_ATTRIBUTES = r"""(?:\s+[\w:-]+=(?:"[^"<]*"|'[^'<]*'|[^\s<>]+))*+\s*/?"""
TAG = re.compile(
    rf"""<sup>(?P<raised>[-−\d,]{{1,20}})</sup>
    |</?(?:(?:{_INLINE}){_ATTRIBUTES}>|(?P<block>{_BLOCK}|{_WRAPPER}){_ATTRIBUTES}>[ \t]*)
    |<(?P<row>/?tr|/?t[dh]|/?thead|/?tbody){_ATTRIBUTES}>\s*""",
    re.I | re.X,
)
_IN_A_ROW = {"tr": "\n| ", "/td": " | ", "/th": " | "}
_RAISED = str.maketrans("0123456789-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻")
_ENTITY = re.compile(r"&#?\w{1,32};")
_ROW = re.compile(r"^[ \t]*\|.*", re.M)
_LINE_BREAK = re.compile(r"<br ?/?>")


def breaks_in_cells(text: str) -> Iterable[Edit]:
    """Keeps a table's row on one line, by turning a cell's `<br>` into "; "."""
    rows = _ROW.finditer(text) if "<br" in text else ()
    return (edit for row in rows for edit in replacing(_LINE_BREAK, "; ", text, *row.span()))


def decoder_markers(text: str) -> Iterable[Edit]:
    if not any(mark in text for mark in "<[_"):
        return ()
    return replacing(markers.RUN, lambda run: markers.gap(run, BREAK), text)


def tags(text: str) -> Iterable[Edit]:
    return replacing(TAG, _in_place_of, text) if "<" in text else ()


def entities(text: str) -> Iterable[Edit]:
    return replacing(_ENTITY, lambda found: html.unescape(found[0]), text)


def _in_place_of(tag: re.Match[str]) -> str:
    if tag["raised"]:
        return tag["raised"].translate(_RAISED)
    return _IN_A_ROW.get(tag["row"].lower(), "") if tag["row"] else BREAK * bool(tag["block"])
