"""Decides where a source is truncated (the cut), and whether it is read in chunks."""

from dataclasses import replace

from factsum_jax.console.errors import InputError
from factsum_jax.models.architecture import Architecture
from factsum_jax.models.sled import Chunking
from factsum_jax.pretrained.tokenizer import Tokenizer
from factsum_jax.settings.schema import DataConfig


def default_cut(architecture: Architecture) -> int:
    """Returns the length that training cuts sources at, unless the user gives one."""
    return min(architecture.usual_source, 1024)


def with_chunk(data: DataConfig, architecture: Architecture) -> DataConfig:
    """Turns chunks on if the cut is past the model's limit, and the settings give no size."""
    if data.chunk or (data.max_source_length or 0) <= architecture.max_positions:
        return data
    return replace(data, chunk=min(architecture.usual_source, architecture.max_positions))


def chunking_for(data: DataConfig, architecture: Architecture, prefix: int) -> Chunking | None:
    """Returns how sources are cut into chunks, or None if every source fits one.

    `prefix` counts the tokens that come before the document. Refuses sizes that cannot work.
    """
    if (size := with_chunk(data, architecture).chunk) is None:
        return None
    if size > (limit := architecture.max_positions):
        raise InputError(
            f"A chunk has {size:,} tokens, but the model reads at most {limit:,} at once. Lower "
            "data.chunk. It is data.max_source_length that says how much of a document is read."
        )
    overlap = size // 8 if data.chunk_overlap is None else data.chunk_overlap
    chunking = Chunking(size, overlap, prefix)
    if chunking.stride < 1:
        raise InputError(
            f"The overlap is {overlap:,} tokens, and a chunk of {size:,} holds only "
            f"{max(chunking.stride + overlap, 0):,} of the document, beside the prefix and the "
            "special tokens. Lower data.chunk_overlap, or raise data.chunk."
        )
    return chunking if (data.max_source_length or default_cut(architecture)) > size else None


def check_prefix(tokenizer: Tokenizer, cut: int, prefix: str) -> None:
    if len(tokenizer.encode_source("", cut, prefix).ids) >= cut:
        raise InputError(
            f"The prefix leaves none of a source's {cut} tokens for the document. Shorten it."
        )
