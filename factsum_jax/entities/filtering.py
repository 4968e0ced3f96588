"""The entity filter: drop each summary sentence that names something the source does not."""

from collections.abc import Sequence
from typing import NamedTuple

from factsum_jax.corpus.recipe import SentenceRule
from factsum_jax.corpus.spans import Span
from factsum_jax.entities.match import Matcher
from factsum_jax.entities.recogniser import Recogniser
from factsum_jax.entities.sentences import sentence_spans
from factsum_jax.entities.support import Verdict, judge


class Reference(NamedTuple):
    """A summary, with its sentences and the verdict on each of its entities."""

    text: str
    sentences: list[Span]
    verdicts: list[Verdict]


class Filtered(NamedTuple):
    text: str  # Empty when no sentence is left, and the pair is dropped.
    verdicts: list[Verdict]  # On the entities that are left.
    kept: int  # Sentences.
    dropped: list[tuple[str, list[str]]]  # Each sentence, with its unsupported entities.


def read_references(
    summaries: Sequence[str],
    sources: Sequence[str],
    recogniser: Recogniser,
    matcher: Matcher,
    rule: SentenceRule,
) -> list[Reference]:
    entities = recogniser.entities(summaries)
    starts = recogniser.sentence_starts(summaries) if rule == "split" else [[]] * len(summaries)
    return [
        Reference(text, sentence_spans(text, rule, found, cuts), judge(found, source, matcher))
        for text, source, found, cuts in zip(summaries, sources, entities, starts, strict=True)
    ]


def filter_reference(reference: Reference) -> Filtered:
    kept, dropped = [], []
    left = list(reference.verdicts)
    for start, end in reference.sentences:
        # An entity that runs over a line end belongs to both sentences.
        held = [v for v in reference.verdicts if v.entity.start < end and start < v.entity.end]
        if unsupported := [v.entity.text for v in held if not v.match.supported]:
            dropped.append((reference.text[start:end].strip(), unsupported))
            left = [v for v in left if v.entity.start >= end or start >= v.entity.end]
        else:
            kept.append(reference.text[start:end])
    text = "".join(kept).strip() if dropped else reference.text
    return Filtered(text, left, len(kept), dropped)
