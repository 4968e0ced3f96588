"""Places an unsupported entity in its sentence's parse, for the rules that take it out."""

import re
from dataclasses import dataclass

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.recognisers.parse import Parse, Word
from factsum_jax.entities.repair.edit import Edit
from factsum_jax.entities.support import Verdict
from factsum_jax.entities.types import stock_label

_LIMITING = re.compile(
    r"(?i)first|only|best|worst|most|least|but|except|unless|without|no|not|n['’]t|never|none|nor"
    r"|neither|nobody|nothing|den(?:y|ies|ied)|fail(?:s|ed)?|refus(?:e|es|ed)"
)


@dataclass(frozen=True)
class Mention:
    sentence: str
    parse: Parse
    verdict: Verdict
    root: int  # This is the entity's word that its others depend on.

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
        """Lists the sentence's words before the entity."""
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

    def removal(self, span: Span, new: str = "") -> Edit | None:
        """Returns an edit that replaces `span`, unless that would split a word or a quotation."""
        start, end = min(span[0], self.verdict.entity.start), max(span[1], self.verdict.entity.end)
        text = self.sentence[start:end]
        around = self.sentence[max(start - 1, 0) : start] + self.sentence[end : end + 1]
        is_unpaired = text.count('"') % 2 or text.count("(") != text.count(")")
        if is_unpaired or re.search(r"[\w/–-]", around):
            return None
        return Edit(start, end, new, "removed", self.verdict)


def is_limiting(word: Word) -> bool:
    """Says whether a word makes later details part of the claim.

    "The biggest bank in Peru" is not "the biggest bank", and "will not play in Lima" is not "will
    not play".
    """
    is_superlative = word.relation == "amod" and word.text.islower() and word.text.endswith("est")
    return is_superlative or _LIMITING.fullmatch(word.text) is not None
