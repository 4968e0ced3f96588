"""Our side of `benchmarks.generate`."""

import time
from pathlib import Path
from typing import Any

from benchmarks.harness import serve


def measure(
    model: str, documents: list[str], precision: str, scratch: str, passes: int
) -> dict[str, Any]:
    """The last pass is timed. The time to the first summary counts importing and loading too."""
    start = time.perf_counter()
    import jax

    from factsum_jax.decoding.continuous_batching import Task, decode
    from factsum_jax.decoding.pipeline import Pipeline

    jax.config.update("jax_compilation_cache_dir", str(Path(scratch, "compiled")))
    pipeline = Pipeline(model, precision=precision)
    tokenizer, settings = pipeline.model.tokenizer, pipeline.settings
    result: dict[str, Any] = {"settings": settings, "load_seconds": time.perf_counter() - start}
    for _ in range(passes):
        began, result["tokens"] = time.perf_counter(), []
        cut, prefix = settings["max_source_length"], settings["prefix"]
        tasks = (Task(tokenizer.encode_source(text, cut, prefix).ids) for text in documents)
        for task in decode(pipeline.engine, pipeline.search, tasks, pipeline.batch_size):
            result["tokens"].append(task.candidates[0])
            result.setdefault("first_summary_seconds", time.perf_counter() - start)
        result["texts"] = list(map(tokenizer.decode, result["tokens"]))
        result["documents_per_second"] = len(documents) / (time.perf_counter() - began)
        result.setdefault("first_pass_documents_per_second", result["documents_per_second"])
    return result


if __name__ == "__main__":
    serve(measure)
