"""Measures tagging speed on news, from raw text to spans, as our rate over en_core_web_sm's best.

That is the faster of spaCy's stock loop, with only `ner` on, and the path that `score` takes
through the same weights, each with a process per core. It also times the network alone beside the
LSTM, and the recurrence by `lax.scan` and by `associative_scan`.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import jax
import loky
import numpy as np
from flax import nnx

from benchmarks.harness import in_process, parser, report
from benchmarks.tagging.ner import SMALL, trained
from factsum_jax.corpus.reader import read_rows
from factsum_jax.kernels.compiler import compiler_options
from factsum_jax.models import diagonal
from factsum_jax.tagger import stored
from factsum_jax.tagger.inputs.passages import LONGEST
from factsum_jax.tagger.network import Network, Sizes
from factsum_jax.tagger.settings import PRESETS

_WARM_UP = 40  # Articles. They are not among those timed.


def from_text(data: Path, articles: int) -> dict[str, Any]:
    rows = islice(read_rows(data / "xsum" / "test.jsonl.gz"), _WARM_UP + articles)
    texts = [row.fields["document"] for row in rows]
    words, runs = sum(len(text.split()) for text in texts[_WARM_UP:]), {}

    def rate(name: str, **options: Any) -> float:
        result = in_process(
            "tagger_contenders", warm_up=texts[:_WARM_UP], texts=texts[_WARM_UP:], **options
        )
        if "failed" in result:
            sys.exit(f"{name} failed:\n{result['failed']}")
        runs[name] = result | {"words_per_second": words / result["seconds"]}
        return runs[name]["words_per_second"]

    with tempfile.TemporaryDirectory() as folder:
        # More epochs would change what it finds, and not how fast.
        model, _ = trained(data, "en", SMALL, replace(PRESETS["diagonal"], max_epochs=3))
        stored.save(model, Path(folder), {})
        cores = loky.cpu_count()
        before = rate("factsum, before", tagger=folder)
        peer = max(
            rate(f"spaCy, {path}, batch {batch}", is_stock=is_stock, processes=cores, batch=batch)
            for path, is_stock in (("stock loop", True), ("quick path", False))
            for batch in (4, 32)
        )
        ours = (before + rate("factsum, after", tagger=folder)) / 2
    return {"ratio": ours / peer, "words": words, "runs": runs}


def networks() -> dict[str, Any]:
    """Returns each network's words per second, from embeddings to logits, at its best batch."""
    rates = dict.fromkeys(("diagonal", "lstm"), 0.0)
    for rows in 16, 32, 128:
        calls, segments = {}, np.repeat(np.arange(1, 9), LONGEST // 8)[:, None].repeat(rows, 1)
        for name in rates:
            graph, params = nnx.split(Network(PRESETS[name], Sizes(300, 1, 4), nnx.Rngs(0)))
            x = _random(LONGEST, rows, PRESETS[name].embedding)
            calls[name] = _compiled(partial(_scores, graph), params, x, segments)
        for name, seconds in _race(calls).items():
            rates[name] = max(rates[name], segments.size / seconds)
    return {"words_per_second": rates, "ratio": rates["diagonal"] / rates["lstm"]}


def scans() -> dict[str, dict[str, float]]:
    """Returns the milliseconds of each form of the recurrence, by (length, rows, units)."""
    result = {}
    for shape in (LONGEST, 32, 96), (2048, 1, 384), (65_536, 1, 8):
        arguments = _random(*shape), np.full(shape[2], 0.5, np.float32), np.ones(shape[:2], int)
        calls = {}
        for form in diagonal.sequential, diagonal.parallel:
            gradient = jax.grad(lambda *given, form=form: form(*given).sum(), (0, 1))
            calls[form.__name__] = _compiled(form, *arguments)
            calls[f"{form.__name__} gradient"] = _compiled(gradient, *arguments)
        result[str(shape)] = {name: 1e3 * seconds for name, seconds in _race(calls).items()}
    return result


def _scores(graph: nnx.GraphDef, params: nnx.State, *inputs: jax.Array) -> jax.Array:
    return nnx.merge(graph, params)(*inputs)


def _random(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _compiled(function: Callable, *arguments: Any) -> Callable:
    jitted = jax.jit(function, compiler_options=compiler_options())
    return partial(jitted, *jax.device_put(arguments))


def _race(calls: dict[str, Callable]) -> dict[str, float]:
    """Returns each call's median seconds. They alternate, so that noise affects all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(31):
        for name, call in calls.items():
            start = time.perf_counter()
            jax.block_until_ready(call())
            seconds[name].append(time.perf_counter() - start)
    return {name: median(times) for name, times in seconds.items()}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--articles", type=int, default=600)
    given = flags.parse_args()
    result = from_text(given.data, given.articles)
    report(result | {"networks": networks(), "scans": scans()}, given.json)


if __name__ == "__main__":
    main()
