"""Places an unsupported entity in its sentence's parse, for the rules that take it out."""

import re
from dataclasses import dataclass

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.recognisers.parse import Parse, Word
from factsum_jax.entities.repair.edit import Edit
from factsum_jax.entities.repair.monotonicity import STATISTIC, is_upward
from factsum_jax.entities.strict.lexicon import KINDS, OFFICES, word_set
from factsum_jax.entities.strict.words import WordIndex, key_of
from factsum_jax.entities.support import Verdict
from factsum_jax.entities.types import stock_label

_BELONGS_TO_SOMEONE = OFFICES | (KINDS - {"club"})
_BELONGS_TO_SOMEONE |= word_set(
    "capital military navy border coast embassy team squad side title record law election"
)


@dataclass(frozen=True)
class Mention:
    sentence: str
    parse: Parse
    verdict: Verdict
    root: int  # The index of the entity's head word.
    source: WordIndex

    @property
    def label(self) -> str:
        return stock_label(self.verdict.entity.label)

    @property
    def word(self) -> Word:
        return self.parse.words[self.root]

    @property
    def head(self) -> Word:
        return self.parse.words[self.word.head]

    @property
    def earlier(self) -> list[Word]:
        return [word for word in self.parse.words if word.end <= self.verdict.entity.start]

    @property
    def following(self) -> Word | None:
        return next((w for w in self.parse.words if w.start >= self.verdict.entity.end), None)

    @property
    def phrase(self) -> Span:
        """Returns the span of the entity and of all that describes it."""
        return self.parse.span(self.parse.phrase(self.root))

    @property
    def bare_end(self) -> int:
        """Returns where the entity ends, less any possessive."""
        entity = self.verdict.entity
        return entity.start + len(re.sub(r"['’]s?$", "", entity.text))

    @property
    def follows_a_name(self) -> bool:
        """Says whether a proper noun precedes the entity."""
        return any(word.tag.startswith("NNP") for word in self.earlier)

    def may_lose(self, span: Span, described: int, until: int | None = None) -> bool:
        """Says whether the sentence stays true without `span`, which modifies word `described`."""
        return is_upward(self.sentence, self.parse, described, span, until or len(self.sentence))

    def comes_twice(self, word: Word) -> bool:
        """Says whether the sentence repeats a word, whose uses the entity may distinguish."""
        stem = word.text.lower().removesuffix("s")
        return sum(other.text.lower().removesuffix("s") == stem for other in self.parse.words) > 1

    def is_known_as_the(self, noun: str) -> bool:
        """Says whether "the" and this noun alone would still refer to the same thing.

        The source must use the noun. After another name, "the coach" would seem to be that name's.
        """
        key = key_of(noun)
        if re.search(rf"\b(?:former|old|future) (?:\S+ ){{0,3}}{re.escape(noun)}\b", self.sentence):
            return False  # "Lee's former club" is still a club.
        if key in _BELONGS_TO_SOMEONE and self.follows_a_name:
            return False
        is_there = self.source.runs(["the", key] if self._is_in_a_subject else [key])
        return bool(is_there) and not STATISTIC.fullmatch(noun)

    @property
    def _is_in_a_subject(self) -> bool:
        subjects = (at for at, w in enumerate(self.parse.words) if w.relation.startswith("nsubj"))
        return any(self.root in self.parse.phrase(at) for at in subjects)

    def removal(self, span: Span, new: str = "") -> Edit | None:
        """Returns an edit that replaces `span`, unless that would split a word or a quotation."""
        start, end = min(span[0], self.verdict.entity.start), max(span[1], self.verdict.entity.end)
        text = self.sentence[start:end]
        around = self.sentence[max(start - 1, 0) : start] + self.sentence[end : end + 1]
        is_unpaired = text.count('"') % 2 or text.count("(") != text.count(")")
        if is_unpaired or re.search(r"[\w/–-]", around):
            return None
        return Edit(start, end, new, "removed", self.verdict)
