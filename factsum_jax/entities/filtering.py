"""The entity filter drops each summary sentence that names something the source does not."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from factsum_jax.corpus.recipe import SentenceRule
from factsum_jax.corpus.spans import Span
from factsum_jax.entities.recognisers.recogniser import Recogniser
from factsum_jax.entities.sentences import sentence_spans
from factsum_jax.entities.support import Matcher, Verdict, judge


class Reference(NamedTuple):
    """Holds a summary, with its sentences and the verdict on each of its entities."""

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
    starts, ends = ([span[side] for span in reference.sentences] for side in (0, 1))
    # An entity that runs over a line end belongs to both sentences.
    places = [
        range(bisect_right(ends, entity.start), bisect_left(starts, entity.end))
        for entity, _ in reference.verdicts
    ]
    unsupported = defaultdict(list)
    for (entity, match), own in zip(reference.verdicts, places, strict=True):
        for at in () if match.supported else own:
            unsupported[at].append(entity.text)
    sentences = [reference.text[start:end] for start, end in reference.sentences]
    kept = [sentence for at, sentence in enumerate(sentences) if at not in unsupported]
    dropped = [(sentences[at].strip(), unsupported[at]) for at in sorted(unsupported)]
    pairs = zip(reference.verdicts, places, strict=True)
    left = [verdict for verdict, own in pairs if unsupported.keys().isdisjoint(own)]
    return Filtered("".join(kept).strip() if dropped else reference.text, left, len(kept), dropped)
