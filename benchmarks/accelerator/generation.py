"""Our side of the part `generation`: a `Summarizer` with its default batch size and precision."""

import time

import factsum_jax
from benchmarks.accelerator.profiles import device_gb, traced
from benchmarks.harness import serve, show


def measure(model: str, texts: list[str], beams: int, length: int, trace: str | None) -> dict:
    start = time.perf_counter()
    summarizer = factsum_jax.Summarizer(model, beams=beams, min_length=length, max_length=length)

    def summarise(texts: list[str]) -> list[factsum_jax.Summary]:
        return list(summarizer.stream(texts))

    pipeline = summarizer._pipeline
    show({"backend": type(pipeline.engines[0].backend).__name__, "batch": pipeline.batch_size})
    if not all(summary.hit_length_limit for summary in summarise(texts)):
        raise SystemExit("Some summaries are shorter than the peer's.")
    show({"seconds_for_the_first_pass": time.perf_counter() - start})
    start = time.perf_counter()
    show({"articles_per_second": len(summarise(texts)) / (time.perf_counter() - start)})
    if trace:
        with traced(trace):
            summarise(texts[: pipeline.batch_size])
    return {"peak_device_gb": device_gb("peak_bytes_in_use")}


if __name__ == "__main__":
    serve(measure)
