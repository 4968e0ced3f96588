"""The parts of the benchmark, most important first. Weights are random, and the data is XSum."""

import json
import re
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.accelerator.bench import ARTICLES, LONG_CUTS, SMALL, Bench, PartFailed

Log = list[dict[str, Any]]

_MOST_GAP = 0.01  # A step's loss may move by this share when redone with other dropout masks.
_WARNINGS = "No more sample summaries|Attention is plain"  # A run goes on after these.
_PEERS = {"PyTorch": False, "PyTorch, compiled": True}


def kernels(bench: Bench, has_bias: bool = False) -> None:
    """Compares each fused kernel with plain attention, in the start-up trial and on real rows."""
    given: dict[str, Any] = {"records": bench.records / "xsum", "has_bias": has_bias}
    trace = None if has_bias else bench.trace
    found = bench.measure("kernels", small=bench.size is SMALL, trace=trace, **given)
    if found["_faulty"]:
        bench.fail(f"These kernels have a fault: {', '.join(found['_faulty'])}.")


def job(bench: Bench) -> None:
    """Runs the command line: `factsum train`, a kill, the same command, and `generate`."""
    run, every = bench.scratch / "run", bench.size.checkpoint_every
    settings = _settings_for(bench, "bart") | {"steps": 3 * every, "checkpoint_every": every}
    settings |= {"optimizer.warmup_steps": every // 2}  # The preset's would outlast the job.
    words = ["factsum_jax", "train", "--config=xsum", "--json", f"--workdir={run}"]
    words += [f"--data={bench.records / 'xsum'}"]
    words += [f"--config.{key}={value}" for key, value in settings.items()]
    before = _until_killed(bench, words, run)

    start = time.time()
    resumed_from = json.loads(bench.command(*words))["resumed_from"]
    bench.show({"from_step": resumed_from, "seconds": time.time() - start}, "resumed")
    _rates(bench, after := _log_of(run))
    _check_resumed(bench, before, after, resumed_from)
    _generate(bench, run)
    if warning := re.search(f"({_WARNINGS}).*", bench.logged()):
        bench.fail(warning[0])


def xsum(bench: Bench) -> None:
    """Times the paper's step beside PyTorch's."""
    _beside_pytorch(bench, _training(bench, "xsum", "xsum", "bart"))


def faithful(bench: Bench) -> None:
    """Times the default step beside PyTorch's, which then has no attention dropout either."""
    ours = _training(bench, None, "faithful", "bart")
    _beside_pytorch(bench, ours, 1 if bench.size is SMALL else 2)  # `xsum` rehearses the second.


def generation(bench: Bench) -> None:
    """Times `Summarizer` beside transformers, from texts to texts."""
    model, texts = bench.model("bart"), [json.loads(line)["document"] for line in _articles(bench)]
    # This is the preset `xsum`'s search. Random weights never end a summary, so all are as long.
    shared: dict[str, Any] = {"model": model, "texts": texts, "beams": 6, "length": 60}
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
    settings = _settings_for(bench, "bart") | {"steps": 2 * bench.size.log_every}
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
    settings = _settings_for(bench, family) | {"evaluation.samples": 0} | (changes or {})
    run, data = bench.scratch / group, bench.records / records
    found = bench.measure(
        "training", group, preset=preset, settings=settings, records=data, workdir=run
    )
    return found | _rates(bench, _log_of(run), group)


def _beside_pytorch(bench: Bench, ours: dict[str, Any], forms: int = 2) -> None:
    """Times PyTorch on the same lengths and batch size. The ratio is to its quicker form."""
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


def _until_killed(bench: Bench, words: list[str], run: Path) -> Log:
    """Trains until a step after the first checkpoint has been logged. Returns the log by then."""
    start, first = time.time(), run / "checkpoints" / str(bench.size.checkpoint_every)
    with bench.started(*words) as process:

        def wait_for(step: int, also: Path) -> None:
            while not (also.exists() and any(line["step"] >= step for line in _log_of(run))):
                if process.poll() is not None:
                    bench.check(process)
                    raise PartFailed("Training ended before it could be killed.")
                time.sleep(0.02)

        wait_for(1, run)
        bench.show({"seconds_to_the_first_step": time.time() - start})
        wait_for(bench.size.checkpoint_every + 1, first)
    log = _log_of(run)
    rate = max(line["tokens_per_second"] for line in log)
    bench.show({"at_step": log[-1]["step"], "best_tokens_per_second": rate}, "killed")
    return log


def _check_resumed(bench: Bench, before: Log, after: Log, resumed_from: int) -> None:
    size, losses = bench.size, {line["step"]: line["loss"] for line in after}
    steps = sorted({1, *range(size.log_every, 3 * size.checkpoint_every + 1, size.log_every)})
    if not resumed_from or [line["step"] for line in after] != steps:
        raise PartFailed("The run did not resume, or its log does not have each step once.")
    redone = [line for line in before if line["step"] > resumed_from]
    gap = max((abs(line["loss"] / losses[line["step"]] - 1) for line in redone), default=None)
    bench.show({"largest_gap_in_a_redone_loss": gap}, "resumed")
    first, last = after[0]["initial_validation_loss"], after[-1]["validation_loss"]
    bench.show({"validation_loss": {"first": first, "last": last}})
    if (gap or 0) > _MOST_GAP:
        bench.fail("The steps that were redone had other losses.")
    if not last < first:
        bench.fail("The validation loss did not fall.")


def _generate(bench: Bench, run: Path) -> None:
    articles, out = bench.scratch / ARTICLES, bench.scratch / "summaries.jsonl"
    articles.write_bytes(b"".join(_articles(bench)))
    start = time.time()
    bench.command("factsum_jax", "generate", articles, f"--model={run}", f"--out={out}")
    written = len(out.read_bytes().splitlines())
    bench.show({"summaries": written, "seconds": time.time() - start}, "generate")
    if written != bench.size.articles:
        raise PartFailed("Some articles have no summary.")


def _articles(bench: Bench) -> list[bytes]:
    return (bench.bundle / ARTICLES).read_bytes().splitlines(True)[: bench.size.articles]


def _settings_for(bench: Bench, family: str) -> dict[str, Any]:
    """Returns a short run's settings. None changes the step, so parts share one compilation."""
    size = bench.size
    return {
        "model": str(bench.model(family)),
        "batch.tokens": size.tokens,
        "steps": size.log_every * size.stretches,
        "log_every": size.log_every,
        "evaluation.every": 10**6,
        "evaluation.examples": size.tokens // 512,
        "profile": bench.profiles is not None,
    } | bench.settings


def _log_of(run: Path) -> Log:
    """Reads the whole lines of a log that may still be growing."""
    path = run / "metrics.jsonl"
    return list(map(json.loads, path.read_text().split("\n")[:-1])) if path.exists() else []


def _rates(bench: Bench, log: Log, group: str = "") -> dict[str, Any]:
    """Shows and returns a run's rates. Medians leave out compiling, tracing and saving."""
    said = re.findall(r"Attention is (.*)\.", bench.logged())[-1]
    found: dict[str, Any] = {"attention": said}
    for key in "tokens_per_second", "flops_per_second":
        found[key] = median(line[key] for line in log[1:])
    found["share_of_peak"] = bench.peak and found["flops_per_second"] / bench.peak
    found["loss"] = {"first": log[0]["loss"], "last": log[-1]["loss"]}
    bench.show(found, group)
    if any(line["loss"] is None for line in log):
        raise PartFailed("A loss is not finite.")
    return found


PARTS: dict[str, Callable[[Bench], None]] = {
    part.__name__: part
    for part in (kernels, job, xsum, faithful, generation, attention, t5, lora, chunks, long, arms)
}
