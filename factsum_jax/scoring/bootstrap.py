"""Computes percentile bootstrap intervals. All systems get the same draws, which pairs them."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from factsum_jax.scoring.tables import LEVEL

_CELLS = 4_000_000  # Of weights held at once.


def resampled_sums(
    tables: Sequence[Float[np.ndarray, "rows columns"]], resamples: int, seed: int
) -> list[Float[np.ndarray, "resamples columns"]]:
    rows, random = len(tables[0]), np.random.default_rng(seed)
    sums = [np.empty((resamples, table.shape[1])) for table in tables]
    block = max(_CELLS // rows, 1)
    for start in range(0, resamples, block):
        draws = (random.integers(rows, size=rows) for _ in range(min(block, resamples - start)))
        weights = np.array([np.bincount(draw, minlength=rows) for draw in draws], float)
        for total, table in zip(sums, tables, strict=True):
            total[start : start + block] = weights @ table
    return sums


def interval(values: Float[np.ndarray, "resamples"]) -> list[float] | None:
    """Returns the central interval of resampled values, without draws that had nothing to count."""
    counted = values[~np.isnan(values)]
    tails = (1 - LEVEL) / 2, (1 + LEVEL) / 2
    return np.quantile(counted, tails).tolist() if len(counted) else None
