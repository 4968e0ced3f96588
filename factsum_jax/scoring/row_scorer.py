"""Scores rows on any core: lists each summary's entities, checks them, and computes ROUGE."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from factsum_jax.corpus.chats.replies import Ending
from factsum_jax.corpus.examples import ScoringExample
from factsum_jax.entities.checker import STRICT, EntityChecker
from factsum_jax.entities.doubts import Doubt
from factsum_jax.entities.listing import Listing
from factsum_jax.entities.reading.edits import PlainText
from factsum_jax.entities.reading.forms import SummaryForms
from factsum_jax.entities.reading.reader import read_text
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.recognisers.recogniser import Recognisers
from factsum_jax.entities.support import EVIDENCE, Match, Verdict, count_supported
from factsum_jax.entities.types import Types
from factsum_jax.entities.verdict import SummaryVerdict, summary_verdict
from factsum_jax.scoring.rouge import Rouge, in_lines, is_unsplit, rouge
from factsum_jax.settings.registry import MATCHERS
from factsum_jax.storage.paths import AnyPath


class MatcherVerdicts(NamedTuple):
    """Holds one matcher's verdicts on one summary. With no reference, it has only `in_source`."""

    in_source: list[Verdict]  # The hypothesis's entities, checked against the source.
    in_reference: list[Verdict]  # The same, each against the first reference that supports it.
    in_hypothesis: list[Verdict]  # The best-recalled reference's entities, against the hypothesis.
    supporting: list[int]  # The index of the reference behind each verdict of `in_reference`.
    recalled: int  # The index of the best-recalled reference.


class ScoredSummary(NamedTuple):
    """Holds all that was found about one system's summary of one document."""

    hypothesis: str  # The text after any cleaning. The entities' offsets refer to this.
    by_matcher: dict[str, MatcherVerdicts]
    verdict: SummaryVerdict
    rouge: Rouge | None
    words: int  # A lead-in or a farewell is not counted.
    looks_like_chat: bool
    is_unsplit: bool  # Whether ROUGE-Lsum took several sentences for one, as they share a line.
    had_reasoning: bool  # Whether cleaning removed a reasoning block.

    @classmethod
    def from_json(cls, fields: list[Any]) -> "ScoredSummary":
        """Rebuilds one from the nested lists that a round trip through JSON makes of it."""
        hypothesis, matchers, (chosen, figures, counts, doubt, unchecked), scores, *facts = fields
        by_matcher = {
            name: MatcherVerdicts._make([*map(_from_json, lists), supporting, recalled])
            for name, (*lists, supporting, recalled) in matchers.items()
        }
        doubt = doubt and Doubt(*doubt)
        verdict = SummaryVerdict(_from_json(chosen), _from_json(figures), counts, doubt, unchecked)
        return cls(hypothesis, by_matcher, verdict, scores and Rouge(*scores), *facts)

    def ended(self, ending: Ending) -> "ScoredSummary":
        """Marks the summary as unchecked if its file says that it failed or was cut off."""
        verdict = self.verdict._replace(unchecked=ending, doubt=None)
        return self._replace(verdict=verdict) if ending else self


BySystem = list[tuple[str, ScoredSummary]]  # One row's summaries, each with its system's name.


@dataclass(frozen=True)
class RowScorer:
    """Scores a chunk of rows. It holds only settings, so that it can be pickled for a worker."""

    ner: Recognisers
    types: Types | None
    glossary: AnyPath | None
    clean: bool = True
    rouge: bool = True
    split_sentences: bool = True

    def checker(self) -> EntityChecker:
        return EntityChecker(self.ner, self.types, self.glossary)

    def score_json(self, rows: list[list[Any]]) -> list[list[ScoredSummary]]:
        return self([ScoringExample(*row) for row in rows])

    def __call__(self, examples: Sequence[ScoringExample]) -> list[list[ScoredSummary]]:
        """Returns, for each example, a scored summary for each of its hypotheses."""
        checker = self.checker()
        hypotheses = {text for example in examples for text in example.hypotheses}
        forms = {text: SummaryForms.of(text, self.clean) for text in hypotheses}
        readings: dict[tuple[str, str, str], PlainText] = {}  # Each distinct text is listed once.
        for example in examples:
            for form in map(forms.__getitem__, example.hypotheses):
                readings[form.checked, example.document, form.reading.text] = form.reading
            readings |= {(t, example.document, ""): read_text(t) for t in example.references}
        texts, sources, _ = zip(*readings, strict=True)
        found = checker.listings(texts, sources, [*readings.values()], for_all_matchers=True)
        listings = dict(zip(readings, found, strict=True))

        def scored(example: ScoringExample, written: SummaryForms) -> ScoredSummary:
            document = example.document
            listing = listings[written.checked, document, written.reading.text]
            references = [listings[text, document, ""] for text in example.references]
            full = summary_verdict(checker, written, listing, document, self.types is None)
            verdict = full._replace(chosen=_trimmed(full.chosen), figures=_trimmed(full.figures))
            by_matcher = {
                matcher: _matcher_verdicts(checker, matcher, example, listing, references, verdict)
                for matcher in MATCHERS
            }
            scores, is_unsplit = self._rouge(example.references, written.body)
            had_reasoning = bool(written.answer and written.answer.reasoning)
            # A chat answer is shown with its line breaks, which changes no offset.
            shown = written.reading.text if written.answer else written.checked
            facts = len(written.body.split()), written.looks_like_chat, is_unsplit, had_reasoning
            return ScoredSummary(shown, by_matcher, verdict, scores, *facts)

        return [[scored(each, forms[text]) for text in each.hypotheses] for each in examples]

    def _rouge(self, references: Sequence[str], hypothesis: str) -> tuple[Rouge | None, bool]:
        if not self.rouge or not references:
            return None, False
        if self.split_sentences:
            return rouge(list(map(in_lines, references)), in_lines(hypothesis)), False
        return rouge(references, hypothesis), any(map(is_unsplit, [hypothesis, *references]))


def _matcher_verdicts(
    checker: EntityChecker,
    matcher: str,
    example: ScoringExample,
    hypothesis: Listing,
    references: Sequence[Listing],
    verdict: SummaryVerdict,
) -> MatcherVerdicts:
    def check(listing: Listing, text: str) -> list[Verdict]:
        return _trimmed(checker.verdicts(listing, text, matcher))

    in_source = verdict.chosen if matcher == STRICT else check(hypothesis, example.document)
    if not references:
        return MatcherVerdicts(in_source, [], [], [], 0)
    by_entity = list(zip(*(check(hypothesis, text) for text in example.references), strict=True))
    supporting = [next((at for at, v in enumerate(e) if v.match.supported), 0) for e in by_entity]
    recalls = [check(reference, hypothesis.summary) for reference in references]
    best = max(range(len(recalls)), key=lambda at: _recall(recalls[at]))
    in_reference = [verdicts[at] for verdicts, at in zip(by_entity, supporting, strict=True)]
    return MatcherVerdicts(in_source, in_reference, recalls[best], supporting, best)


def _trimmed(verdicts: list[Verdict]) -> list[Verdict]:
    """Keeps only the first `EVIDENCE` spans of each verdict's evidence."""
    return [
        Verdict(v.entity, v.match._replace(spans=v.match.spans[:EVIDENCE]))
        if len(v.match.spans) > EVIDENCE
        else v
        for v in verdicts
    ]


def _from_json(verdicts: list[Any]) -> list[Verdict]:
    return [
        Verdict(Entity(*entity), Match(tuple(fragments), tuple(map(tuple, spans)), *rest))
        for entity, (fragments, spans, *rest) in verdicts
    ]


def _recall(verdicts: Sequence[Verdict]) -> tuple[float, int]:
    """Ranks a reference by recall. One with no entities is last, or it would hide any misses."""
    supported = count_supported(verdicts)
    return supported / len(verdicts) if verdicts else -1, supported
