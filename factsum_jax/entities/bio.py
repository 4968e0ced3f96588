"""BIO labels mark each mention, in the source, of an entity that belongs in the summary."""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.substrings import searchable

OUTSIDE, BEGIN, INSIDE = 0, 1, 2
UNLABELLED = -1  # Special tokens and padding, which carry no loss.


def mentions(fragments: Iterable[str], source: str) -> Iterator[Span]:
    """Yields whole-word matches in order, skipping lower-case ones of a capitalised fragment."""

    def of(fragment: str) -> Iterator[Span]:
        for start, end in searchable(source).whole_words(fragment):
            if fragment.islower() or not source[start:end].islower():  # "us" is not "US".
                yield start, end

    return heapq.merge(*map(of, set(fragments)))


def bio_labels(spans: Iterable[Span], tokens: Sequence[Span]) -> list[int]:
    """Labels each token. Of overlapping mentions the longest wins, then the leftmost."""
    starts, ends = [start for start, _ in tokens], [end for _, end in tokens]
    labels = [OUTSIDE] * len(tokens)
    for start, end in sorted(set(spans), key=lambda span: (span[0] - span[1], span[0])):
        first, stop = bisect_right(ends, start), bisect_left(starts, end)
        if first < stop and all(label == OUTSIDE for label in labels[first:stop]):
            labels[first:stop] = [BEGIN] + [INSIDE] * (stop - first - 1)
    return labels


def cut_labels(labels: Sequence[int], length: int) -> list[int]:
    """Returns the first `length` labels. A mention that the cut splits loses its tags."""
    whole = length
    while whole < len(labels) and labels[whole] == INSIDE:
        whole -= 1
    return [*labels[:whole], *[OUTSIDE] * (length - whole)]


def tagged_spans(labels: Iterable[int]) -> set[Span]:
    """Returns the labelled token spans. A stray I opens one, as in conlleval."""
    spans: list[Span] = []
    for position, label in enumerate(labels):
        if label == INSIDE and spans and spans[-1][1] == position:
            spans[-1] = (spans[-1][0], position + 1)
        elif label in (BEGIN, INSIDE):
            spans.append((position, position + 1))
    return set(spans)
