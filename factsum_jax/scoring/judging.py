"""Does the work for each row, on any core: finds the entities, judges them, and takes ROUGE."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from factsum_jax.corpus import markers
from factsum_jax.corpus.examples import ScoringExample
from factsum_jax.entities.doubts import Doubt, doubt_about
from factsum_jax.entities.examiner import Examiner, with_figures
from factsum_jax.entities.listing import Listing
from factsum_jax.entities.reading import chat
from factsum_jax.entities.reading.edits import PlainText
from factsum_jax.entities.reading.reader import read_text
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.recognisers.recogniser import Recognisers
from factsum_jax.entities.support import EVIDENCE, Match, Verdict, count_supported
from factsum_jax.entities.types import Types
from factsum_jax.scoring.rouge import Rouge, in_lines, is_unsplit, rouge
from factsum_jax.settings.registry import MATCHERS
from factsum_jax.storage.paths import AnyPath


class Verdicts(NamedTuple):
    """Holds one matcher's verdicts on one summary. Without a reference, only the first has any."""

    in_source: list[Verdict]  # On the hypothesis's entities.
    in_reference: list[Verdict]  # On the same, each by the first reference that supports it.
    in_hypothesis: list[Verdict]  # On the entities of the reference that is best recalled.
    supporting: list[int]  # Which reference each of `in_reference` is by.
    recalled: int  # Which reference `in_hypothesis` is on.


class Judged(NamedTuple):
    """Holds all that was found about one system's summary of one document."""

    hypothesis: str  # As scored, so after any cleaning.
    looks_like_chat: bool
    verdicts: dict[str, Verdicts]  # By matcher.
    rouge: Rouge | None
    figures: list[Verdict]  # On all the hypothesis's figures, by the source.
    doubt: Doubt | None
    is_unsplit: bool  # Whether ROUGE-Lsum took several sentences for one, as they share a line.
    is_empty: bool  # Whether it has nothing but white space or, once cleaned, small talk.
    had_reasoning: bool  # Whether cleaning set any aside.

    @classmethod
    def from_plain(cls, plain: list[Any]) -> "Judged":
        """Rebuilds one from the lists that JSON makes of it."""
        hypothesis, looks_like_chat, by_matcher, scores, figures, doubt, *flags = plain
        verdicts = {
            name: Verdicts._make([*([_verdict(*v) for v in vs] for vs in lists), supporting, best])
            for name, (*lists, supporting, best) in by_matcher.items()
        }
        figures = [_verdict(*verdict) for verdict in figures]
        return cls(
            hypothesis,
            looks_like_chat,
            verdicts,
            scores and Rouge(*scores),
            figures,
            doubt and Doubt(*doubt),
            *flags,
        )

    @property
    def names_and_figures(self) -> list[Verdict]:
        """Lists, in order, the verdicts of `strict` by the source, with every figure among them."""
        return with_figures(self.verdicts["strict"].in_source, self.figures)


@dataclass(frozen=True)
class Judge:
    ner: Recognisers
    types: Types | None
    glossary: AnyPath | None
    clean: bool
    rouge: bool
    split_sentences: bool = False

    def examiner(self) -> Examiner:
        return Examiner(self.ner, self.types, self.glossary)

    def of_plain(self, rows: list[list[Any]]) -> list[list[Judged]]:
        return self([ScoringExample(*row) for row in rows])

    def __call__(self, examples: Sequence[ScoringExample]) -> list[list[Judged]]:
        """Judges every system's summary of each example."""
        examiner = self.examiner()
        hypotheses = {text for example in examples for text in example.hypotheses}
        forms = {text: _Forms.of(text, self.clean) for text in hypotheses}
        readings: dict[tuple[str, str, str], PlainText] = {}  # By text, source and reading.
        for example in examples:
            for form in map(forms.__getitem__, example.hypotheses):
                readings[form.scored, example.document, form.reading.text] = form.reading
            readings |= {(t, example.document, ""): read_text(t) for t in example.references}
        texts, sources, _ = zip(*readings, strict=True)
        found = examiner.listings(texts, sources, [*readings.values()], for_all_matchers=True)
        listings = dict(zip(readings, found, strict=True))

        def judged(example: ScoringExample, text: str) -> Judged:
            hypothesis, reading, body, had_reasoning = forms[text]
            own = listings[hypothesis, example.document, reading.text]
            others = [listings[one, example.document, ""] for one in example.references]
            # Cleaning leaves one paragraph, but a marker says where the sentences are.
            has_lines = not self.clean or self.split_sentences or markers.ends_a_sentence(text)
            lines = body if has_lines else body.replace("\n", " ")
            scores, unsplit = self._rouge(example.references, lines)
            return Judged(
                hypothesis,
                chat.looks_like_chat(text),
                {m: _verdicts(examiner, m, example, hypothesis, own, others) for m in MATCHERS},
                scores,
                _shortened(examiner.figure_verdicts(own, example.document)),
                doubt_about(reading.text, example.document, examiner.recogniser),
                unsplit,
                not body.strip(),
                had_reasoning,
            )

        return [[judged(example, text) for text in example.hypotheses] for example in examples]

    def _rouge(self, references: Sequence[str], hypothesis: str) -> tuple[Rouge | None, bool]:
        if not self.rouge or not references:
            return None, False
        if self.split_sentences:
            return rouge(list(map(in_lines, references)), in_lines(hypothesis)), False
        return rouge(references, hypothesis), any(map(is_unsplit, [hypothesis, *references]))


class _Forms(NamedTuple):
    """Holds a hypothesis in each form that scoring needs."""

    scored: str  # Offsets count in this.
    reading: PlainText
    body: str  # ROUGE is taken of this.
    had_reasoning: bool

    @classmethod
    def of(cls, text: str, clean: bool) -> "_Forms":
        if not clean:
            return cls(text, read_text(text), text, False)
        answer = chat.read_answer(text)
        reading = PlainText(answer.reading.text)
        return cls(answer.paragraph, reading, answer.body, bool(answer.reasoning))


def _verdicts(
    examiner: Examiner,
    matcher: str,
    example: ScoringExample,
    hypothesis: str,
    own: Listing,
    references: Sequence[Listing],
) -> Verdicts:
    def of(listing: Listing, text: str) -> list[Verdict]:
        return _shortened(examiner.verdicts(listing, text, matcher))

    in_source = of(own, example.document)
    if not references:
        return Verdicts(in_source, [], [], [], 0)
    by_entity = list(zip(*(of(own, text) for text in example.references), strict=True))
    supporting = [next((at for at, v in enumerate(e) if v.match.supported), 0) for e in by_entity]
    recalls = [of(reference, hypothesis) for reference in references]
    best = max(range(len(recalls)), key=lambda at: _recall(recalls[at]))
    in_reference = [verdicts[at] for verdicts, at in zip(by_entity, supporting, strict=True)]
    return Verdicts(in_source, in_reference, recalls[best], supporting, best)


def _shortened(verdicts: list[Verdict]) -> list[Verdict]:
    """Keeps only the first few places of each verdict's evidence."""
    return [
        Verdict(v.entity, v.match._replace(spans=v.match.spans[:EVIDENCE]))
        if len(v.match.spans) > EVIDENCE
        else v
        for v in verdicts
    ]


def _verdict(entity: list[Any], match: list[Any]) -> Verdict:
    fragments, spans, *rest = match
    return Verdict(Entity(*entity), Match(tuple(fragments), tuple(map(tuple, spans)), *rest))


def _recall(verdicts: Sequence[Verdict]) -> tuple[float, int]:
    """Ranks a reference by how well the hypothesis recalls it.

    A reference that names nothing comes last, or it would hide what the others ask for.
    """
    supported = count_supported(verdicts)
    return supported / len(verdicts) if verdicts else -1, supported
