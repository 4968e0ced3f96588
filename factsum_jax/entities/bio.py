"""BIO labels: mark each mention, in the source, of an entity that belongs in the summary."""

import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.substrings import occurrences

OUTSIDE, BEGIN, INSIDE = 0, 1, 2
UNLABELLED = -1  # Special tokens and padding, which carry no loss.


def mentions(fragments: Iterable[str], source: str) -> list[Span]:
    """Whole-word occurrences. One in lower case needs a lower-case fragment: "us" is not "US"."""
    return [
        (start, end)
        for fragment in fragments
        for start, end in occurrences(fragment, source)
        if not _in_word(source, start - 1)
        and not _in_word(source, end)
        and (fragment.islower() or not source[start:end].islower())
    ]


def bio_labels(spans: Iterable[Span], tokens: Sequence[Span]) -> list[int]:
    """A label for each token. Of overlapping mentions the longest wins, then the leftmost."""
    starts, ends = [start for start, _ in tokens], [end for _, end in tokens]
    labels = [OUTSIDE] * len(tokens)
    for start, end in sorted(set(spans), key=lambda span: (span[0] - span[1], span[0])):
        first, stop = bisect_right(ends, start), bisect_left(starts, end)
        if first < stop and all(label == OUTSIDE for label in labels[first:stop]):
            labels[first:stop] = [BEGIN] + [INSIDE] * (stop - first - 1)
    return labels


def cut_labels(labels: Sequence[int], length: int) -> list[int]:
    """The first `length` labels. A mention that the cut splits loses its tags."""
    whole = length
    while whole < len(labels) and labels[whole] == INSIDE:
        whole -= 1
    return [*labels[:whole], *[OUTSIDE] * (length - whole)]


def tagged_spans(labels: Iterable[int]) -> set[Span]:
    """The token spans that labels mark. An I that continues nothing opens one, as in conlleval."""
    spans: list[Span] = []
    for position, label in enumerate(labels):
        if label == INSIDE and spans and spans[-1][1] == position:
            spans[-1] = (spans[-1][0], position + 1)
        elif label in (BEGIN, INSIDE):
            spans.append((position, position + 1))
    return set(spans)


def _in_word(text: str, offset: int) -> bool:
    """Letters, digits and combining accents are parts of words. An emoji's selector is not."""
    if not 0 <= offset < len(text) or text[offset] in "\ufe0e\ufe0f\u20e3":
        return False
    return unicodedata.category(text[offset])[0] in "LNM"
