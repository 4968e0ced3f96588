"""Runs our side of `benchmarks.generate`."""

import os
import time
from typing import Any

from benchmarks.harness import serve


def measure(model: str, documents: list[str], precision: str, cache: str) -> dict[str, Any]:
    """Times a new process's first pass, with whatever it has to trace, load or compile."""
    import jax

    from factsum_jax.decoding.engine.scheduler import Task, decode
    from factsum_jax.decoding.pipeline import Pipeline

    os.makedirs(cache, exist_ok=True)
    jax.config.update("jax_compilation_cache_dir", cache)
    pipeline = Pipeline(model, precision=precision)
    cached = len(os.listdir(cache))
    tokenizer, settings, start = pipeline.model.tokenizer, pipeline.settings, time.perf_counter()
    cut, prefix = settings["max_source_length"], settings["prefix"]
    tasks = (Task(tokenizer.encode_source(text, cut, prefix).ids) for text in documents)
    done = decode(pipeline.engine, pipeline.search, tasks, pipeline.batch_size)
    tokens = [task.candidates[0] for task in done]
    texts = list(map(tokenizer.decode, tokens))
    rate = len(documents) / (time.perf_counter() - start)
    speed = {"documents_per_second": rate, "programs_compiled": len(os.listdir(cache)) - cached}
    return speed | {"tokens": tokens, "texts": texts, "settings": settings}


if __name__ == "__main__":
    serve(measure)
