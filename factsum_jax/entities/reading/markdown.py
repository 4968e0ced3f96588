"""Removes Markdown's markup: whatever lies between the text nodes that pulldown-cmark finds.

Words that the parser would drop, such as a supposed link definition, are kept.
"""

import re
from collections.abc import Iterable, Iterator

from factsum_jax.entities.reading.edits import BREAK, Edit, replacing

# A whole answer is often in a code fence, so a fence's content is read as Markdown.
_FENCE_OR_BULLET = re.compile(
    r"^(?:[ \t]*+(?:```|~~~)[a-z]{0,12}[ \t]*\r?$|([ \t]*+)(?:[•‣▪◦●][ \t]*|–[ \t]+))", re.M
)
_MAY_OPEN_A_BLOCK = re.compile(r"\n[ \t]*+(?:[-+>=]|\d{1,9}[.)][ \t])")
# Hide these from the parser, which would see markup in "M*A*S*H", ">5 mg", a "<" or a tab.
_NOT_A_MARK = re.compile(r"(?<=[^\W_])\*(?=[^\W_])|>(?==?\d)|<|\t(?!\s{0,8}+(?:[-*+]|\d+\.) )")
_ADDRESS = r"\]\([^\s]*|\]\[[^\]\n]*\]|\[[^\]\n]{1,200}\]:[ \t]*\S*://\S*"
_IN_A_GAP = re.compile(rf"{_ADDRESS}|([^\W_](?:[^\n\]]*[^\W_])?[.):]? ?)")
_LEFT_OVER = re.compile(r"\*\*+")


def fences_and_bullets(text: str) -> Iterable[Edit]:
    if not any(mark in text for mark in ("```", "~~~", *"•‣▪◦●–")):
        return ()
    return replacing(_FENCE_OR_BULLET, lambda m: "" if m[1] is None else f"{m[1]}- ", text)


def markdown(text: str) -> Iterator[Edit]:
    if not any(mark in text for mark in (*"*_`#\\", "](")) and not _MAY_OPEN_A_BLOCK.search(
        f"\n{text}"
    ):
        return
    import pyromark  # Imported late: a bare accelerator image lacks it.

    # The parser's offsets are in bytes, so give it ASCII.
    plain = _NOT_A_MARK.sub("?", text).encode("ascii", "replace").decode()
    done, is_new_block = 0, False
    for event, place in pyromark.events_with_range(plain):
        start, end = place["start"], place["end"]
        kind, content = next(iter(event.items())) if isinstance(event, dict) else (event, None)
        if kind in ("Text", "Code") and start >= done:
            ticks = (end - start - len(plain[start:end].strip("`"))) // 2 if kind == "Code" else 0
            yield from _gap(text, done, start + ticks, is_new_block)
            done, is_new_block = end - ticks, False
        elif kind == "Start":
            is_new_block |= content in ("Item", "Paragraph") or "Heading" in str(content)[:10]
    yield from _gap(text, done, len(text), True)


def unpaired_emphasis(text: str) -> Iterable[Edit]:
    """Removes the "**" that Markdown does not parse as emphasis, as in "**Plan:**rest"."""
    return replacing(_LEFT_OVER, " ", text) if "**" in text else ()


def _gap(text: str, start: int, end: int, is_new_block: bool) -> Iterator[Edit]:
    """Replaces the markup between two text nodes with white space, and keeps any words."""
    for found in _IN_A_GAP.finditer(text, start, end):
        if found[1]:
            yield start, found.start(), _separator(text[start : found.start()], is_new_block) or " "
            start, is_new_block = found.end(), False
    yield start, end, _separator(text[start:end], is_new_block)


def _separator(marks: str, is_new_block: bool) -> str:
    if "\n" not in marks:
        return " " * (" " in marks and not is_new_block)
    return BREAK if is_new_block else "\n"
