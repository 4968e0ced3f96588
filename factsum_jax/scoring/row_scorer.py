"""Does the work for each row, on any core: finds the entities, judges them, and takes ROUGE."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from factsum_jax.corpus.chats.replies import Ending
from factsum_jax.corpus.examples import ScoringExample
from factsum_jax.entities.checker import STRICT, EntityChecker
from factsum_jax.entities.doubts import Doubt
from factsum_jax.entities.listing import Listing
from factsum_jax.entities.reading.edits import PlainText
from factsum_jax.entities.reading.reader import read_text
from factsum_jax.entities.reading.written import Written
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.recognisers.recogniser import Recognisers
from factsum_jax.entities.support import EVIDENCE, Match, Verdict, count_supported
from factsum_jax.entities.types import Types
from factsum_jax.entities.verdict import SummaryVerdict, summary_verdict
from factsum_jax.scoring.rouge import Rouge, in_lines, is_unsplit, rouge
from factsum_jax.settings.registry import MATCHERS
from factsum_jax.storage.paths import AnyPath


class MatcherVerdicts(NamedTuple):
    """Holds one matcher's verdicts on one summary. Without a reference, only the first has any."""

    in_source: list[Verdict]  # On the hypothesis's entities.
    in_reference: list[Verdict]  # On the same, each by the first reference that supports it.
    in_hypothesis: list[Verdict]  # On the entities of the reference that is best recalled.
    supporting: list[int]  # Which reference each of `in_reference` is by.
    recalled: int  # Which reference `in_hypothesis` is on.


class ScoredSummary(NamedTuple):
    """Holds all that was found about one system's summary of one document."""

    hypothesis: str  # As scored, so after any cleaning. Offsets count in this.
    verdicts: dict[str, MatcherVerdicts]  # By matcher.
    outcome: SummaryVerdict
    rouge: Rouge | None
    words: int  # Small talk is not counted.
    looks_like_chat: bool
    is_unsplit: bool  # Whether ROUGE-Lsum took several sentences for one, as they share a line.
    had_reasoning: bool  # Whether cleaning set any aside.

    @classmethod
    def from_plain(cls, plain: list[Any]) -> "ScoredSummary":
        """Rebuilds one from the lists that JSON makes of it."""
        hypothesis, by_matcher, (chosen, figures, counts, doubt, unchecked), scores, *facts = plain
        verdicts = {
            name: MatcherVerdicts._make([*map(_from_plain, lists), supporting, best])
            for name, (*lists, supporting, best) in by_matcher.items()
        }
        doubt = doubt and Doubt(*doubt)
        outcome = SummaryVerdict(
            _from_plain(chosen), _from_plain(figures), counts, doubt, unchecked
        )
        return cls(hypothesis, verdicts, outcome, scores and Rouge(*scores), *facts)

    def ended(self, ending: Ending) -> "ScoredSummary":
        """Takes in what only the file knows: that the request failed, or was cut off."""
        outcome = self.outcome._replace(unchecked=ending, doubt=None)
        return self._replace(outcome=outcome) if ending else self


@dataclass(frozen=True)
class RowScorer:
    ner: Recognisers
    types: Types | None
    glossary: AnyPath | None
    clean: bool = True
    rouge: bool = True
    split_sentences: bool = True

    def checker(self) -> EntityChecker:
        return EntityChecker(self.ner, self.types, self.glossary)

    def of_plain(self, rows: list[list[Any]]) -> list[list[ScoredSummary]]:
        return self([ScoringExample(*row) for row in rows])

    def __call__(self, examples: Sequence[ScoringExample]) -> list[list[ScoredSummary]]:
        """Judges every system's summary of each example."""
        checker = self.checker()
        hypotheses = {text for example in examples for text in example.hypotheses}
        forms = {text: Written.of(text, self.clean) for text in hypotheses}
        readings: dict[tuple[str, str, str], PlainText] = {}  # By text, source and reading.
        for example in examples:
            for form in map(forms.__getitem__, example.hypotheses):
                readings[form.scored, example.document, form.reading.text] = form.reading
            readings |= {(t, example.document, ""): read_text(t) for t in example.references}
        texts, sources, _ = zip(*readings, strict=True)
        found = checker.listings(texts, sources, [*readings.values()], for_all_matchers=True)
        listings = dict(zip(readings, found, strict=True))

        def judged(example: ScoringExample, written: Written) -> ScoredSummary:
            document, scored = example.document, written.scored
            own = listings[scored, document, written.reading.text]
            others = [listings[one, document, ""] for one in example.references]
            outcome = summary_verdict(checker, written, own, document, self.types is None)
            outcome = outcome._replace(
                chosen=_shortened(outcome.chosen), figures=_shortened(outcome.figures)
            )
            verdicts = {
                matcher: _verdicts(checker, matcher, example, own, others, outcome)
                for matcher in MATCHERS
            }
            scores, is_unsplit = self._rouge(example.references, written.body)
            had_reasoning = bool(written.answer and written.answer.reasoning)
            shown = written.reading.text if written.answer else scored  # It has the same offsets.
            facts = len(written.body.split()), written.looks_like_chat, is_unsplit, had_reasoning
            return ScoredSummary(shown, verdicts, outcome, scores, *facts)

        return [[judged(each, forms[text]) for text in each.hypotheses] for each in examples]

    def _rouge(self, references: Sequence[str], hypothesis: str) -> tuple[Rouge | None, bool]:
        if not self.rouge or not references:
            return None, False
        if self.split_sentences:
            return rouge(list(map(in_lines, references)), in_lines(hypothesis)), False
        return rouge(references, hypothesis), any(map(is_unsplit, [hypothesis, *references]))


def _verdicts(
    checker: EntityChecker,
    matcher: str,
    example: ScoringExample,
    own: Listing,
    references: Sequence[Listing],
    outcome: SummaryVerdict,
) -> MatcherVerdicts:
    def of(listing: Listing, text: str) -> list[Verdict]:
        return _shortened(checker.verdicts(listing, text, matcher))

    in_source = outcome.chosen if matcher == STRICT else of(own, example.document)
    if not references:
        return MatcherVerdicts(in_source, [], [], [], 0)
    by_entity = list(zip(*(of(own, text) for text in example.references), strict=True))
    supporting = [next((at for at, v in enumerate(e) if v.match.supported), 0) for e in by_entity]
    recalls = [of(reference, own.summary) for reference in references]
    best = max(range(len(recalls)), key=lambda at: _recall(recalls[at]))
    in_reference = [verdicts[at] for verdicts, at in zip(by_entity, supporting, strict=True)]
    return MatcherVerdicts(in_source, in_reference, recalls[best], supporting, best)


def _shortened(verdicts: list[Verdict]) -> list[Verdict]:
    """Keeps only the first few places of each verdict's evidence."""
    return [
        Verdict(v.entity, v.match._replace(spans=v.match.spans[:EVIDENCE]))
        if len(v.match.spans) > EVIDENCE
        else v
        for v in verdicts
    ]


def _from_plain(verdicts: list[Any]) -> list[Verdict]:
    return [_verdict(*verdict) for verdict in verdicts]


def _verdict(entity: list[Any], match: list[Any]) -> Verdict:
    fragments, spans, *rest = match
    return Verdict(Entity(*entity), Match(tuple(fragments), tuple(map(tuple, spans)), *rest))


def _recall(verdicts: Sequence[Verdict]) -> tuple[float, int]:
    """Ranks a reference by how well the hypothesis recalls it.

    A reference that names nothing comes last, or it would hide what the others ask for.
    """
    supported = count_supported(verdicts)
    return supported / len(verdicts) if verdicts else -1, supported
