"""Cuts sentences out of plain text, Markdown or HTML, and leaves no stray markup."""

import re
from collections.abc import Iterator, Sequence, Set

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.cutting.outline import Outline
from factsum_jax.entities.reading.edits import Edit

_PAIRED = re.compile(r"\*\*|<(/?)(?!(?:br|hr|img|n|q|s)\b)([a-z]\w*)[^<>]*>", re.I)
_ITALIC = re.compile(r"(?<![*\w])\*\w[^*\n]*+(?<=\S)\*(?![*\w])")
_LONGEST_ITALIC = 2000  # Characters.
_LABEL = re.compile(r"(?:\*\*)?\w[\w/&'’-]*(?: [\w/&'’-]+){0,3}(?::\*\*|\*\*:|:) +(?=\S)")
_SPACE_AFTER = re.compile(r"\s*\n|[ \t]*")  # Stops before the next line's indent.


def prose_edits(
    text: str, sentences: Sequence[Span], dropped: Set[int]
) -> tuple[list[Edit], set[int]]:
    """Returns the edits that drop these sentences, and the indices of all that are removed."""
    outline = Outline(text, sentences)
    gone, spans = outline.with_dependants(dropped), list[Span]()
    for block in outline.blocks:
        # Keep an item's marker and label if any of its sentences is kept.
        opening = _LABEL.match(text, block.prefix.end(), sentences[block.sentences[0]][1])
        earliest = 0 if gone.issuperset(block.sentences) else (opening or block.prefix).end()
        for at in filter(gone.__contains__, block.sentences):
            start, end = max(sentences[at][0], earliest), sentences[at][1]
            if spans and not text[spans[-1][1] : start].strip():
                start = spans.pop()[0]
            spans.append((start, end))
    return sorted([*(removal(text, *span) for span in spans), *_renumbering(outline, gone)]), gone


def removal(text: str, start: int, end: int) -> Edit:
    """Removes a span and the smaller gap beside it. It keeps a "**" or tag whose partner stays."""
    closers, openers = _unpaired(text, start, end)
    first, found = start, _SPACE_AFTER.match(text, end)
    while first and text[first - 1].isspace():
        first -= 1
    last = found.end() if found else end
    gap = max(text[first:start], text[end:last], key=lambda gap: gap.count("\n"))
    is_at_an_end = not (first and text[last : last + 1])
    return first, last, closers + ("" if is_at_an_end else gap) + openers


def _unpaired(text: str, start: int, end: int) -> tuple[str, str]:
    """Returns a span's unmatched closing markup, and its unmatched opening markup."""
    line = text.rfind("\n", 0, start) + 1
    is_in_bold = text.count("**", line, start) % 2
    closers, opened = "", list[re.Match[str]]()
    for mark in _PAIRED.finditer(text, start, end):
        if opened and opened[-1][2] == mark[2] and mark[1] != "":
            opened.pop()
        elif mark[1] or (mark[0] == "**" and is_in_bold):
            closers, is_in_bold = closers + mark[0], is_in_bold and bool(mark[1])
        else:
            opened.append(mark)
    openers = (m[0] for m in opened if text.find(f"</{m[2]}>" if m[2] else "**", end) >= 0)
    star = text.rfind("*", line, start)  # Only this can open italics that reach into the span.
    nearby = _ITALIC.finditer(text, start if star < 0 else star, end + _LONGEST_ITALIC)
    italics = [found.span() for found in nearby]
    closes = any(first < start < last <= end for first, last in italics)
    opens = any(start <= first < end < last for first, last in italics)
    return "*" * closes + closers, "".join(openers) + "*" * opens


def _renumbering(outline: Outline, gone: set[int]) -> Iterator[Edit]:
    """Closes the gaps in each list whose numbers count up."""
    lists: dict[object, tuple[int, int]] = {}  # By style: (last number, items removed).
    for block in outline.blocks:
        if not block.prefix["number"]:
            continue
        style = block.prefix.group("indent", "hashes", "opening")
        number, (last, lost) = int(block.prefix["number"]), lists.get(style, (0, 0))
        lost *= number == last + 1
        if gone.issuperset(block.sentences):
            lost += 1
        elif lost and (
            block.prefix["marker"] or block.prefix["step"] or block.sentences[0] not in gone
        ):
            yield *block.prefix.span("number"), str(number - lost)
        lists[style] = number, lost
