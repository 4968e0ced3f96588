"""The entity filter drops each summary sentence that names something the source does not.

Under `strict` a summary is checked just as `check` does it, and what is left of it passes `check`.
Any other matcher gets the paper's filter: one pass over the text as it is.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from factsum_jax.corpus.recipe import SentenceRule
from factsum_jax.corpus.spans import Span
from factsum_jax.entities.checker import STRICT, EntityChecker
from factsum_jax.entities.cutting.cut import cut
from factsum_jax.entities.cutting.places import placed_sentences
from factsum_jax.entities.cutting.sentences import sentence_spans
from factsum_jax.entities.doubts import Doubt, doubt_about
from factsum_jax.entities.reading.edits import Edit, PlainText
from factsum_jax.entities.reading.forms import SummaryForms
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.support import Verdict, count_supported
from factsum_jax.entities.types import stock_label
from factsum_jax.entities.verdict import summary_verdict

_PASSES = 8  # A summary that still fails after this many passes is dropped whole.
_HE_OR_SHE = re.compile(r"\b(?:[Hh]e|[Ss]he|His|Her)\b")
_POINTS_BACK = re.compile(r"[\W\d]*(?:Its?|They|Their|Th(?:is|at|ese|ose)|Both)\b")


class Reference(NamedTuple):
    text: str
    sentences: list[Span]
    verdicts: list[Verdict]
    doubt: Doubt | None = None
    unchecked: str = ""  # As in `SummaryVerdict`. Only `strict` sets it.

    @property
    def passes(self) -> bool:
        return not self.unchecked and count_supported(self.verdicts) == len(self.verdicts)


class Dropped(NamedTuple):
    """Holds a dropped sentence. Offsets refer to the whole summary."""

    text: str
    start: int
    verdicts: list[Verdict]
    reason: str = ""  # A key of `REASONS`, or "" if it is dropped for an unsupported entity.

    @property
    def unsupported(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if not verdict.match.supported]


REASONS = {
    "depends": "it cannot stand without a sentence that is dropped",
    "not_judged": "it cannot be judged",
    "empty": "it is only small talk",
    "cut_off": "it is reasoning that was cut off",
}


class Filtered(NamedTuple):
    text: str  # Empty when no sentence is left, and the pair is dropped.
    verdicts: list[Verdict]  # For the remaining entities, with offsets in `text`.
    kept: int  # Sentences.
    dropped: list[Dropped]


Read = Callable[[Sequence[str], Sequence[str]], list[Reference]]  # Takes summaries and sources.


def read_references(
    summaries: Sequence[str],
    sources: Sequence[str],
    checker: EntityChecker,
    matcher: str,
    rule: SentenceRule,
    figures: bool = False,
) -> list[Reference]:
    """Checks each summary against its source. Offsets refer to the original summary."""
    if matcher == STRICT:
        return _as_checked(summaries, sources, checker, rule, figures)
    references, listings = [], checker.listings(summaries, sources)
    starts = _splitter_starts(summaries, checker, rule)
    for text, source, listing, cuts in zip(summaries, sources, listings, starts, strict=True):
        verdicts = checker.verdicts(listing, source, matcher, every_mention=True)
        sentences = sentence_spans(text, rule, [entity for entity, _ in verdicts], cuts)
        doubt = doubt_about(text, source, checker.recogniser)
        references.append(Reference(text, sentences, verdicts, doubt))
    return references


def _as_checked(
    summaries: Sequence[str],
    sources: Sequence[str],
    checker: EntityChecker,
    rule: SentenceRule,
    counts_figures: bool,
) -> list[Reference]:
    every = list(map(SummaryForms.of, summaries))
    readings = [forms.reading for forms in every]
    listings = checker.listings([forms.checked for forms in every], sources, readings)
    starts = _splitter_starts([reading.text for reading in readings], checker, rule)
    references = []
    for text, source, forms, listing, cuts in zip(
        summaries, sources, every, listings, starts, strict=True
    ):
        verdict = summary_verdict(
            checker, forms, listing, source, counts_figures, every_mention=True
        )
        entities = [entity for entity, _ in listing.corrected + listing.figures]
        reading, reasoning = forms.answer or (forms.reading, [])
        sentences = placed_sentences(text, reading, rule, entities, cuts, reasoning)
        verdicts = in_original(verdict.entities, forms.origin, text)
        references.append(Reference(text, sentences, verdicts, verdict.doubt, verdict.unchecked))
    return references


def _splitter_starts(
    texts: Sequence[str], checker: EntityChecker, rule: SentenceRule
) -> list[list[int]]:
    return checker.recogniser.sentence_starts(texts) if rule == "split" else [[]] * len(texts)


def in_original(verdicts: list[Verdict], edited: PlainText, original: str) -> list[Verdict]:
    """Maps verdicts' offsets from an edited text back to the original."""
    spans = (edited.span(entity.start, entity.end) for entity, _ in verdicts)
    return [
        Verdict(Entity(original[start:end], entity.label, start, end), match)
        for (entity, match), (start, end) in zip(verdicts, spans, strict=True)
    ]


def filter_until_passing(
    references: Sequence[Reference], sources: Sequence[str], read: Read
) -> list[Filtered]:
    """Drops sentences until each summary passes, or nothing is left. One that passes is unchanged.

    What is left is checked again, since a recogniser may find other entities in the new context.
    """
    results = [Filtered(r.text, r.verdicts, len(r.sentences), []) for r in references]
    failing = {at: (r, PlainText(r.text)) for at, r in enumerate(references) if not r.passes}
    for count in range(_PASSES, 0, -1):
        left = {}
        for at, (reference, edited) in failing.items():
            rest, dropped = _one_pass(reference, edited, references[at].text, count == 1)
            dropped = sorted(results[at].dropped + dropped, key=lambda sentence: sentence.start)
            results[at] = Filtered("", [], 0, dropped)
            if rest:
                left[at] = rest
        if not left:
            break
        again = read([rest.text for rest in left.values()], [sources[at] for at in left])
        failing = {}
        for (at, rest), new in zip(left.items(), again, strict=True):
            if new.passes:
                kept = max(len(references[at].sentences) - len(results[at].dropped), 1)
                results[at] = Filtered(new.text, new.verdicts, kept, results[at].dropped)
            else:
                failing[at] = new, rest
    return results


def _one_pass(
    reference: Reference, edited: PlainText, original: str, is_last: bool
) -> tuple[PlainText | None, list[Dropped]]:
    """Returns the remaining text, if any, and the dropped sentences, placed in `original`."""
    text, sentences = reference.text, reference.sentences
    by_sentence = _by_sentence(reference)
    failed = _failed(by_sentence)
    edits, gone = list[Edit](), set(range(len(sentences)))
    if failed and not (reference.unchecked or is_last):
        edits, gone = cut(text, sentences, _with_pronouns(reference, by_sentence, failed))
    dropped = []
    for at in sorted(gone):
        start, end = edited.span(*sentences[at])
        sentence = original[start:end].lstrip()
        verdicts = in_original(by_sentence[at], edited, original)
        reason = reference.unchecked or ("" if at in failed else "depends")
        dropped.append(Dropped(sentence, end - len(sentence), verdicts, reason))
    return edited.edited(lambda _: edits) if len(gone) < len(sentences) else None, dropped


def _with_pronouns(
    reference: Reference, by_sentence: dict[int, list[Verdict]], failed: set[int]
) -> set[int]:
    """Returns `failed`, plus each sentence whose pronoun would then refer to the wrong thing."""
    gone, last_kept, has_lost_a_person = set(failed), "", False
    for at, (start, end) in enumerate(reference.sentences):
        people = [e for e, _ in by_sentence[at] if stock_label(e.label) == "PERSON"]
        if _HE_OR_SHE.search(reference.text, start, people[0].start if people else end):
            if last_kept and has_lost_a_person:
                gone.add(at)
        elif people:
            has_lost_a_person = at in gone and people[0].text.split()[-1] not in last_kept
        if last_kept and at - 1 in gone and _POINTS_BACK.match(reference.text, start, end):
            gone.add(at)
        if at not in gone:
            last_kept = reference.text[start:end]
    return gone


def _places(reference: Reference) -> list[range]:
    """Lists each entity's sentences. One that runs over a line end belongs to both."""
    starts, ends = ([span[side] for span in reference.sentences] for side in (0, 1))
    return [
        range(bisect_right(ends, entity.start), bisect_left(starts, entity.end))
        for entity, _ in reference.verdicts
    ]


def _by_sentence(reference: Reference) -> dict[int, list[Verdict]]:
    by_sentence = defaultdict(list)
    for verdict, indices in zip(reference.verdicts, _places(reference), strict=True):
        for at in indices:
            by_sentence[at].append(verdict)
    return by_sentence


def _failed(by_sentence: dict[int, list[Verdict]]) -> set[int]:
    return {at for at, each in by_sentence.items() if count_supported(each) < len(each)}


def filter_reference(reference: Reference) -> Filtered:
    """Drops failing sentences in one pass, as the paper does. The sentences must cover the text."""
    by_sentence = _by_sentence(reference)
    failed = _failed(by_sentence)
    kept, dropped, shifts, removed = [], [], [], 0
    for at, (start, end) in enumerate(reference.sentences):
        sentence = reference.text[start:end]
        shifts.append(removed)
        if at in failed:
            dropped.append(Dropped(sentence.strip(), end - len(sentence.lstrip()), by_sentence[at]))
            removed += len(sentence)
        else:
            kept.append(sentence)
    if not dropped:
        return Filtered(reference.text, reference.verdicts, len(kept), [])
    text = "".join(kept)
    indent = len(text) - len(text.lstrip())
    left = [
        verdict.moved(-shifts[indices.start] - indent)
        for verdict, indices in zip(reference.verdicts, _places(reference), strict=True)
        if failed.isdisjoint(indices)
    ]
    return Filtered(text.strip(), left, len(kept), dropped)
