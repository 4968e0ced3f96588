"""Runs either side of `benchmarks.tagger`. Loading and warming up are not timed."""

import time
from collections.abc import Callable, Iterable, Sized
from functools import cache
from typing import Any

import loky
import spacy

import factsum_jax
from benchmarks.harness import serve
from factsum_jax.distributed.process_pool import chunked
from factsum_jax.entities.recognisers.spacy_finder import SpacyFinder
from factsum_jax.entities.recognisers.spacy_models import locate

_PIPELINE = "en_core_web_sm"
_load = cache(SpacyFinder.load)

Find = Callable[[list[str]], Iterable[Sized]]


def _stock_loop(processes: int, batch: int) -> Find:
    nlp = spacy.load(locate(_PIPELINE), enable=["ner"])
    return lambda texts: (d.ents for d in nlp.pipe(texts, batch_size=batch, n_process=processes))


def _quick_path(processes: int, batch: int) -> Find:
    """Runs spaCy's recogniser as `score` does, in workers that each have loaded it."""
    import benchmarks.tagging.tagger_contenders as named  # The workers cannot import `__main__`.

    pool = loky.ProcessPoolExecutor(processes, initializer=named.first_pass, initargs=(["A"],))
    return lambda texts: (
        found for part in pool.map(named.first_pass, chunked(texts, batch)) for found in part
    )


def first_pass(texts: list[str]) -> list[list[Any]]:
    return _load(_PIPELINE).first_pass(texts)


def measure(
    warm_up: list[str], texts: list[str], tagger: str = "", is_stock: bool = False, **options: int
) -> dict[str, Any]:
    find: Find = (
        factsum_jax.Tagger(tagger).stream
        if tagger
        else (_stock_loop if is_stock else _quick_path)(**options)
    )
    for some in warm_up, warm_up[:1], [warm_up[0][:100]]:  # A job's last batch may be of any size.
        list(find(some))
    start = time.perf_counter()
    entities = sum(map(len, find(texts)))
    return {"seconds": time.perf_counter() - start, "entities": entities}


if __name__ == "__main__":
    serve(measure)
