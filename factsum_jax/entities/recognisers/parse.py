"""Holds a sentence's dependency parse as plain data, with no reference to spaCy."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from factsum_jax.corpus.spans import Span


class Word(NamedTuple):
    text: str
    start: int
    end: int
    relation: str  # The dependency label, such as "compound".
    head: int  # The root is its own head.
    tag: str = ""  # The part of speech, such as "NNS", if the pipeline has a tagger.


class Parse:
    def __init__(self, words: Sequence[Word]) -> None:
        self.words = words
        self._children: dict[int, list[int]] = defaultdict(list)
        for at, word in enumerate(words):
            if word.head != at:
                self._children[word.head].append(at)

    def children(self, at: int, *relations: str) -> list[int]:
        return [
            c for c in self._children[at] if not relations or self.words[c].relation in relations
        ]

    def root_of(self, span: Span) -> int | None:
        """Returns the word that all the span's others depend on, or None if it is not a phrase.

        For a run of modifiers, such as "Kelby Bay" in "a Kelby Bay farm", it is the last.
        """
        inside = [at for at, w in enumerate(self.words) if w.start < span[1] and span[0] < w.end]
        roots = [at for at in inside if self.words[at].head not in inside or self.is_root(at)]
        relations = {self.words[at].relation for at in roots}
        is_flat = roots and relations <= {"compound", "nmod", "amod", "nummod", "quantmod"}
        return roots[-1] if len(roots) == 1 or is_flat else None

    def is_root(self, at: int) -> bool:
        return self.words[at].head == at

    def phrase(self, at: int) -> list[int]:
        """Lists a word and all that depend on it, directly or not, in order."""
        found = [at]
        for word in found:
            found += self._children[word]
        return sorted(found)

    def span(self, words: Sequence[int]) -> Span:
        return self.words[words[0]].start, self.words[words[-1]].end
