"""Loads the two corpora of the tagger's benchmarks, and trains on them with several seeds."""

import sys
import time
from dataclasses import replace
from functools import cache
from itertools import accumulate
from pathlib import Path
from statistics import mean
from typing import Any

from factsum_jax.corpus.source import Source
from factsum_jax.kernels.startup import tune_process
from factsum_jax.tagger.fit import fit
from factsum_jax.tagger.inputs.vector_sources import STOCK, load_vectors
from factsum_jax.tagger.labelled.reader import read_labelled
from factsum_jax.tagger.labelled.text import LabelledText
from factsum_jax.tagger.metrics import evaluate
from factsum_jax.tagger.model import Model
from factsum_jax.tagger.settings import TaggerConfig

CORPORA = {"ru": "ru_nerel", "en": "en_conll2003"}
SMALL = 112_000  # Training tokens, as in the article.
SIZES = {"112k": SMALL, "all": None}

_vectors = cache(load_vectors)


@cache
def split(data: Path, lang: str, name: str, tokens: int | None = None) -> list[LabelledText]:
    """Returns a split's first sentences, up to `tokens` tokens in all."""
    samples, _ = read_labelled(Source(data / "ner" / CORPORA[lang] / f"{name}.conll.gz"))
    totals = accumulate(len(sample.tokens) for sample in samples)
    return [s for s, total in zip(samples, totals, strict=True) if not tokens or total <= tokens]


def trained(
    data: Path, lang: str, tokens: int | None, config: TaggerConfig
) -> tuple[Model, dict[str, Any]]:
    tune_process()
    train, dev = split(data, lang, "train", tokens), split(data, lang, "dev")
    return fit(train, dev, config, lang, _vectors(STOCK[lang]))


def over_seeds(
    data: Path, lang: str, tokens: int | None, config: TaggerConfig, seeds: int, scored: str
) -> dict[str, Any]:
    runs = []
    for seed in range(seeds):
        start = time.perf_counter()
        model, history = trained(data, lang, tokens, replace(config, seed=seed))
        run = {"seconds": time.perf_counter() - start, "epochs": len(history["dev_f1_by_epoch"])}
        scores = evaluate(model, split(data, lang, scored))
        runs.append(run | {key: 100 * scores[key] for key in ("f1", "overlap_f1")})
        print(f"{lang}, {tokens or 'all'} tokens, {config.cell}: {runs[-1]}", file=sys.stderr)
    means = {key: mean(run[key] for run in runs) for key in runs[0]}
    return means | {"f1_by_seed": [run["f1"] for run in runs]}
