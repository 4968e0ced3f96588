"""What the guard gains and costs: flan-t5-base on XSum, with and without it.

The judge is not the guard's own: it is the `paper` matcher, on en_core_web_lg's entities.
"""

import re
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

import factsum_jax
from benchmarks.harness import parser, report
from factsum_jax.corpus.reader import read_rows
from factsum_jax.storage.files import row_writer

_SETTINGS: dict[str, Any] = {"beams": 4, "min_length": 10, "max_length": 60, "length_penalty": 1.0}
_WORD = re.compile(r"[^\W\d_]+")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")


def stray_capitals(summary: str, document: str) -> list[str]:
    """Capitalised words, a sentence's first apart, that the document lacks in any letter case."""
    known = set(_WORD.findall(document.lower()))
    words = (w for sentence in _SENTENCE_END.split(summary) for w in _WORD.findall(sentence)[1:])
    return [word for word in words if word[0].isupper() and word.lower() not in known]


def measure(source: Path, model: str, out: Path, guard: bool) -> dict[str, Any]:
    start = time.perf_counter()
    counts = factsum_jax.generate(source, model=model, out=out, guard=guard, **_SETTINGS)
    seconds = time.perf_counter() - start
    scores = factsum_jax.score_file(out, ner="en_core_web_lg", resamples=0)
    rows = [row.fields for row in read_rows(out)]
    return {
        "precision_source": scores["paper"]["precision_source"],
        "strict_precision_source": scores["strict"]["precision_source"],
        "recall_target": scores["paper"]["recall_target"],
        "entities_per_summary": scores["entities_per_summary"],
        "rouge1": scores["rouge"]["rouge1"],
        "stray_capitals": sum(len(stray_capitals(r["hypothesis"], r["document"])) for r in rows),
        "seconds": seconds,
        **{key: counts[key] for key in ("rows_changed", "rows_unresolved") if guard},
    }


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--model", default="google/flan-t5-base")
    flags.add_argument("--split", default="test", help="use validation to work on the guard")
    flags.add_argument("--rows", type=int, default=200)
    flags.add_argument("--keep", type=Path, metavar="DIR", help="where to leave both outputs")
    arguments = flags.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, source = arguments.keep or Path(scratch), Path(scratch, "articles.jsonl")
        rows = read_rows(arguments.data / "xsum" / f"{arguments.split}.jsonl.gz")
        with row_writer(source) as write:
            for row in islice(rows, arguments.rows):
                write(row.fields)
        # The guard goes first, so that any compiling counts against it.
        result: dict[str, Any] = {
            name: measure(source, arguments.model, folder / f"{name}.jsonl", name == "guarded")
            for name in ("guarded", "unguarded")
        }
    result["time_ratio"] = result["guarded"]["seconds"] / result["unguarded"]["seconds"]
    report(result, arguments.json)


if __name__ == "__main__":
    main()
