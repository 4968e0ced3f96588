"""Maps sentences from a summary's plain text (its `reading`) back to the original."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from factsum_jax.corpus import markers
from factsum_jax.corpus.recipe import SentenceRule
from factsum_jax.corpus.spans import Span
from factsum_jax.entities.cutting.sentences import sentence_spans
from factsum_jax.entities.reading.edits import PlainText
from factsum_jax.entities.recognisers.finder import Entity

# No sentence starts inside a table's row, a quotation or brackets, or after a list's letter.
_WHOLE = re.compile(
    r"""^[^\t\n]*+\t.*|(?<!\w)"(?=\S)[^"\n]*+"|“[^“”\n]*+”|\([^()\n]*+\)"""
    r"|^ *(?:\w|[ivxIVX]{2,4}|\d{1,3})[.)] +\S",
    re.M,
)
# These follow a sentence and belong to it: closing marks, citations, a decoder's markers, and the
# end of a string in JSON.
_CLOSERS = re.compile(
    rf"(?:\]\([^\s)]*\)|[*_`\]]|</\w+>| ?\[\^?\d[^\]\n]*\]| ?【[^】\n]*】"
    rf"""| ?(?:{markers.MARKER.pattern}))*(?:["'][\]}} ]*,)?"""
)
_REST_OF_THE_LINE = re.compile(r".*(?:\n[ |:]*-[-| :]*\|[-| :]*(?=\r?\n))?")  # With a table's rule.
_SPACE = re.compile(r"\s*")


def placed_sentences(
    text: str,
    reading: PlainText,
    rule: SentenceRule,
    entities: Sequence[Entity],
    splitter_starts: Sequence[int],
    reasoning: Sequence[Span] = (),
) -> list[Span]:
    """Returns each sentence's span in `text`, with its markup and any list marker.

    `entities` and `splitter_starts` have offsets in `reading`, and `reasoning` in `text`.
    """
    whole = [Entity(found[0], "", *found.span()) for found in _WHOLE.finditer(reading.text)]
    spans = sentence_spans(reading.text, rule, [*entities, *whole], splitter_starts)
    return placed(text, reading, spans, reasoning)


def placed(
    text: str, reading: PlainText, spans: Iterable[Span], reasoning: Sequence[Span] = ()
) -> list[Span]:
    """Maps spans of `reading` to spans of `text`, skipping blank ones."""
    words = [_words(text, reading, span) for span in spans if reading.text[slice(*span)].strip()]
    if not words:
        return []
    opening = max((end for _, end in reasoning if end <= words[0][0]), default=0)
    starts, ends = [max(opening, text.rfind("\n", 0, words[0][0]) + 1)], []
    for (_, end), (start, _) in pairwise(words):
        if line := text.rfind("\n", end, start) + 1:
            ends.append(_end_of(_REST_OF_THE_LINE, text, end, line))
            starts.append(line)
        else:
            ends.append(_end_of(_CLOSERS, text, min(end, start), start))
            starts.append(_end_of(_SPACE, text, ends[-1], start))
    ends.append(_end_of(_REST_OF_THE_LINE, text, words[-1][1], len(text)))
    return [(a, a + len(text[a:b].rstrip())) for a, b in zip(starts, ends, strict=True)]


def _words(text: str, reading: PlainText, span: Span) -> Span:
    part = reading.text[slice(*span)]
    first, last = span[1] - len(part.lstrip()), span[0] + len(part.rstrip()) - 1
    before, end = reading.span(last, last + 1)
    is_added = reading.text[last] == "." and "." not in text[before:end]  # `reading` added it.
    return reading.span(first, first + 1)[0], before if is_added else end


def _end_of(pattern: re.Pattern[str], text: str, start: int, end: int) -> int:
    found = pattern.match(text, start, end)
    return found.end() if found else start
