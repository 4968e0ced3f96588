"""Compares a published model's summaries of long documents, truncated and read whole in chunks.

Both arms decode with the model's default settings, on validation documents that the cut shortens.
A difference is chunks minus cut, with a paired 95% bootstrap CI.
"""

import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

import factsum_jax
from benchmarks.harness import parser, report
from benchmarks.methods.outputs import compared, terms
from factsum_jax.corpus.reader import read_rows
from factsum_jax.pretrained.model import PretrainedModel, find_model
from factsum_jax.records.preparing.covering_cut import LONGEST_CUT
from factsum_jax.storage.files import row_writer

_LONG = 1.25  # A document is long if its tokens exceed the cut by this factor.
_SHOWN = ("rouge1", "precision_source", "precision_source_of_figures", "recall_of_supported")
_SIZES = ("entities", "figures", "words")


def long_rows(source: Path, model: PretrainedModel, count: int, out: Path) -> Path:
    least = int(_LONG * model.architecture.usual_source)
    rows = (row.fields for row in read_rows(source))
    long = (row for row in rows if model.tokenizer.encode(row["document"], least).cut)
    with row_writer(out) as write:
        for row in islice(long, count):
            write(row)
    return out


def measure(source: Path, model: PretrainedModel, folder: Path, precision: str) -> dict[str, Any]:
    usual, found, seconds = model.architecture.usual_source, {}, {}
    arms: dict[str, dict[str, Any]] = {"cut": {"max_source_length": usual}}
    arms["chunks"] = {"max_source_length": LONGEST_CUT, "chunk": usual}
    for arm, reading in arms.items():
        out, start = folder / f"{source.stem}-{arm}.jsonl", time.process_time()
        factsum_jax.generate(source, model=model.name, out=out, precision=precision, **reading)
        seconds[arm] = time.process_time() - start
        every = terms(out, entailment_rows=0)
        found[arm] = [{name: every[name] for name in _SHOWN + _SIZES}]
    return compared(found, "cut") | {"cpu_seconds": seconds}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--model", default="google/flan-t5-small")
    flags.add_argument("--articles", type=int, default=60, help="of CNN/DailyMail")
    flags.add_argument("--calls", type=int, default=24, help="of ECTSum")
    flags.add_argument("--precision", default="float32")
    flags.add_argument("--keep", type=Path, metavar="DIR", help="where to leave the outputs")
    given, result = flags.parse_args(), {}
    model = find_model(given.model)
    with tempfile.TemporaryDirectory() as scratch:
        for corpus, count in ("cnndm", given.articles), ("ectsum", given.calls):
            rows = given.data / corpus / "validation.jsonl.gz"
            source = long_rows(rows, model, count, Path(scratch, f"{corpus}.jsonl"))
            result[corpus] = measure(source, model, given.keep or Path(scratch), given.precision)
    report(result, given.json)


if __name__ == "__main__":
    main()
