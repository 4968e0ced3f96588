"""Repairs whole summaries, sentence by sentence, and keeps a list of the changes."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from factsum_jax.entities.cutting.outline import PREFIX
from factsum_jax.entities.filtering import Reference
from factsum_jax.entities.recognisers.parse import Parse
from factsum_jax.entities.recognisers.recogniser import Recogniser
from factsum_jax.entities.repair.edit import MARKS, Edit, applied, compatible, sparing_the_stop
from factsum_jax.entities.repair.remove import without
from factsum_jax.entities.repair.shorten import shortened
from factsum_jax.entities.support import Verdict

_LONGEST_SENTENCE = 1000  # Characters. Longer sentences are not repaired.
# A list's marker and an item's label in bold are no part of the sentence that is parsed.
_OPENING = re.compile(rf"\s*{PREFIX.pattern}(?:\*\*[^*\n]+(?::\*\*|\*\*:)\s*)?")
# A quotation is never edited.
_QUOTATION = re.compile(r"""(?<!\w)(?:"[^"]*"?|“[^”]*”?|‘.*?’(?!\w)|'\w.*?'(?!\w))""")
_NOT_A_STATEMENT = re.compile(r"""[?*_`<>|\\[\]{}]|["']:""")  # A question, or text with markup.


class Change(NamedTuple):
    """Holds one repaired sentence. The edits' offsets are relative to it."""

    start: int  # The sentence's offset in the summary.
    before: str
    after: str
    edits: list[Edit]


class Repair(NamedTuple):
    text: str
    changes: list[Change]


class _Faulty(NamedTuple):
    """Holds a sentence and its unsupported entities, with offsets relative to it."""

    start: int
    text: str
    verdicts: list[Verdict]


def repair_references(
    references: Sequence[Reference], sources: Sequence[str], recogniser: Recogniser
) -> list[Repair]:
    """Edits out unsupported entities where a rule applies. Unjudged summaries are unchanged."""
    faulty = [list(_faulty_sentences(reference)) for reference in references]
    texts = [sentence.text for sentences in faulty for sentence in sentences]
    parses = iter(recogniser.parses(texts) if recogniser.lang == "en" else [Parse([])] * len(texts))
    repairs = []
    for reference, source, sentences in zip(references, sources, faulty, strict=True):
        changes = [_change(sentence, next(parses), source) for sentence in sentences]
        changes = [change for change in changes if change.edits]
        repairs.append(Repair(_rewritten(reference.text, changes), changes))
    return repairs


def _faulty_sentences(reference: Reference) -> Iterator[_Faulty]:
    starts, by_sentence = [start for start, _ in reference.sentences], defaultdict(list)
    for verdict in reference.verdicts:
        if not (verdict.match.supported or reference.unchecked):
            by_sentence[bisect_right(starts, verdict.entity.start) - 1].append(verdict)
    for at, verdicts in by_sentence.items():
        start, end = reference.sentences[at]
        opening = _OPENING.match(reference.text, start, end)
        start = opening.end() if opening else start
        text = reference.text[start:end].rstrip()
        moved = (verdict.moved(-start) for verdict in verdicts)
        inside = [v for v in moved if v.entity.start >= 0 and v.entity.end <= len(text)]
        if inside and len(text) <= _LONGEST_SENTENCE and not any(mark in text for mark in MARKS):
            yield _Faulty(start, text, inside)


def _change(sentence: _Faulty, parse: Parse, source: str) -> Change:
    text = sentence.text
    quotations = [found.span() for found in _QUOTATION.finditer(text)]
    is_plain = not _NOT_A_STATEMENT.search(text)
    found = (
        shortened(text, v, source) or (is_plain and without(text, parse, v, source))
        for v in sentence.verdicts
        if not any(start < v.entity.start < end for start, end in quotations)
        and not _NOT_A_STATEMENT.search(v.entity.text)
    )
    edits = compatible(filter(None, (sparing_the_stop(text, edit) for edit in found if edit)))
    return Change(sentence.start, text, applied(text, edits), edits)


def _rewritten(text: str, changes: Sequence[Change]) -> str:
    parts, done = list[str](), 0
    for change in changes:
        parts += text[done : change.start], change.after
        done = change.start + len(change.before)
    return "".join([*parts, text[done:]])
