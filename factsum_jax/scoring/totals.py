"""Adds up each system's rows as they stream past, and turns the totals into a result."""

from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, combinations
from typing import Any

import numpy as np

from factsum_jax.entities.doubts import Doubts
from factsum_jax.entities.types import FIGURES
from factsum_jax.scoring.bootstrap import interval, resampled_sums
from factsum_jax.scoring.judging import Judged
from factsum_jax.scoring.metrics import (
    Counts,
    Statistic,
    count,
    figure_terms,
    figures,
    ratio,
    terms,
)
from factsum_jax.settings.registry import MATCHERS

Result = dict[str, Any]

_LENGTHS = {0: "under 200", 200: "200 to 499", 500: "500 to 999", 1000: "1,000 or more"}  # Words.


def length_group(document: str) -> str:
    starts = list(_LENGTHS)
    words = len(document.split(maxsplit=starts[-1]))
    return _LENGTHS[starts[bisect_right(starts, words) - 1]]


class Totals:
    def __init__(self) -> None:
        self._figures: list[Statistic] = []
        self._terms = array("d")
        self._rows = Counter[str]()
        self._counts: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(5, int))
        # By matcher, by breakdown and group, and by whether the source supports the entity.
        self._groups: Counter[tuple[str, str, str, bool]] = Counter()
        self._doubts = Doubts()

    def add(self, judged: Judged, length: str, has_reference: bool) -> None:
        counts = {matcher: count(verdicts) for matcher, verdicts in judged.verdicts.items()}
        row = terms(counts, judged.rouge, has_reference) | figure_terms(judged)
        self._figures = list(row)
        self._terms.extend(chain(*row.values()))
        self._rows["empty_hypotheses"] += judged.is_empty
        self._rows["reasoning_set_aside"] += judged.had_reasoning
        self._rows["chat_like_hypotheses"] += judged.looks_like_chat
        self._rows["unsplit_rows"] += judged.is_unsplit
        for matcher, verdicts in judged.verdicts.items():
            self._counts[matcher] += counts[matcher]
            for entity, match in verdicts.in_source:
                self._groups[matcher, "by_type", entity.label, match.supported] += 1
                self._groups[matcher, "by_source_length", length, match.supported] += 1
        for entity, match in judged.figures:
            self._groups["figures", "by_type", entity.label, match.supported] += 1
        self._doubts.add(judged.doubt)

    def labels(self, matcher: str) -> list[str]:
        """Lists the types of the entities that the summaries named, on a matcher's list."""
        return sorted({group for *of, group, _ in self._groups if of == [matcher, "by_type"]})

    def table(self) -> np.ndarray:
        return np.frombuffer(self._terms).reshape(-1, 2 * len(self._figures))

    def figures(self, sums: np.ndarray) -> dict[Statistic, np.ndarray]:
        return figures(self._figures, sums)

    def tallies(self, types: Mapping[str, Sequence[str]]) -> dict[Statistic, Any]:
        found: dict[Statistic, Any] = {(name,): rows for name, rows in self._rows.items()}
        for matcher, counts in self._counts.items():
            found[matcher, "counts"] = Counts(*counts.tolist())._asdict()
            found |= self._breakdown(matcher, "by_type", types[matcher])
            found |= self._breakdown(matcher, "by_source_length", _LENGTHS.values())
        found |= (by_type := self._breakdown("figures", "by_type", FIGURES))
        for key in "entities", "unsupported":
            found["figures", "counts", key] = sum(group[key] for group in by_type.values())
        found["cannot_judge",] = self._doubts.described() | {
            "names_nothing": not self.labels("strict")
        }
        return found

    def _breakdown(self, of: str, name: str, groups: Iterable[str]) -> dict[Statistic, Any]:
        found: dict[Statistic, Any] = {}
        for group in groups:
            yes, no = (self._groups[of, name, group, v] for v in (True, False))
            found[of, name, group] = {
                "entities": yes + no,
                "unsupported": no,
                "precision_source": ratio(yes, yes + no),
            }
        return found


def results(
    systems: Mapping[str, Totals], types: Sequence[str], resamples: int, seed: int
) -> tuple[dict[str, Result], list[Result]]:
    """Returns each system's result, and each later system's difference from each earlier one."""
    tables = [totals.table() for totals in systems.values()]
    values, draws = {}, {}
    for name, table, sums in zip(
        systems, tables, resampled_sums(tables, resamples, seed), strict=True
    ):
        values[name], draws[name] = map(systems[name].figures, (table.sum(0), sums))
    # A matcher's own list may have more types, and every system gets a line for each.
    shown = {
        matcher: [*types, *sorted({t for each in systems.values() for t in each.labels(matcher)})]
        for matcher in MATCHERS
    }
    each = {
        name: nested(estimates(values[name], draws[name]) | totals.tallies(shown))
        for name, totals in systems.items()
    }
    differences = [
        {"system": name, "baseline": baseline}
        | nested(estimates(*(minus(of[name], of[baseline]) for of in (values, draws))))
        for baseline, name in combinations(systems, 2)
    ]
    return each, differences


def minus(
    a: dict[Statistic, np.ndarray], b: dict[Statistic, np.ndarray]
) -> dict[Statistic, np.ndarray]:
    return {figure: a[figure] - b[figure] for figure in a}


def estimates(
    values: Mapping[Statistic, np.ndarray], draws: Mapping[Statistic, np.ndarray]
) -> dict[Statistic, Any]:
    points = {figure: None if np.isnan(v) else float(v) for figure, v in values.items()}
    return points | {("intervals", *figure): interval(draws[figure]) for figure in values}


def nested(flat: Mapping[Statistic, Any]) -> Result:
    tree: Result = {}
    for (*branches, leaf), value in flat.items():
        node = tree
        for branch in branches:
            node = node.setdefault(branch, {})
        node[leaf] = value
    return tree
