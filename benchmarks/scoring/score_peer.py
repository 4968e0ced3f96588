"""Runs the peers of `benchmarks.score`. They use our `paper` matcher, no slower than the authors'.

The authors' procedure is the whole spaCy pipeline, three calls a row, in one process. The other
is spaCy at its best: the recogniser alone, once for each summary, in batches, on every core.
"""

import os
from collections import Counter
from typing import Any

import spacy

from benchmarks.harness import serve
from factsum_jax.corpus.reader import read_rows
from factsum_jax.entities.paper import paper
from factsum_jax.entities.types import NAMES

NOT_NER = ["tok2vec", "tagger", "parser", "senter", "attribute_ruler", "lemmatizer"]
_CALLS = [("hypothesis", "source"), ("hypothesis", "reference"), ("reference", "hypothesis")]


def measure(path: str, model: str, is_batched: bool = False) -> dict[str, Any]:
    nlp, counts = spacy.load(model, exclude=NOT_NER * is_batched), Counter[str]()
    rows = [row.fields | {"source": row.fields["document"]} for row in read_rows(path)]
    docs = {}
    if is_batched:
        summaries = list({row[key] for row in rows for key in ("hypothesis", "reference")})
        piped = nlp.pipe(summaries, batch_size=128, n_process=os.cpu_count() or 1)
        docs = dict(zip(summaries, piped, strict=True))
    for texts in rows:
        named = {}
        for summary, text in _CALLS:
            doc = docs[texts[summary]] if is_batched else nlp(texts[summary])
            entities = [span.text for span in doc.ents if span.label_ in NAMES]
            named[f"{summary}_entities"] = len(entities)
            counts[f"{summary}_in_{text}"] += sum(paper(e, texts[text]).supported for e in entities)
        counts.update(named)
    return {"rows": len(rows), "counts": counts}


if __name__ == "__main__":
    serve(measure)
