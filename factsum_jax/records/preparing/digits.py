"""Rewrites a source's number words as digits, for corpora whose references use digits.

A transcript says "seventy six" where the note says "76". A model converts that badly, and the
unlikelihood loss would push it to copy half, as in "a seventy-year-old". It copies digits well.
Only the model's input changes: summaries are still checked against the original document.
"""

import re
from collections.abc import Sequence
from functools import partial

from text_to_num import text2num

from factsum_jax.corpus.examples import Pair
from factsum_jax.entities.reading.edits import PlainText, replacing

_SMALL = """one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"""
_CARDINAL = "|".join(_SMALL.split())
# An ordinal belongs to the run too, so that "twenty first" is left whole.
_ORDINAL = r"first|second|third|(?:four|fif|six|seven|eigh|nin|hundred|thousand)ths?"
_MORE = rf"(?= (?:{_CARDINAL})\b)"
_LATER = rf"(?:hundred|thousand)(?: and{_MORE})?|(?:point|[mb]illion(?: and)?){_MORE}"
_LATER += f"|{_CARDINAL}|{_ORDINAL}"
# "thirty one-milligram tablets" may mean 30 or 31. With "-milligram" in the match, text2num rejects
# it, and the words stay unchanged.
_OF_A_UNIT = rf"\s+(?:{_CARDINAL})-(?!(?:{_LATER}|year-old)\b)\w+"
_SCALES = "hundred", "thousand", "illion"
_NO_TAIL = "".join(f"(?<!{word} )(?<!{word} and )" for word in _SCALES)  # Not mid-number.
_RUN = rf"{_NO_TAIL}\b(?:{_CARDINAL})(?:{_OF_A_UNIT}|(?:-|\s+)(?:{_LATER}))*\b"
# This finds a run of English words for numbers. A capital inside a sentence would be a name's.
NUMBER_WORDS = rf"(?!(?<=\w )[A-Z])(?i:{_RUN})"
_DIGITS = re.compile(r"\d+")
_ENOUGH = 0.05  # The share of pairs for `needs_digits`. News corpora have a tenth of this.


def as_digits(found: re.Match[str]) -> str:
    """Writes a number of ten or more in digits, and leaves any other run of words as it is."""
    try:
        value = text2num(found[0].lower(), "en")
    except ValueError:
        return found[0]
    return str(value) if value >= 10 and found[0][1:].islower() else found[0]


def in_digits(document: str) -> PlainText:
    return PlainText(document).edited(partial(replacing, re.compile(NUMBER_WORDS), as_digits))


def needs_digits(pairs: Sequence[Pair]) -> bool:
    """Says whether many references have a number in digits that their document spells out."""

    def converts(pair: Pair) -> bool:
        absent = {*_DIGITS.findall(pair.summary)} - {*_DIGITS.findall(pair.document)}
        return bool(absent and absent & {*_DIGITS.findall(in_digits(pair.document).text)})

    return sum(map(converts, pairs)) >= _ENOUGH * len(pairs)
