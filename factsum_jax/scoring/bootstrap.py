"""Computes percentile bootstrap intervals.

It resamples documents, since rows that share one are not independent. Every system gets the same
resamples, so the intervals of differences are paired.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from factsum_jax.scoring.tables import LEVEL

_CELLS = 4_000_000  # The most resampling weights that are held in memory at once.


class Sample(NamedTuple):
    terms: Float[np.ndarray, "rows columns"]
    documents: Int[np.ndarray, "rows"]  # Documents are numbered from 0, alike in all samples.


def resampled_sums(
    samples: Sequence[Sample], resamples: int, seed: int
) -> list[Float[np.ndarray, "resamples columns"]]:
    """Sums each sample's terms for each resample. A sample of only one document gets NaN."""
    count = 1 + max(int(sample.documents.max(initial=0)) for sample in samples)
    random = np.random.default_rng(seed)
    sums = [np.full((resamples, sample.terms.shape[1]), np.nan) for sample in samples]
    varied = [
        (total, sample)
        for total, sample in zip(sums, samples, strict=True)
        if len(sample.documents) and np.ptp(sample.documents)
    ]
    block = max(_CELLS // max(count, *(len(sample.terms) for sample in samples)), 1)
    for start in range(0, resamples if varied else 0, block):
        draws = (random.integers(count, size=count) for _ in range(min(block, resamples - start)))
        weights = np.array([np.bincount(draw, minlength=count) for draw in draws], float)
        for total, (terms, documents) in varied:
            total[start : start + block] = weights.take(documents, axis=1) @ terms
    return sums


def interval(values: Float[np.ndarray, "resamples"]) -> list[float] | None:
    """Returns the central interval of resampled values, ignoring any that are NaN."""
    counted = values[~np.isnan(values)]
    tails = (1 - LEVEL) / 2, (1 + LEVEL) / 2
    return np.quantile(counted, tails).tolist() if len(counted) else None
