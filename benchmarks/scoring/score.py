"""Measures the entity metrics' rows per second, as our rate over the authors' procedure's.

Each run is a new process, timed from start to exit, so loading counts and nothing is cached. Ours
runs both matchers and checks figures too. The peers run only `paper`.
"""

import json
import os
import sys
import time
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import factsum_jax
from benchmarks.harness import in_process, parser, report
from factsum_jax.corpus.reader import read_rows
from factsum_jax.entities.recognisers.spacy_models import locate


def timed(module: str, path: Path, **options: Any) -> dict[str, Any]:
    start = time.perf_counter()
    result = in_process(module, path=str(path), **options)
    if "failed" in result:
        sys.exit(result["failed"])
    result["rows_per_second"] = result["rows"] / (time.perf_counter() - start)
    print(f"{module} {options}: {json.dumps(result)}", file=sys.stderr)
    return result


def check_milliseconds(data: Path) -> dict[str, float]:
    """Times `check`, once it is loaded, on each news article with one chat model's summary."""
    rows = (row.fields for row in read_rows(data / "chat_outputs" / "news.jsonl.gz"))
    pairs, times = {row["document"]: row["hypothesis"] for row in rows}, []
    factsum_jax.check(*pairs.popitem())
    for document, summary in pairs.items():
        start = time.perf_counter()
        factsum_jax.check(document, summary)
        times.append(1000 * (time.perf_counter() - start))
    return {"median": median(times), "90th_percentile": quantiles(times, n=10)[-1]}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--rounds", type=int, default=3, help="runs of each; the median counts")
    arguments = flags.parse_args()
    path = arguments.data.resolve() / "xsum" / "outputs_bart.jsonl.gz"
    model = str(locate("en_core_web_sm"))  # A first download is not timed.
    metrics_only = {"rouge": False, "resamples": 0}
    contenders: dict[str, tuple[str, dict[str, Any]]] = {
        "entity_metrics": ("score_ours", metrics_only),
        "authors": ("score_peer", {"model": model}),
        "batched_spacy": ("score_peer", {"model": model, "is_batched": True}),
        "whole_command": ("score_ours", {}),
    }
    if hasattr(os, "sched_setaffinity"):
        contenders["one_core"] = "score_ours", metrics_only | {"one_core": True}
    rounds = [
        {name: timed(module, path, **options) for name, (module, options) in contenders.items()}
        for _ in range(arguments.rounds)
    ]
    counts = rounds[0]["authors"]["counts"]
    # Without its parser, spaCy lets a few entities run past a sentence's end.
    exact = (run for runs in rounds for name, run in runs.items() if name != "batched_spacy")
    if any(run["counts"] != counts for run in exact):
        sys.exit("The paper matcher's counts differ from those of the authors' procedure.")
    rates = {name: median(runs[name]["rows_per_second"] for runs in rounds) for name in contenders}
    ratios = {f"{name}_ratio": rate / rates["authors"] for name, rate in rates.items()}
    del ratios["authors_ratio"]
    result: dict[str, Any] = {
        "ratio": ratios.pop("entity_metrics_ratio"),
        **ratios,
        "rows_per_second": rates,
    }
    result["over_batched_spacy"] = rates["entity_metrics"] / rates["batched_spacy"]
    result["check_milliseconds"] = check_milliseconds(arguments.data)
    report(result | {"counts": counts}, arguments.json)


if __name__ == "__main__":
    main()
