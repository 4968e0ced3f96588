"""Measures what the guard gains and costs, by decoding XSum articles with and without it.

Two metrics are independent of the guard: the `paper` matcher on en_core_web_lg's entities and,
with `--entailment`, an entailment model, which reads the summaries that the guard changed.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

import factsum_jax
from benchmarks.harness import parser, report
from benchmarks.methods.entailment import accepted
from benchmarks.methods.faithful import first_rows
from benchmarks.methods.outputs import stray_capitals
from factsum_jax.corpus.reader import read_rows

_SETTINGS: dict[str, Any] = {"beams": 4, "min_length": 10, "max_length": 60, "length_penalty": 1.0}
_COUNTS = ("rows_changed", "rows_shortened", "rows_failed", "rows_not_judged", "hit_length_limit")


def measure(source: Path, model: str, out: Path, guard: bool) -> dict[str, Any]:
    """Generates and scores. A failed row counts in ROUGE and recall, with nothing in it."""
    start = time.process_time()
    counts = factsum_jax.generate(source, model=model, out=out, guard=guard, **_SETTINGS)
    seconds = time.process_time() - start
    scores = factsum_jax.score_file(out, ner="en_core_web_lg", resamples=0)
    rows = [row.fields for row in read_rows(out)]
    flagged = (factsum_jax.check(r["document"], r["hypothesis"]).unsupported for r in rows)
    return {
        "rows_flagged_by_check": sum(map(bool, flagged)),
        "precision_source": scores["paper"]["precision_source"],
        "strict_precision_source": scores["strict"]["precision_source"],
        "precision_source_of_figures": scores["figures"]["precision_source"],
        "recall_target": scores["paper"]["recall_target"],
        "entities_per_summary": scores["entities_per_summary"],
        "rouge1": scores["rouge"]["rouge1"],
        "stray_capitals": sum(len(stray_capitals(r["hypothesis"], r["document"])) for r in rows),
        "cpu_seconds": seconds,
        **{key: counts[key] for key in _COUNTS if key in counts},
    }


def entailed_of_changed(before: Path, after: Path) -> dict[str, int]:
    pairs = zip(*([row.fields for row in read_rows(path)] for path in (before, after)), strict=True)
    changed = [(old, new) for old, new in pairs if old["hypothesis"] != new["hypothesis"]]
    changed = [(old, new) for old, new in changed if new["hypothesis"]]
    documents = [old["document"] for old, _ in changed]
    was, now = (accepted(documents, [pair[at]["hypothesis"] for pair in changed]) for at in (0, 1))
    found = {"before": was, "after": now, "gained": now & ~was, "lost": was & ~now}
    return {name: int(rows.sum()) for name, rows in found.items()}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--model", default="google/flan-t5-base")
    flags.add_argument("--split", default="test", help="use validation to work on the guard")
    flags.add_argument("--rows", type=int, default=200)
    flags.add_argument("--entailment", action="store_true", help="this needs transformers")
    flags.add_argument("--keep", type=Path, metavar="DIR", help="where to leave both outputs")
    given = flags.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, rows = given.keep or Path(scratch), given.data / "xsum" / f"{given.split}.jsonl.gz"
        source = first_rows(rows, given.rows, Path(scratch, "articles.jsonl"))
        # The guard goes first, so that any compiling counts against it.
        outs = {name: folder / f"{name}.jsonl" for name in ("guarded", "unguarded")}
        result: dict[str, Any] = {
            name: measure(source, given.model, out, name == "guarded") for name, out in outs.items()
        }
        if given.entailment:
            result["entailed_of_changed"] = entailed_of_changed(outs["unguarded"], outs["guarded"])
    result["time_ratio"] = result["guarded"]["cpu_seconds"] / result["unguarded"]["cpu_seconds"]
    report(result, given.json)


if __name__ == "__main__":
    main()
