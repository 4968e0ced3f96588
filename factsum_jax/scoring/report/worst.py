"""Picks the examples that a report embeds, and cuts them into the pieces that it colours."""

import heapq
import re
from collections.abc import Sequence
from itertools import count, islice
from typing import Any

from factsum_jax.corpus.examples import Entry, ScoringExample
from factsum_jax.corpus.row import Id
from factsum_jax.corpus.spans import Span
from factsum_jax.entities.bio import mentions
from factsum_jax.entities.doubts import CAUSES
from factsum_jax.entities.recognisers.finder import offsets
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.support import EVIDENCE, Verdict, count_supported
from factsum_jax.entities.types import FIGURES
from factsum_jax.scoring.report.excerpts import direction, pieces, shortened
from factsum_jax.scoring.report.flagged import Flagged
from factsum_jax.scoring.row_scorer import BySystem, ScoredSummary

EXAMPLES = 1500  # For all systems together.
_WHOLE = 5000  # Characters. Of a longer source, the start and the evidence are shown.
_WORD = re.compile(r"([^\W_]{3,})")  # Shorter ones are initials, titles and "de".
_MOST_WORDS = 100  # The most words to look up in one source, since each search scans all of it.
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

    def add(self, entry: Entry, summaries: BySystem) -> None:
        for system, scored in summaries:
            heap = self._heaps[system]
            verdicts = [] if scored.verdict.doubt else scored.verdict.entities
            self.flagged.add(verdicts)
            faults = max(len(verdicts) - count_supported(verdicts), bool(scored.verdict.unchecked))
            rank = faults, faults / max(len(verdicts), 1), -next(self._order)
            if len(heap) < self.each or rank > heap[0][0]:
                about = {"group": entry.group, "answer": entry.answer}
                push = heapq.heappush if len(heap) < self.each else heapq.heapreplace
                push(heap, (rank, shown(entry.example, system, scored) | about))

    def examples(self) -> list[dict[str, Any]]:
        ranked = sorted((item for heap in self._heaps.values() for item in heap), reverse=True)
        return [example for _, example in ranked]


def shown(example: ScoringExample, system: str, scored: ScoredSummary) -> dict[str, Any]:
    """Returns a summary's `card`, with its references and the paper matcher's verdicts added."""
    verdicts, verdict = scored.verdict.entities, scored.verdict
    result = card(example.id, system, scored.hypothesis, verdicts, example.document)
    # `paper` lists other entities than `strict`, so the two are compared by character offsets.
    lenient = scored.by_matcher["paper"].in_source
    flagged = offsets(entity for entity, match in lenient if not match.supported)
    for described, (entity, _) in zip(result["entities"], verdicts, strict=True):
        described["paper"] = flagged.isdisjoint(range(entity.start, entity.end))
    if verdict.unchecked:
        cause = f": {CAUSES[verdict.doubt.cause]}" if verdict.doubt else ""
        result["unchecked"] = f"Does not pass. {_UNCHECKED[verdict.unchecked]}{cause}."
    return result | {"references": [shortened(text, _WHOLE) for text in example.references[:3]]}


def card(
    id: Id, system: str, summary: str, verdicts: Sequence[Verdict], document: str | None
) -> dict[str, Any]:
    """Returns what the page's script shows of one summary. It may come without its document."""
    named = {(entity.start, entity.end): [at] for at, (entity, _) in enumerate(verdicts)}
    evidence: dict[Span, list[int]] = {}
    finder, entities = _PartFinder(document or ""), list[dict[str, Any]]()
    for at, verdict in enumerate(verdicts):
        (entity, match), (parts, places) = verdict, finder.of(verdict)
        for span in [*match.spans[:EVIDENCE], *places]:
            evidence.setdefault(span, []).append(at)
        facts = {"type": entity.label, "supported": match.supported, "missing": match.missing}
        entities.append({"text": entity.text, **facts, **({"parts": parts} if parts else {})})
        if _is_scattered(parts):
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


def _is_scattered(parts: Sequence[tuple[str, bool]]) -> bool:
    """Says whether a source has every word of an unsupported name, though never together."""
    words = [
        is_there for part, is_there in parts if _WORD.fullmatch(part) and not is_stop_word(part)
    ]
    return len(words) > 1 and all(words)


class _PartFinder:
    """Finds the part of an unsupported name that its source does have, such as a surname."""

    def __init__(self, document: str) -> None:
        self._document, self._places = document, dict[str, list[Span]]()

    def of(self, verdict: Verdict) -> tuple[list[tuple[str, bool]], list[Span]]:
        """Returns a name as (part, whether the source has it), and those parts' spans there."""
        entity, match = verdict
        if match.supported or entity.label in FIGURES:
            return [], []
        lacking = () if match.missing == entity.text else _WORD.findall(match.missing)
        parts = list(filter(None, _WORD.split(entity.text)))
        # Case is ignored only in parts that the matcher accepted, so "Hill" is not "a hill".
        words = map(str.lower, parts) if lacking else parts
        places = [[] if p in lacking else self._find(w) for p, w in zip(parts, words, strict=True)]
        # A word that the matcher misses may still be there, but apart from the rest.
        if _is_scattered(elsewhere := [(part, bool(self._find(part))) for part in parts]):
            return elsewhere, [span for part in parts for span in self._find(part)][:EVIDENCE]
        if not any(places):
            return [], []
        marked = [(part, bool(spans)) for part, spans in zip(parts, places, strict=True)]
        return marked, [span for spans in places for span in spans][:EVIDENCE]

    def _find(self, word: str) -> list[Span]:
        is_new = word not in self._places and len(self._places) < _MOST_WORDS
        if is_new and _WORD.fullmatch(word) and not is_stop_word(word):
            self._places[word] = list(islice(mentions([word], self._document), 3))
        return self._places.get(word, [])
