"""An edit replaces a span of a summary. Applying it also mends the words around that span."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from factsum_jax.entities.support import Verdict

# Private-use characters that mark a deletion, and the start of new text, while editing.
MARKS = _GAP, _NEW = "\ue000", "\ue001"
_MENDS = (
    (f"{_GAP}(?:[ ,]*{_GAP})+", _GAP),
    (rf" ?\({_GAP}\)|, {_GAP},", _GAP),
    (rf"""(^\W*?|(?<!\S)["“‘(]){_GAP}[ ,]*""", rf"\1{_NEW}"),
    (rf"[ ,]*{_GAP}(?=[.;:!?)]|$)| ?{_GAP}(?=[,”])", ""),
    (f" ?{_GAP} ", f" {_NEW}"),
    (f" ?{_GAP}", ""),
)
_OPENS = re.compile(rf"""(^\W*?|[:,] ["“‘]){_NEW}([^\W\d]\w*)""")
_ARTICLE = re.compile(rf"(?:(?<![\w'’-])(a)|^(\W*A))n? {_NEW}(?=(.{{0,8}}))")
_VOWEL_SOUND = re.compile(
    r"[\"'“‘]?(?:(?!(?i:eu|uni(?![dmn])|us[eu]|ut[ei]|uk|one\b)|U[A-Z])(?i:[aeiou]|hour|honou?r|honest|heir)"
    r"|[FHLMNRSX][A-Z\d]{1,3}\b|8|1[18](?!\d))"
)


class Edit(NamedTuple):
    start: int
    end: int
    new: str
    kind: Literal["shortened", "generalised", "removed"]
    verdict: Verdict  # For the entity that is edited.


def sparing_the_stop(sentence: str, edit: Edit) -> Edit | None:
    """Keeps the dot of a sentence-final "U.S.". Returns None if it may or may not be final."""
    rest = sentence[edit.end :]
    if sentence[edit.end - 1] != "." or edit.new.endswith("."):
        return edit
    if not rest.strip("\"”’') "):
        return edit._replace(end=edit.end - 1)
    return None if rest.lstrip()[:1].isupper() else edit


def compatible(edits: Iterable[Edit]) -> list[Edit]:
    """Puts edits in order. Of two that overlap it keeps the first, or else the longer."""
    kept: list[Edit] = []
    for edit in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
        if not kept or kept[-1].end <= edit.start:
            kept.append(edit)
    return kept


def applied(sentence: str, edits: Sequence[Edit]) -> str:
    """Applies disjoint edits, and mends the first capital, the spaces and "a" or "an"."""
    has_capitals = not sentence.islower()
    for start, end, new, *_ in reversed(edits):
        sentence = sentence[:start] + (_NEW + new if new else _GAP) + sentence[end:]
    for pattern, mended in _MENDS:
        sentence = re.sub(pattern, mended, sentence)

    def with_capital(found: re.Match[str]) -> str:
        return found[1] + (
            found[2].capitalize() if has_capitals and found[2].islower() else found[2]
        )

    def with_article(found: re.Match[str]) -> str:
        return (found[1] or found[2]) + ("n " if _VOWEL_SOUND.match(found[3]) else " ")

    return _ARTICLE.sub(with_article, _OPENS.sub(with_capital, sentence)).replace(_NEW, "")
