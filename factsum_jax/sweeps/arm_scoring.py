"""Scores an arm's summaries row by row: on validation, on test, and on test's filtered part."""

from collections.abc import Callable, Iterator, Mapping
from itertools import tee
from pathlib import Path
from typing import Any

from factsum_jax.corpus.chats.replies import Ending, Reply, ended
from factsum_jax.corpus.examples import ScoringExample, identity_of
from factsum_jax.corpus.reader import read_rows
from factsum_jax.distributed.process_pool import map_chunks
from factsum_jax.records.record import Record
from factsum_jax.scoring.report.worst import shown
from factsum_jax.scoring.row_scorer import RowScorer
from factsum_jax.storage.files import write_json
from factsum_jax.storage.json_files import read_versioned
from factsum_jax.sweeps.arm_results import SETS, ResultRow, row_of

_FORMAT, _VERSION = "factsum example list", 1
_EXAMPLES = 24  # The first of the test rows, for the page.


def count_rows(
    records: Mapping[str, Callable[[], Iterator[Record]]],
    outputs: Mapping[str, Path],
    settings: Mapping[str, Any],
) -> tuple[dict[str, list[ResultRow]], list[dict[str, Any]]]:
    """Scores each split's outputs against its records.

    Returns each set's counts, and some examples.
    """

    def examples() -> Iterator[tuple[list[str], Ending, ScoringExample]]:
        for split, path in outputs.items():
            for record, row in zip(records[split](), read_rows(path), strict=True):
                targets = {split: record.unfiltered}
                if split == "test" and record.filtered:
                    targets["filtered_test"] = record.filtered
                # The filter leaves most references as they are, and those are judged once.
                for text in dict.fromkeys(target.reference for target in targets.values()):
                    sets = [name for name, target in targets.items() if target.reference == text]
                    summary, ending, *_ = ended(Reply(row.fields["hypothesis"]), row.fields)
                    example = ScoringExample(row.fields["id"], record.document, [text], [summary])
                    yield sets, ending, example

    judge = RowScorer(settings["ner"], settings["types"], settings.get("glossary"))
    in_order, ahead = tee(examples())
    results = map_chunks(judge, (example for *_, example in ahead), ScoringExample.characters)
    counts: dict[str, list[ResultRow]] = {name: [] for name in SETS}
    documents: dict[str, dict[int, int]] = {name: {} for name in SETS}
    first: list[dict[str, Any]] = []
    for (sets, ending, example), (found,) in zip(in_order, results, strict=True):
        # Arms are ranked by figures too, whichever types the filter goes by.
        judged = found._replace(outcome=found.outcome._replace(counts_figures=True)).ended(ending)
        for name in sets:
            number = documents[name].setdefault(identity_of(example.document), len(documents[name]))
            counts[name].append(row_of(example.id, judged, number))
        if "test" in sets and len(first) < _EXAMPLES:
            first.append(shown(example, "", judged))
    return counts, first


def write_examples(path: Path, examples: list[dict[str, Any]]) -> None:
    write_json(path, {"format": _FORMAT, "version": _VERSION, "examples": examples})


def read_examples(path: Path) -> list[dict[str, Any]]:
    return read_versioned(path, _FORMAT, _VERSION, {"examples": list})["examples"]
