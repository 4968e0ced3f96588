"""Measures generation speed on CNN/DailyMail: ours over the best of transformers and CTranslate2.

All use the model's default settings, and each peer its best batch size, after warm-up. Ours is
timed on its first pass in a new process, with a compilation cache that other articles have filled.
"""

import os
import shutil
import sys
import tempfile
from argparse import Namespace
from itertools import islice
from operator import itemgetter
from pathlib import Path
from statistics import mean
from typing import Any

import loky

from benchmarks.harness import in_process, parser, report
from factsum_jax.console.errors import InputError
from factsum_jax.corpus.examples import Pair, as_pair
from factsum_jax.corpus.reader import read_rows
from factsum_jax.corpus.recipe import Recipe
from factsum_jax.decoding.generation_config import TRANSFORMERS_NAMES
from factsum_jax.scoring.rouge import rouge

Result = dict[str, Any]

_RATE, _PEAK = "documents_per_second", "peak_host_gb"
_TRANSFORMERS = [{"batch_size": size} for size in (2, 4, 8)]
_TRIAL = 8  # Articles on which transformers' batch size is chosen: it is too slow for them all.
_WARM_UP = 40  # This many articles fill our compilation cache.
_WORKERS = max(loky.cpu_count() // 2, 2)
_CTRANSLATE2 = [{"batch_size": size, "workers": _WORKERS} for size in (3, 5, 10)]


def compare(given: Namespace, pairs: list[Pair], others: list[str], scratch: str) -> Result:
    model, documents, runs = given.model, [pair.document for pair in pairs], {}

    def run(name: str, module: str, **options: Any) -> Result:
        result = in_process(module, model=model, **options)
        if "failed" in result:
            sys.exit(f"{name} failed. The peers are in .venv-parity.\n{result['failed']}")
        scores = [rouge([p.summary], t) for p, t in zip(pairs, result["texts"], strict=False)]
        runs[name] = {k: v for k, v in result.items() if k not in ("sources", "texts", "settings")}
        runs[name] |= {key: mean(getattr(s, key) for s in scores) for key in ("rouge1", "rouge2")}
        print(f"{name}: {runs[name]}", file=sys.stderr)
        return result | options

    def ours(name: str, precision: str) -> Result:
        # Some releases of JAX put the cache's path into each key, so every run has the same one.
        cache, warm = str(Path(scratch, "cache")), Path(scratch, precision)
        options = {"python": given.python, "precision": precision, "cache": cache}
        if not warm.exists():
            in_process("generate_ours", model=model, documents=others, **options)
            shutil.move(cache, warm)
        shutil.copytree(warm, cache)
        result = run(name, "generate_ours", documents=documents, **options)
        shutil.rmtree(cache)
        return result

    # A shared machine's speed drifts, so ours runs both before and after the peers.
    before = ours("factsum, before", "float32")
    our_settings = before["settings"]
    settings = {theirs: our_settings[name] for name, theirs in TRANSFORMERS_NAMES.items()}

    def peer(name: str, articles: int | None = None, **options: Any) -> Result:
        label = ", ".join([name, *(f"{key} {value}" for key, value in options.items())])
        label += f", {articles} articles" if articles else ""
        where = {"scratch": scratch} if name == "ctranslate2" else {}
        inputs = {"sources": before["sources"][:articles], "settings": settings}
        return run(label, "generate_peer", peer=name, **inputs | options | where)

    def over_ctranslate2(precision: str, first: Result, name: str) -> tuple[float, float, float]:
        """Gives our rate, and the ratios of that and of our peak memory to CTranslate2's best."""
        tried = (peer("ctranslate2", precision=precision, **options) for options in _CTRANSLATE2)
        best, second = max(tried, key=itemgetter(_RATE)), ours(name, precision)
        rate = mean([first[_RATE], second[_RATE]])
        return rate, rate / best[_RATE], max(first[_PEAK], second[_PEAK]) / best[_PEAK]

    peer("ctranslate2", 1, precision="int8", batch_size=1)  # Converting must not count as memory.
    rate, ratio, memory = over_ctranslate2("float32", before, "factsum, after")
    result: Result = {"articles": len(pairs), "settings": our_settings, "runs": runs}
    ratios, result["memory_ratio"] = {"ctranslate2": ratio}, memory
    if not given.f32_only:
        first = ours("factsum, int8, before", "int8")
        _, *int8 = over_ctranslate2("int8", first, "factsum, int8, after")
        result["int8_ratio"], result["int8_memory_ratio"] = int8
    if not given.no_transformers:
        batch = max(_TRANSFORMERS, key=lambda size: peer("transformers", _TRIAL, **size)[_RATE])
        transformers = peer("transformers", **batch)
        ratios["transformers"] = rate / transformers[_RATE]
        both = zip(pairs, before["texts"], transformers["texts"], strict=True)
        result["texts_differ_from_transformers"] = [pair.id for pair, a, b in both if a != b]
    return {"ratio": min(ratios.values()), "ratios": ratios} | result


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--model", default="facebook/bart-large-cnn")
    flags.add_argument("--articles", type=int, default=20)
    flags.add_argument("--python", default=sys.executable, help="the one that runs our side")
    flags.add_argument("--f32-only", action="store_true", help="skip int8")
    flags.add_argument("--no-transformers", action="store_true", help="skip the slower peer")
    arguments = flags.parse_args()
    try:
        rows = islice(read_rows(arguments.data / "cnndm" / "test.jsonl.gz"), arguments.articles)
        pairs = [as_pair(row, Recipe()) for row in rows]
        rows = islice(read_rows(arguments.data / "cnndm" / "validation.jsonl.gz"), _WARM_UP)
        others = [as_pair(row, Recipe()).document for row in rows]
    except InputError as error:
        flags.error(str(error))
    os.environ.setdefault("CT2_USE_EXPERIMENTAL_PACKED_GEMM", "1")  # Its quickest on Intel's CPUs.
    with tempfile.TemporaryDirectory() as scratch:
        result = compare(arguments, pairs, others, scratch)
    report(result, arguments.json)


if __name__ == "__main__":
    main()
