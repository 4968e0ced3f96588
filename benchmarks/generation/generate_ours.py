"""Runs our side of `benchmarks.generate`."""

import json
import os
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.harness import serve


def measure(model: str, documents: list[str], precision: str, cache: str) -> dict[str, Any]:
    """Times all that `factsum generate` does once the model is loaded, in a new process.

    That includes whatever it has to trace, load or compile, and writing the file.
    """
    import jax

    from factsum_jax.corpus.examples import Article
    from factsum_jax.decoding.generate import write_summaries
    from factsum_jax.decoding.loading import open_model
    from factsum_jax.decoding.pipeline import Pipeline, Request

    os.makedirs(cache, exist_ok=True)
    jax.config.update("jax_compilation_cache_dir", cache)
    # The peers hold even a short source to the minimum length, and we do so only if asked.
    pipeline = Pipeline(
        model, precision=precision, min_length=open_model(model).defaults.min_length
    )
    articles = [Article(str(at), document, None) for at, document in enumerate(documents)]
    cached, clean = len(os.listdir(cache)), pipeline.recipe.clean_document
    with tempfile.TemporaryDirectory() as folder:
        out, start = Path(folder, "summaries.jsonl"), time.perf_counter()
        write_summaries(pipeline, articles.__iter__, clean, out)
        rate = len(documents) / (time.perf_counter() - start)
        texts = [json.loads(line)["hypothesis"] for line in out.read_bytes().splitlines()]
    return {
        "documents_per_second": rate,
        "programs_compiled": len(os.listdir(cache)) - cached,
        "texts": texts,
        "sources": [pipeline.task(Request(clean(text), []))[0].source for text in documents],
        "settings": pipeline.settings,
    }


if __name__ == "__main__":
    serve(measure)
