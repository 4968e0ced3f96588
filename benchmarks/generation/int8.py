"""Compares the ROUGE-1 of int8's summaries with that of f32's, on CNN/DailyMail articles."""

from itertools import islice
from typing import Any

import numpy as np

import factsum_jax
from benchmarks.harness import parser, report
from factsum_jax.corpus.examples import as_pair
from factsum_jax.corpus.reader import read_rows
from factsum_jax.corpus.recipe import Recipe
from factsum_jax.scoring.rouge import rouge


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--model", default="facebook/bart-large-cnn")
    flags.add_argument("--articles", type=int, default=100)
    given, texts, scores = flags.parse_args(), {}, {}
    rows = islice(read_rows(given.data / "cnndm" / "test.jsonl.gz"), given.articles)
    pairs = [as_pair(row, Recipe()) for row in rows]
    for precision in "float32", "int8":
        summarize = factsum_jax.Summarizer(given.model, precision=precision)
        texts[precision] = [s.text for s in summarize.stream(pair.document for pair in pairs)]
        each = zip(pairs, texts[precision], strict=True)
        scores[precision] = np.array([rouge([pair.summary], text).rouge1 for pair, text in each])
    change = scores["int8"] - scores["float32"]
    result: dict[str, Any] = {
        "rouge1": {precision: rows.mean() for precision, rows in scores.items()},
        "change": change.mean(),
        "standard_error": change.std(ddof=1) / len(change) ** 0.5,
        "same_text": sum(a == b for a, b in zip(*texts.values(), strict=True)),
    }
    report(result, given.json)


if __name__ == "__main__":
    main()
