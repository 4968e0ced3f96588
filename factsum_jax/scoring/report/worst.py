"""Picks the examples that a report embeds, and cuts them into the pieces that it colours."""

import heapq
from collections.abc import Sequence
from itertools import count
from typing import Any

from factsum_jax.corpus.examples import Entry, ScoringExample
from factsum_jax.corpus.row import Id
from factsum_jax.corpus.spans import Span
from factsum_jax.entities.doubts import CAUSES
from factsum_jax.entities.recognisers.finder import offsets
from factsum_jax.entities.support import EVIDENCE, Verdict, count_supported
from factsum_jax.scoring.report.direction import direction
from factsum_jax.scoring.report.excerpts import pieces, shortened
from factsum_jax.scoring.report.flagged import Flagged
from factsum_jax.scoring.report.partial import Partial, is_scattered
from factsum_jax.scoring.row_scorer import ScoredSummary

EXAMPLES = 1500  # For all systems together.
_WHOLE = 5000  # Characters. Of a longer source, the start and the evidence are shown.
_UNCHECKED = {
    "empty": "It is empty",
    "failed": "The request failed, or was refused",
    "cut_off": "It was cut off",
    "not_judged": "It could not be judged",
}


class Worst:
    """Keeps each system's summaries with the most unsupported names and figures.

    One that could not be checked counts as having at least one.
    """

    def __init__(self, systems: Sequence[str]) -> None:
        self.each = max(EXAMPLES // len(systems), 1)
        self._heaps: dict[str, list[Any]] = {system: [] for system in systems}
        self._order, self.flagged = count(), Flagged()

    def consider(self, entry: Entry, system: str, judged: ScoredSummary) -> None:
        verdicts = [] if judged.outcome.doubt else judged.outcome.entities
        heap = self._heaps[system]
        self.flagged.add(verdicts)
        unsupported = len(verdicts) - count_supported(verdicts)
        faults = max(unsupported, bool(judged.outcome.unchecked))
        rank = faults, faults / max(len(verdicts), 1), -next(self._order)
        if len(heap) < self.each or rank > heap[0][0]:
            about = {"group": entry.group, "answer": entry.answer}
            add = heapq.heappush if len(heap) < self.each else heapq.heapreplace
            add(heap, (rank, shown(entry.example, system, judged) | about))

    def examples(self) -> list[dict[str, Any]]:
        ranked = sorted((item for heap in self._heaps.values() for item in heap), reverse=True)
        return [example for _, example in ranked]


def shown(example: ScoringExample, system: str, judged: ScoredSummary) -> dict[str, Any]:
    verdicts, outcome = judged.outcome.entities, judged.outcome
    result = card(example.id, system, judged.hypothesis, verdicts, example.document)
    # `paper` has a list of its own, and passes whatever it does not flag.
    lenient = judged.verdicts["paper"].in_source
    flagged = offsets(entity for entity, match in lenient if not match.supported)
    for described, (entity, _) in zip(result["entities"], verdicts, strict=True):
        described["paper"] = flagged.isdisjoint(range(entity.start, entity.end))
    if outcome.unchecked:
        cause = f": {CAUSES[outcome.doubt.cause]}" if outcome.doubt else ""
        result["unchecked"] = f"Does not pass. {_UNCHECKED[outcome.unchecked]}{cause}."
    return result | {"references": [shortened(text, _WHOLE) for text in example.references[:3]]}


def card(
    id: Id, system: str, summary: str, verdicts: Sequence[Verdict], document: str | None
) -> dict[str, Any]:
    """Returns what the page's script shows of one summary. It may come without its document."""
    named = {(entity.start, entity.end): [at] for at, (entity, _) in enumerate(verdicts)}
    evidence: dict[Span, list[int]] = {}
    partial, entities = Partial(document or ""), list[dict[str, Any]]()
    for at, verdict in enumerate(verdicts):
        (entity, match), (parts, places) = verdict, partial.of(verdict)
        for span in [*match.spans[:EVIDENCE], *places]:
            evidence.setdefault(span, []).append(at)
        facts = {"type": entity.label, "supported": match.supported, "missing": match.missing}
        entities.append({"text": entity.text, **facts, **({"parts": parts} if parts else {})})
        if is_scattered(parts):
            entities[-1]["scattered"] = True
    return {
        "id": str(id),
        "system": system,
        "entities": entities,
        "summary": pieces(summary, named, len(summary)),
        "source": None if document is None else pieces(document, evidence, _WHOLE),
        "references": [],
        "directions": [direction(summary), direction(document or "")],
    }
