"""Finds entities from a list of terms."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.entities.recognisers.finder import Entity, Finder
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict.russian import lemmas
from factsum_jax.entities.strict.words import WordIndex, key_of

_LONGEST = 32  # Words in a term.


class Term(NamedTuple):
    text: str
    label: str
    place: str  # The file and row, for messages.


class TermFinder(Finder):
    """Matches whole words, ignoring accents, Russian endings, and hyphens versus spaces."""

    def __init__(self, name: str, version: str, terms: Iterable[Term]) -> None:
        self.name, self.version, labels = name, version, dict[str, None]()
        # A trie of words. The key None holds the terms that end at a node.
        self._tree: dict[str | None, Any] = {}
        self._forms: dict[str, dict[str, None]] = {}  # The terms' words, by each lemma.
        for term in terms:
            words, node = WordIndex(term.text), self._tree
            if not 0 < len(words) <= _LONGEST:
                raise InputError(
                    f"{term.place}: a term has 1 to {_LONGEST} words, not {len(words)}. Change it."
                )
            for key, word in zip(words.keys, words.written, strict=True):
                node = node.setdefault(key, {})
                for lemma in lemmas(word):
                    self._forms.setdefault(key_of(lemma), {})[key] = None
            if not (known := [t for t, _ in node.setdefault(None, []) if t.text == term.text]):
                node[None].append((term, words))
            elif known[0].label != term.label:
                raise InputError(
                    f"{term.place}: {term.text!r} is {term.label} here and {known[0].label} "
                    "earlier. Keep one."
                )
            labels[term.label] = None
        self.labels = list(labels)

    def entities(self, texts: Sequence[str]) -> list[list[Entity]]:
        return [list(self._found(WordIndex(text))) for text in texts]

    def _found(self, text: WordIndex) -> Iterator[Entity]:
        """Yields the terms in a text, from the left, taking the longest at each word."""
        keys = [
            {key: None}
            | {k: None for form in lemmas(word) for k in self._forms.get(key_of(form), ())}
            for key, word in zip(text.keys, text.written, strict=True)
        ]
        taken = 0
        for first in range(len(text)):
            nodes, found = [self._tree], list[Entity]()
            for last in range(first, len(text)):
                nodes = [node[key] for node in nodes for key in keys[last] if key in node]
                if not nodes:
                    break
                ending = (entry for node in nodes for entry in node.get(None, ()))
                found += filter(None, (_mention(t, words, text, first) for t, words in ending))
            longest = max(found, key=lambda entity: len(entity.text), default=None)
            if longest and longest.start >= taken:
                yield longest
                taken = longest.end


def _mention(term: Term, words: WordIndex, text: WordIndex, first: int) -> Entity | None:
    """Returns the term at word `first`, if the punctuation and the case there agree with it."""
    if not all(
        text.continues(first + at) or not words.continues(at) for at in range(1, len(words))
    ):
        return None
    start, end = text.span((first, first + len(words)))
    # The term's leading and trailing symbols must match too, as in "C++".
    before, after = words.gap(0), words.gap(len(words)).removesuffix(".")
    if not text.text.endswith(before, 0, start) or not text.text.startswith(after, end):
        return None
    start, end = start - len(before), end + len(after)
    written = text.text[start:end]
    # "visa" is not "Visa", and "It" is not "IT".
    is_ordinary = written.islower() or (is_stop_word(written) and not written.isupper())
    if is_ordinary and len(words) == 1 and written != term.text and not term.text.islower():
        return None
    return Entity(written, term.label, start, end)
