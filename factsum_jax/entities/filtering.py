"""The entity filter drops each summary sentence that names something the source does not."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from factsum_jax.corpus.recipe import SentenceRule
from factsum_jax.corpus.spans import Span
from factsum_jax.entities.examiner import Examiner, with_figures
from factsum_jax.entities.sentences import sentence_spans
from factsum_jax.entities.support import Verdict, count_supported


class Reference(NamedTuple):
    """Holds a summary, with its sentences and the verdict on each of its entities."""

    text: str
    sentences: list[Span]
    verdicts: list[Verdict]


class Dropped(NamedTuple):
    """Holds a sentence that the filter drops. Offsets count in the whole summary."""

    text: str
    start: int
    verdicts: list[Verdict]

    @property
    def unsupported(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if not verdict.match.supported]


class Filtered(NamedTuple):
    text: str  # Empty when no sentence is left, and the pair is dropped.
    verdicts: list[Verdict]  # On the entities that are left. Offsets count in `text`.
    kept: int  # Sentences.
    dropped: list[Dropped]


def read_references(
    summaries: Sequence[str],
    sources: Sequence[str],
    examiner: Examiner,
    matcher: str,
    rule: SentenceRule,
    figures: bool = False,
) -> list[Reference]:
    starts: list[list[int]] = [[]] * len(summaries)
    if rule == "split":
        starts = examiner.recogniser.sentence_starts(summaries)
    references = []
    for text, source, listing, cuts in zip(
        summaries, sources, examiner.listings(summaries, sources), starts, strict=True
    ):
        verdicts = examiner.verdicts(listing, source, matcher, every_mention=True)
        if figures:
            verdicts = with_figures(verdicts, examiner.figure_verdicts(listing, source))
        sentences = sentence_spans(text, rule, [entity for entity, _ in verdicts], cuts)
        references.append(Reference(text, sentences, verdicts))
    return references


def filter_reference(reference: Reference) -> Filtered:
    starts, ends = ([span[side] for span in reference.sentences] for side in (0, 1))
    # An entity that runs over a line end belongs to both sentences.
    places = [
        range(bisect_right(ends, entity.start), bisect_left(starts, entity.end))
        for entity, _ in reference.verdicts
    ]
    by_sentence = defaultdict(list)
    for verdict, own in zip(reference.verdicts, places, strict=True):
        for at in own:
            by_sentence[at].append(verdict)
    failed = {at for at, own in by_sentence.items() if count_supported(own) < len(own)}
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
        verdict.moved(-shifts[own.start] - indent)
        for verdict, own in zip(reference.verdicts, places, strict=True)
        if failed.isdisjoint(own)
    ]
    return Filtered(text.strip(), left, len(kept), dropped)
