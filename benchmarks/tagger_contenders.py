"""Both sides of `benchmarks.tagger`. Loading and warming up are not timed."""

import time
from collections.abc import Iterable, Sized
from typing import Any

import spacy

import factsum_jax
from benchmarks.harness import serve
from factsum_jax.entities.recognisers.spacy_models import locate


def measure(
    warm_up: list[str], texts: list[str], tagger: str = "", processes: int = 1, batch: int = 1
) -> dict[str, Any]:
    if tagger:
        find: Any = factsum_jax.Tagger(tagger).stream
    else:
        nlp = spacy.load(locate("en_core_web_sm"), enable=["ner"])

        def find(texts: list[str]) -> Iterable[Sized]:
            return (doc.ents for doc in nlp.pipe(texts, batch_size=batch, n_process=processes))

    for some in warm_up, warm_up[:1], [warm_up[0][:100]]:  # A job's last batch may be of any size.
        list(find(some))
    start = time.perf_counter()
    entities = sum(map(len, find(texts)))
    return {"seconds": time.perf_counter() - start, "entities": entities}


if __name__ == "__main__":
    serve(measure)
