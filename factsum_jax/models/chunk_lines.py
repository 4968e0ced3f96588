"""Lays the chunks of packed rows out for the encoder, and puts its output back together.

Each row is reshaped into lines of one chunk's size, which the encoder reads as separate rows. So
attention's cost is linear in the sources' length, with any kernel. Short chunks share a line.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from factsum_jax.models.batch import Chunks, Tokens
from factsum_jax.models.sled import Chunking, Ids


def room_for(chunking: Chunking, length: Any) -> Any:
    """Counts the row positions that the chunks of a source take. `length` may be an array."""
    full = chunking.count(length) - 1
    last = chunking.size * _share(chunking, length - full * chunking.stride)
    return full * chunking.size + np.ceil(last).astype(int)


def lay_out(chunking: Chunking, rows: Sequence[Sequence[Ids]], count: int, width: int) -> Chunks:
    """Lays out the sources of each packed row, in a batch of `count` rows of `width` positions."""
    ids, segments, positions = np.zeros(
        (3, count, -(-width // chunking.size), chunking.size), np.int32
    )
    kept: Any = np.zeros((count, width), np.int32)
    for row, sources in enumerate(rows):
        chunks = [chunk for source in sources for chunk in chunking.split(source)]
        shares, places, taken = [_share(chunking, len(chunk.ids)) for chunk in chunks], {}, 0.0
        for at in np.argsort(np.negative(shares), kind="stable"):
            line, chunk = int(taken), chunks[at]
            start, length = np.count_nonzero(segments[row, line]), len(chunk.ids)
            place = row, line, slice(start, start + length)
            ids[place], positions[place] = chunk.ids, np.arange(length)
            segments[place] = segments[row, line].max() + 1
            places[at] = line * chunking.size + start + np.array(chunk.kept)
            taken += shares[at]
        if in_order := [places[at] for at in range(len(chunks))]:
            kept[row, : sum(map(len, in_order))] = np.concatenate(in_order)
    return Chunks(Tokens._make([ids, segments, positions, None]), kept)


def encode_chunks(encode: Callable[[Tokens], Array], chunks: Chunks) -> Array:
    """Encodes all the lines as one batch, and returns a hidden state for each source token."""
    batch, count, size = chunks.lines.ids.shape
    encoded = encode(jax.tree.map(lambda x: x.reshape(-1, size), chunks.lines))
    return stitched(encoded.reshape(batch, count * size, -1), chunks.kept)


def stitched(
    encoded: Float[Array, "batch positions embed"], kept: Int[Array, "batch source"]
) -> Float[Array, "batch source embed"]:
    """Picks each source token's hidden state from the encoder's output for all of a row's lines."""
    return jnp.take_along_axis(encoded, kept[..., None], axis=1, mode="clip")


def _share(chunking: Chunking, length: Any) -> Any:
    """Returns the fraction of a line that a chunk takes, rounded up to 1, 1/2, 1/4 and so on.

    Powers of two pack with no gaps, largest first, so `room_for` never underestimates.
    """
    return 0.5 ** np.floor(np.log2(chunking.size // length))
