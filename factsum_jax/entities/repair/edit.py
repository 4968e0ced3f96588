"""An edit replaces a span of a summary. Applying it also mends the words around that span."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from factsum_jax.entities.support import Verdict

_ARTICLE = re.compile(r"(?<![\w'’-])([Aa])n? $")
_VOWEL_SOUND = re.compile(
    r"[\"'“‘]?(?:(?!(?i:eu|uni|us[eu]|ut[ei]|uk|one\b)|U[A-Z])(?i:[aeiou]|hour|honou?r|honest|heir)"
    r"|[FHLMNRSX][A-Z\d]{1,3}\b|8|1[18](?!\d))"
)
_OPENING = "\"'“‘([ \t-*•"


class Edit(NamedTuple):
    start: int
    end: int
    new: str
    kind: Literal["shortened", "generalised", "removed"]
    verdict: Verdict  # This is on the unsupported entity that the edit is for.


def compatible(edits: Iterable[Edit]) -> list[Edit]:
    """Puts edits in order. Of two that overlap it keeps the first, or else the longer."""
    kept: list[Edit] = []
    for edit in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
        if not kept or kept[-1].end <= edit.start:
            kept.append(edit)
    return kept


def applied(sentence: str, edits: Sequence[Edit]) -> str:
    """Makes compatible edits, and keeps the first capital, the spaces and "a" or "an" right."""
    for start, end, new, *_ in reversed(edits):
        before, after = sentence[:start], new + sentence[end:]
        is_first = not before.strip(_OPENING)
        if not new and (is_first or before[-1] in '"“‘('):
            after = after.lstrip(" ,") if is_first or after[1:2].isalnum() else after
        elif not new and not after[:1].isalnum():
            before = before.rstrip(" ")
        if not new and before.endswith(",") and after[:1] in (",", ".", ""):
            before = before[:-1]
        if is_first and not sentence.islower():
            after = after[:1].upper() + after[1:]
        if not new and after.startswith(" ") and _ARTICLE.search(f"{before} "):
            before, after = f"{before} ", after[1:]
        sentence = _ARTICLE.sub(r"\1n " if _VOWEL_SOUND.match(after) else r"\1 ", before) + after
    return sentence
