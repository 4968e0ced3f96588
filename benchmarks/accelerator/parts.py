"""The parts of the benchmark, in order of worth. Weights are random, and the records are XSum's."""

from collections.abc import Callable
from typing import Any

from benchmarks.accelerator.bench import ARTICLES, LONG_CUTS, SMALL, Bench
from benchmarks.accelerator.job import job
from benchmarks.accelerator.runs import log_of, rates, settings_for

_PEERS = {"PyTorch": False, "PyTorch, compiled": True}


def kernels(bench: Bench, has_bias: bool = False) -> None:
    """Holds each fused kernel to the plain form, by a run's own trial and on real rows."""
    given: dict[str, Any] = {"records": bench.records / "xsum", "has_bias": has_bias}
    trace = None if has_bias else bench.trace
    found = bench.measure("kernels", small=bench.size is SMALL, trace=trace, **given)
    if found["_faulty"]:
        bench.fail(f"These kernels have a fault: {', '.join(found['_faulty'])}.")


def xsum(bench: Bench) -> None:
    """Times the paper's step beside PyTorch's."""
    _beside_pytorch(bench, _training(bench, "xsum", "xsum", "bart"))


def faithful(bench: Bench) -> None:
    """Times the default step beside PyTorch's, which then has no attention dropout either."""
    ours = _training(bench, None, "faithful", "bart")
    _beside_pytorch(bench, ours, 1 if bench.size is SMALL else 2)  # `xsum` rehearses the second.


def generation(bench: Bench) -> None:
    """Times `Summarizer` beside transformers, from texts to texts."""
    articles, count = bench.bundle / ARTICLES, bench.size.articles
    shared: dict[str, Any] = {"model": bench.model("bart"), "articles": articles, "count": count}
    ours = bench.measure("generation", "factsum", trace=bench.trace, **shared)
    if bench.platform != "tpu":
        shared |= {"batches": bench.size.peer_batches, "compiled": bench.size is not SMALL}
        peer = bench.measure("generation_peer", "transformers", False, **shared)
        bench.show({"ratio": ours["articles_per_second"] / peer["articles_per_second"]})


def attention(bench: Bench) -> None:
    """Times each attention kernel on a real batch."""
    records, rows = bench.records / "xsum", bench.size.tokens // 1024
    small = bench.size is SMALL
    bench.measure("attention", records=records, rows=rows, small=small, trace=bench.trace)


def t5(bench: Bench) -> None:
    """Times flan-t5-base's step with attention dropout, and tries each kernel with a bias."""
    changes = {"data.max_source_length": 512, "regularization.attention_dropout": 0.1}
    _training(bench, None, "t5", "t5", changes)
    kernels(bench, has_bias=True)


def lora(bench: Bench) -> None:
    _training(bench, "xsum", "xsum", "bart", {"lora.rank": 16})


def chunks(bench: Bench) -> None:
    """Times flan-t5-base's step on whole articles, which it reads in chunks."""
    cut, chunk = (768, 256) if bench.size is SMALL else (4096, 512)
    _training(bench, None, "t5", "t5", {"data.max_source_length": cut, "data.chunk": chunk})


def long(bench: Bench) -> None:
    """Times the default step on long documents, which bart-large reads in chunks."""
    for cut in (1536,) if bench.size is SMALL else LONG_CUTS:
        _training(bench, None, "long", "bart", {"data.max_source_length": cut}, f"{cut} tokens")


def arms(bench: Bench) -> None:
    """Has a sweep's arms train and generate. Scoring them needs spaCy, and no device."""
    settings = settings_for(bench, "bart") | {"steps": 2 * bench.size.log_every}
    if bench.size is SMALL:
        settings |= {"decoding.beams": 2, "decoding.min_length": 4, "decoding.max_length": 8}
    records, workdir = bench.records / "xsum", bench.scratch / "sweep"
    bench.measure("arms", settings=settings, records=records, workdir=workdir)


def _training(
    bench: Bench,
    preset: str | None,
    records: str,
    family: str,
    changes: dict | None = None,
    group: str = "factsum",
) -> dict[str, Any]:
    """Times a short run of `factsum_jax.train`, with its loop and its feed."""
    settings = settings_for(bench, family) | {"evaluation.samples": 0} | (changes or {})
    given: dict[str, Any] = {
        "records": bench.records / records,
        "workdir": bench.scratch / group,
    }
    found = bench.measure("training", group, preset=preset, settings=settings, **given)
    return found | rates(bench, log_of(given["workdir"]), group)


def _beside_pytorch(bench: Bench, ours: dict[str, Any], forms: int = 2) -> None:
    """Gives PyTorch the same lengths and tokens an update. Its quicker form counts."""
    if bench.platform == "tpu":
        return
    shared = {
        "model": bench.model("bart"),
        "lengths": ours["_lengths"],
        "source_tokens_per_update": ours["source_tokens_per_update"],
        "steps": 2 * bench.size.log_every,
        "platform": bench.platform,
        "precision": "bfloat16",
        "attention": "sdpa",
        "dropout": {"attention_dropout": ours["_attention_dropout"]},
    }
    peers = []
    for name, compiled in list(_PEERS.items())[:forms]:
        with bench.going_on(name):
            peer = bench.measure("benchmarks.train_peer", name, False, compiled=compiled, **shared)
            peers.append(peer["tokens_per_second"])
            bench.show({"ratio": ours["tokens_per_second"] / peers[-1]}, name)
    if len(peers) == forms:  # One that failed may be the quicker.
        bench.show({"ratio": ours["tokens_per_second"] / max(peers)})


PARTS: dict[str, Callable[[Bench], None]] = {
    part.__name__: part
    for part in (kernels, job, xsum, faithful, generation, attention, t5, lora, chunks, long, arms)
}
