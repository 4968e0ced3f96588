"""Adds up the rows of each system, and of each of its groups, as they stream past."""

from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from factsum_jax.corpus import markers
from factsum_jax.corpus.examples import Entry
from factsum_jax.entities.doubts import Doubts
from factsum_jax.entities.types import FIGURES
from factsum_jax.scoring import metrics
from factsum_jax.scoring.bootstrap import Sample
from factsum_jax.scoring.row_scorer import BySystem, ScoredSummary
from factsum_jax.scoring.tables import STOPS, Statistic

Place = tuple[str, str | None]  # A system, and one group of its rows or None for all.

_LENGTHS = {0: "under 200", 200: "200 to 499", 500: "500 to 999", 1000: "1,000 or more"}  # Words.


def _length_group(document: str) -> str:
    starts = list(_LENGTHS)
    words = len(document.split(maxsplit=starts[-1]))
    return _LENGTHS[starts[bisect_right(starts, words) - 1]]


class Totals:
    """Keeps each summary's terms for the bootstrap, and plain counts that get no interval."""

    def __init__(self) -> None:
        self.statistics: list[Statistic] = []
        self._terms, self._documents = array("d"), array("q")
        self._tallies = Counter[Statistic](dict.fromkeys((("stopped", s) for s in STOPS), 0))
        self._counts: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(5, int))
        # By matcher, by breakdown and group, and by whether the source supports the entity.
        self._groups: Counter[tuple[str, str, str, bool]] = Counter()
        self._doubts = Doubts()

    def add(self, scored: ScoredSummary, document: int, length: str, has_reference: bool) -> None:
        """Adds one summary. `document` is its document's index among the distinct ones."""
        counts = {matcher: metrics.count(each) for matcher, each in scored.by_matcher.items()}
        verdict, n = scored.verdict, metrics.count_verdict(scored)
        row = metrics.verdict_terms(n) | metrics.gate_terms(scored)
        row |= metrics.terms(counts, scored.rouge, has_reference)
        self.statistics = list(row)
        self._terms.extend(chain(*row.values()))
        self._documents.append(document)
        self._tallies.update(("stopped", stop) for stop in verdict.stops)
        unsupported = n.names_and_figures - n.names_and_figures_supported
        self._tallies.update(
            {
                ("summaries",): 1,
                ("nothing_to_check",): int(n.passed and not n.names_and_figures),
                ("names_and_figures", "counts", "entities"): n.names_and_figures,
                ("names_and_figures", "counts", "unsupported"): unsupported,
                ("empty_hypotheses",): int(verdict.unchecked in ("empty", "failed")),
                ("failed_requests",): int(verdict.unchecked == "failed"),
                ("reasoning_set_aside",): int(scored.had_reasoning),
                ("chat_like_hypotheses",): int(scored.looks_like_chat),
                ("unsplit_rows",): int(scored.is_unsplit),
            }
        )
        for matcher, verdicts in scored.by_matcher.items():
            self._counts[matcher] += counts[matcher]
            for entity, match in verdicts.in_source:
                self._groups[matcher, "by_type", entity.label, match.supported] += 1
                self._groups[matcher, "by_source_length", length, match.supported] += 1
        for entity, match in verdict.figures:
            self._groups["figures", "by_type", entity.label, match.supported] += 1
        self._doubts.add(verdict.doubt)

    def labels(self, matcher: str) -> set[str]:
        """Returns the types of the entities that a matcher checked in the summaries."""
        return {group for *of, group, _ in self._groups if of == [matcher, "by_type"]}

    def sample(self) -> Sample:
        table = np.frombuffer(self._terms).reshape(-1, 2 * len(self.statistics))
        return Sample(table, np.frombuffer(self._documents, np.int64))

    def tallies(self, types: Mapping[str, Sequence[str]]) -> dict[Statistic, Any]:
        found: dict[Statistic, Any] = dict(self._tallies)
        for matcher, counts in self._counts.items():
            found[matcher, "counts"] = metrics.Counts(*counts.tolist())._asdict()
            found |= self._breakdown(matcher, "by_type", types[matcher])
            found |= self._breakdown(matcher, "by_source_length", _LENGTHS.values())
        found |= (by_type := self._breakdown("figures", "by_type", FIGURES))
        for key in "entities", "unsupported":
            found["figures", "counts", key] = sum(group[key] for group in by_type.values())
        names_nothing = not self.labels("strict")
        found["cannot_judge",] = self._doubts.described() | {"names_nothing": names_nothing}
        return found

    def _breakdown(self, of: str, name: str, groups: Iterable[str]) -> dict[Statistic, Any]:
        found: dict[Statistic, Any] = {}
        for group in groups:
            yes, no = (self._groups[of, name, group, v] for v in (True, False))
            found[of, name, group] = {
                "entities": yes + no,
                "unsupported": no,
                "precision_source": metrics.ratio(yes, yes + no),
            }
        return found


class FileTotals:
    """Keeps the totals of every system and of each of its groups, and counts the rows."""

    def __init__(self, names: Sequence[str]) -> None:
        self.places = defaultdict[Place, Totals](Totals, {(name, None): Totals() for name in names})
        self.documents: dict[int, int] = {}  # From a document's identity to its number.
        self.rows = Counter(n=0, empty_documents=0, without_reference=0, marked_references=0)

    def add(self, entry: Entry, summaries: BySystem) -> None:
        _, document, references, _ = entry.example
        self.rows["n"] += 1
        self.rows["empty_documents"] += not document.strip()
        self.rows["without_reference"] += not references
        self.rows["marked_references"] += any(map(markers.MARKER.search, references))
        number = self.documents.setdefault(entry.identity, len(self.documents))
        length = _length_group(document)
        for name, scored in summaries:
            for group in {None, entry.group}:
                self.places[name, group].add(scored, number, length, bool(references))

    def labels(self, matcher: str) -> list[str]:
        return sorted({label for each in self.places.values() for label in each.labels(matcher)})
