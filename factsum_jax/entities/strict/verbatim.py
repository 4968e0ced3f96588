"""Finds a name that a text spells exactly as the summary does, without indexing the text.

This is a fast path: the full rules accept all of its matches, and may find more.
"""

import re

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.strict import places
from factsum_jax.entities.strict.words import read_name
from factsum_jax.entities.support import EVIDENCE, Match
from factsum_jax.entities.types import MISSED, NAMES

_PLAIN_NAME = re.compile(r"(?:[Tt]he )?([A-Z][A-Za-z]+(?: [A-Za-z]{2,}){0,7})(?:['’]s)?")
_AFTER = re.compile(r"[ ,;:)]|\.(?:\s|$)|['’]s |$")
_BEFORE = ("", " ", "\n", "(", '"', "“")
# These detect a place name inside a longer one, as in "New York" and "Guinea Bissau".
_CAPITAL_BEFORE = re.compile(r"""(?:[A-Z][^\s,;]*|['’]s)[\s"“(]*\Z""")
_WORD_AFTER = re.compile(r"(?:['’]s|\.)?\s+(\w+)")
LONGEST_SCANNED = 50_000  # Characters. A longer text is indexed once, not scanned for every name.
_MOST_PLACES = 4 * EVIDENCE


def verbatim(entity: str, text: str, label: str | None) -> Match | None:
    plain = _PLAIN_NAME.fullmatch(entity)
    if not plain or label not in (*NAMES, MISSED) or len(text) > LONGEST_SCANNED:
        return None
    name, spans, start = plain[1], list[Span](), -1
    for _ in range(_MOST_PLACES):
        if (start := text.find(name, start + 1)) < 0:
            break
        end = start + len(name)
        is_whole = text[start - 1 : start] in _BEFORE and _AFTER.match(text, end)
        if is_whole and (label not in ("GPE", "NORP", MISSED) or _stands_alone(text, start, end)):
            spans.append((start, end))
    return Match((entity,), tuple(spans[:EVIDENCE]), whole=True) if spans else None


def _stands_alone(text: str, start: int, end: int) -> bool:
    if _CAPITAL_BEFORE.search(text, max(start - 30, 0), start):
        return False
    after = _WORD_AFTER.match(text, end)
    return not after or not places.is_country(
        tuple(read_name(f"{text[start:end]} {after[1]}").keys)
    )
