"""Cuts a text into passages of words: its sentences, or overlapping windows of a long one.

Labelled text is cut in the same way, whatever tokens it came in, so that training sees what
tagging will.
"""

from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import regex

from factsum_jax.entities.strict.words import UNSPACED

LONGEST = 128  # Words in a passage.
_MARGIN = 16  # Words at the edge of a window, which only give context.

_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}\xad]--[{UNSPACED}]]"
WORD = regex.compile(
    rf"""(?:\p{{Lu}}\.){{2,8}}  # U.S.
    |\d{{1,20}}(?:[.,:]\d{{1,20}}){{1,8}}(?!{_LETTER})
    |{_LETTER}{{1,64}}
    |['’][sS]\b
    |[^\s\p{{Cf}}]""",
    regex.V1 | regex.X,
)
# A missed end does little harm. One after "Calif." or "проф." would, so short words do not count.
_END = regex.compile(
    r"""[\r\n。！？]
    |[.!?…](?<=(?:\p{L}{6}|\b[a-z]{3,5}|\d{4}|[)"»”]).)["»”')]?(?=\s+["«“(]?\p{Lu})""",
    regex.X,
)


class Passage(NamedTuple):
    words: list[regex.Match]
    own: range  # An entity that starts at any other word is left to the window beside it.


def sentence_ends(text: str) -> Iterator[int]:
    return chain((found.end() for found in _END.finditer(text)), [len(text)])


def passages(text: str) -> Iterator[Passage]:
    start = 0
    for end in sentence_ends(text):
        rest = WORD.finditer(text, start, end, concurrent=False)
        words: list[regex.Match] = []
        first = 0
        while len(words := words + list(islice(rest, LONGEST + 1 - len(words)))) > LONGEST:
            yield Passage(words[:LONGEST], range(first, LONGEST - _MARGIN))
            words, first = words[LONGEST - 2 * _MARGIN :], _MARGIN
        if words:
            yield Passage(words, range(first, len(words)))
        start = end
