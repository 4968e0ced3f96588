"""Scores several systems' summaries of the same articles, with bootstrap CIs.

Some metrics do not use our matcher, so that they expose a method that only copies more or names
fewer entities.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from benchmarks.methods.entailment import accepted
from factsum_jax.corpus.examples import ScoringExample
from factsum_jax.corpus.reader import read_rows
from factsum_jax.entities.checker import EntityChecker
from factsum_jax.entities.support import count_supported
from factsum_jax.scoring.row_scorer import RowScorer, ScoredSummary
from factsum_jax.settings.schema import DataConfig

_WORD = re.compile(r"[^\W\d_]+")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_NAME_TWICE = re.compile(r"\b([A-Z]\w*(?: [A-Z]\w*)*)(?:,| and)? \1\b")
_RESAMPLES = 1000

# This maps each metric to every row's numerator and denominator, which are summed separately.
Terms = dict[str, Float[np.ndarray, "rows 2"]]


def stray_capitals(summary: str, document: str) -> list[str]:
    """Lists the summary's mid-sentence capitalised words that the document lacks in any case."""
    known = set(_WORD.findall(document.lower()))
    words = (w for sentence in _SENTENCE_END.split(summary) for w in _WORD.findall(sentence)[1:])
    return [word for word in words if word[0].isupper() and word.lower() not in known]


def _four_grams(text: str) -> list[tuple[str, ...]]:
    words = re.findall(r"\w+", text.lower())
    return list(zip(words, words[1:], words[2:], words[3:], strict=False))


def _repeats_an_item(summary: str) -> bool:
    """Says whether anything between commas comes twice, or a name twice in a row."""
    items = [item.strip(" .").lower() for item in summary.split(",")]
    return len(set(items)) < len(items) or _NAME_TWICE.search(summary) is not None


def _row_terms(
    row: Mapping[str, Any], scored: ScoredSummary, checker: EntityChecker
) -> dict[str, tuple]:
    document, summary, verdicts = row["document"], row["hypothesis"], scored.by_matcher["strict"]
    by_source = checker.verdicts(checker.listings([row["reference"]], [document])[0], document)
    sound = {verdict.entity for verdict in by_source if verdict.match.supported}
    wanted = [verdict for verdict in verdicts.in_hypothesis if verdict.entity in sound]
    named, grams, known = verdicts.in_source, _four_grams(summary), set(_four_grams(document))
    figures = scored.verdict.figures
    assert scored.rouge is not None
    return {
        "precision_source": (count_supported(named), len(named)),
        "unsupported_names": (len(named) - count_supported(named), 1),
        "precision_source_of_figures": (count_supported(figures), len(figures)),
        "supported_names": (count_supported(named), 1),
        "supported_figures": (count_supported(figures), 1),
        "entities": (len(scored.by_matcher["paper"].in_source), 1),  # As `score` counts them.
        "figures": (len(figures), 1),
        "recall_of_supported": (count_supported(wanted), len(wanted)),
        "rouge1": (scored.rouge.rouge1, 1),
        "words": (len(summary.split()), 1),
        "stray_capitals": (len(stray_capitals(summary, document)), 1),
        "copied_four_grams": (sum(gram in known for gram in grams), len(grams)),
        "repeats_an_item": (_repeats_an_item(summary), 1),
    }


def terms(path: Path, entailment_rows: int) -> Terms:
    """Scores a file that `generate` wrote. The entailment model reads only its first rows."""
    rows, checker = [row.fields for row in read_rows(path)], EntityChecker(DataConfig.ner)
    examples = [
        ScoringExample(row["id"], row["document"], [row["reference"]], [row["hypothesis"]])
        for row in rows
    ]
    scored = RowScorer(DataConfig.ner, None, None)(examples)
    each = [_row_terms(row, only, checker) for row, (only,) in zip(rows, scored, strict=True)]
    found = {name: np.array([row[name] for row in each], float) for name in each[0]}
    if first := rows[:entailment_rows]:
        entailed = accepted(*([row[key] for row in first] for key in ("document", "hypothesis")))
        found["entailed"] = np.stack([entailed, np.ones(len(first))], 1)
    return found


def compared(systems: Mapping[str, Sequence[Terms]], baseline: str) -> dict[str, Any]:
    """Gives each system's mean over its seeds, and its difference from the baseline's.

    Each has a 95% bootstrap CI over rows and seeds. All systems share the same resampled rows.
    """
    result: dict[str, Any] = {}
    for system, seeds in systems.items():
        result[system] = {}
        for name in seeds[0]:
            point, draws = _estimate(seeds, name)
            other, others = _estimate(systems[baseline], name)
            result[system][name] = {"value": _with_interval(point, draws)}
            if system != baseline:
                result[system][name]["difference"] = _with_interval(point - other, draws - others)
    return result


def _estimate(seeds: Sequence[Terms], name: str) -> tuple[float, np.ndarray]:
    table = np.stack([seed[name] for seed in seeds])
    rows = np.random.default_rng(0).integers(table.shape[1], size=(_RESAMPLES, table.shape[1]))
    drawn = np.random.default_rng(1).integers(len(seeds), size=(len(seeds), _RESAMPLES))
    with np.errstate(invalid="ignore"):
        points, draws = (np.divide(*x.T).T for x in (table.sum(1), table[:, rows].sum(2)))
    return points.mean(), np.take_along_axis(draws, drawn, 0).mean(0)


def _with_interval(point: float, draws: np.ndarray) -> list[float] | None:
    values = point, *np.nanpercentile(draws, [2.5, 97.5])
    return None if np.isnan(point) else [round(float(value), 4) for value in values]
