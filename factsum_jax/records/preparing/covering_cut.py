"""Chooses where to cut a corpus's documents, so that a model reads nearly all of them whole."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from factsum_jax.console.progress import log
from factsum_jax.corpus.splits import Survey
from factsum_jax.pretrained.model import PretrainedModel
from factsum_jax.settings.schema import DataConfig

LONGEST_CUT = 16_000
# Given a chunk's size and a wanted count, this returns how many of them fit in memory.
ChunksThatFit = Callable[[int, int], int]


def with_covering_cut(
    data: DataConfig,
    model: PretrainedModel,
    rows: Survey,
    chunks_that_fit: ChunksThatFit | None = None,
) -> DataConfig:
    """Raises an automatic cut until `data.coverage` of the training documents fit, in chunks."""
    if data.max_source_length or not data.coverage or data.gap_sentences:
        return data
    usual, documents = model.resolve_data(data), (pair.document for pair in rows.sample)
    counts = model.tokenizer.source_lengths(documents, LONGEST_CUT, usual.prefix or "")
    lengths = np.fromiter(counts, int)
    share = data.coverage
    if len(lengths) < rows.count("train"):  # Add two standard errors for sampling noise.
        share = min(share + 2 * math.sqrt(share * (1 - share) / len(lengths)), 1)
    needed = min(int(np.quantile(lengths, share, method="inverted_cdf")), LONGEST_CUT)
    if needed <= usual.max_source_length:
        return data

    limit = min(model.architecture.usual_source, model.architecture.max_positions)
    chunked = replace(usual, max_source_length=needed, chunk=data.chunk or limit)
    cut, why = needed, ""
    if chunking := model.chunking(chunked):
        count = int(chunking.count(needed))
        if chunks_that_fit and (most := chunks_that_fit(chunking.size, count)) < count:
            count, why = most, " The memory here holds no more."
        # The last chunk takes up its room whether it is full or not.
        cut = min(chunking.size + (count - 1) * chunking.stride, LONGEST_CUT)
    cost = np.minimum(lengths, cut).sum() / np.minimum(lengths, usual.max_source_length).sum()
    log.info(
        f"Documents are read up to {cut:,} tokens, which fits {np.mean(lengths <= cut):.0%} of "
        f"them.{why} An epoch has {cost:.1f} times the tokens that it would with "
        f"--config.data.max_source_length={usual.max_source_length}, which fits "
        f"{np.mean(lengths <= usual.max_source_length):.0%}."
    )
    return replace(data, max_source_length=cut, chunk=chunked.chunk if chunking else data.chunk)
