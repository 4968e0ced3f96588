"""Places an unsupported entity in its sentence's parse, for the rules that take it out."""

import re
from dataclasses import dataclass

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.recognisers.parse import Parse, Word
from factsum_jax.entities.repair.edit import Edit
from factsum_jax.entities.support import Verdict
from factsum_jax.entities.types import stock_label

_LIMITING = re.compile(
    r"(?i)first|only|best|worst|most|least|fewer|less|but|except|unless|all|any|every(?:one|body)?"
    r"|without|no|not|n['’]t|never|none|nor|neither|nobody|nothing|den(?:y|ies|ied)|fail(?:s|ed)?"
    r"|refus(?:e|es|ed)|ban(?:s|ned|ning)?|prohibit(?:s|ed)?|outlaw(?:s|ed)?|illegal"
)
_LIMITS_NOTHING = re.compile(r"(?i)first[- ]half|all-")
_COMPARISON = re.compile(r"\bthan (?:in|at|on|[A-Z])")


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

    def is_limited(self, described: int, apart_from: Word | None = None) -> bool:
        """Says whether the claim about word `described` would be wider without the entity.

        "The biggest bank in Peru" is not "the biggest bank", and "will not play in Lima" is not
        "will not play". Later words count before the verb too: "Kent schools will not open" is not
        "schools will not open", though "a Kent school" is still "a school".
        """
        words, entity = self.parse.words, self.verdict.entity
        verb = next(word for at, word in enumerate(words) if self.parse.is_root(at))
        is_general = entity.end < verb.start and not self.parse.children(described, "det", "poss")
        end = len(self.sentence) if is_general else max(entity.end + 1, words[described].start)
        near = (w for w in words if w.start <= end and w not in (apart_from, self.word))
        return any(map(self._limits, near)) or _COMPARISON.search(self.sentence) is not None

    def _limits(self, word: Word) -> bool:
        if word.relation == "amod" and word.text.islower() and word.text.endswith("est"):
            return True
        is_exempt = _LIMITS_NOTHING.match(self.sentence, word.start)
        return not is_exempt and _LIMITING.fullmatch(word.text) is not None

    def comes_twice(self, word: Word) -> bool:
        """Says whether the sentence has this word again, so that the entity tells the two apart."""
        return sum(other.text.lower() == word.text.lower() for other in self.parse.words) > 1

    def removal(self, span: Span, new: str = "") -> Edit | None:
        """Returns an edit that replaces `span`, unless that would split a word or a quotation."""
        start, end = min(span[0], self.verdict.entity.start), max(span[1], self.verdict.entity.end)
        text = self.sentence[start:end]
        around = self.sentence[max(start - 1, 0) : start] + self.sentence[end : end + 1]
        is_unpaired = text.count('"') % 2 or text.count("(") != text.count(")")
        if is_unpaired or re.search(r"[\w/–-]", around):
            return None
        return Edit(start, end, new, "removed", self.verdict)
