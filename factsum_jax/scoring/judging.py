"""Does the work for each row, on any core: finds the entities, judges them, and takes ROUGE."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from factsum_jax.corpus import chat
from factsum_jax.corpus.examples import ScoringExample
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.recognisers.recogniser import Recognisers, load_recogniser
from factsum_jax.entities.support import EVIDENCE, Match, Verdict, count_supported, judge
from factsum_jax.entities.types import Types
from factsum_jax.scoring.rouge import Rouge, rouge
from factsum_jax.settings.registry import MATCHERS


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

    @classmethod
    def from_plain(cls, plain: list[Any]) -> "Judged":
        """Rebuilds one from the lists that JSON makes of it."""
        hypothesis, looks_like_chat, by_matcher, scores = plain
        verdicts = {
            name: Verdicts._make([*([_verdict(*v) for v in vs] for vs in lists), supporting, best])
            for name, (*lists, supporting, best) in by_matcher.items()
        }
        return cls(hypothesis, looks_like_chat, verdicts, scores and Rouge(*scores))


@dataclass(frozen=True)
class Judge:
    ner: Recognisers
    types: Types | None
    clean: bool
    rouge: bool

    def of_plain(self, rows: list[list[Any]]) -> list[list[Judged]]:
        return self([ScoringExample(*row) for row in rows])

    def __call__(self, examples: Sequence[ScoringExample]) -> list[list[Judged]]:
        """Judges every system's summary of each example."""
        given = {text for example in examples for text in example.hypotheses}
        scored = {text: chat.clean(text) if self.clean else text for text in given}
        texts = {*scored.values(), *(text for example in examples for text in example.references)}
        ordered = sorted(texts, key=lambda text: (len(text), text))
        found = load_recogniser(self.ner, self.types).entities(ordered)
        entities = dict(zip(ordered, found, strict=True))
        return [
            [
                Judged(
                    scored[text],
                    chat.looks_like_chat(text),
                    {name: _verdicts(name, example, scored[text], entities) for name in MATCHERS},
                    rouge(example.references, scored[text])
                    if self.rouge and example.references
                    else None,
                )
                for text in example.hypotheses
            ]
            for example in examples
        ]


def _verdicts(
    matcher: str, example: ScoringExample, hypothesis: str, entities: Mapping[str, list[Entity]]
) -> Verdicts:
    def of(summary: str, text: str) -> list[Verdict]:
        return [
            Verdict(entity, match._replace(spans=match.spans[:EVIDENCE]))
            for entity, match in judge(entities[summary], text, MATCHERS[matcher])
        ]

    in_source = of(hypothesis, example.document)
    if not example.references:
        return Verdicts(in_source, [], [], [], 0)
    by_entity = list(zip(*(of(hypothesis, text) for text in example.references), strict=True))
    supporting = [next((at for at, v in enumerate(e) if v.match.supported), 0) for e in by_entity]
    recalls = [of(reference, hypothesis) for reference in example.references]
    best = max(range(len(recalls)), key=lambda at: _recall(recalls[at]))
    in_reference = [verdicts[at] for verdicts, at in zip(by_entity, supporting, strict=True)]
    return Verdicts(in_source, in_reference, recalls[best], supporting, best)


def _verdict(entity: list[Any], match: list[Any]) -> Verdict:
    fragments, spans, *rest = match
    return Verdict(Entity(*entity), Match(tuple(fragments), tuple(map(tuple, spans)), *rest))


def _recall(verdicts: Sequence[Verdict]) -> tuple[float, int]:
    """Ranks a reference by how well the hypothesis recalls it.

    A reference that names nothing comes last, or it would hide what the others ask for.
    """
    supported = count_supported(verdicts)
    return supported / len(verdicts) if verdicts else -1, supported
