"""SLED (Ivgi et al. 2023) lets a pretrained model read a source that is longer than its limit.

The encoder reads overlapping chunks, each alone, and each framed as a whole source would be: with
the opening token, the task's prefix and the end token. The decoder attends to every token of the
source once. A token that two chunks share is taken from the one in which it is further from the
edge. So the encoder's work grows linearly with the source, and no weight is new.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from factsum_jax.models.batch import Chunks, Tokens

Ids = Sequence[int] | np.ndarray


class Chunk(NamedTuple):
    ids: np.ndarray
    own: range  # The decoder attends to these positions of it.


@dataclass(frozen=True)
class Chunking:
    size: int  # This counts all of a chunk's tokens.
    overlap: int = 0  # Neighbouring chunks share so many of the document's tokens.
    prefix: int = 0  # This counts the opening token and the task's prefix.

    @property
    def stride(self) -> int:
        """Returns the distance, in the document, from one chunk's start to the next one's."""
        return self.size - self.prefix - 1 - self.overlap

    def count(self, length: Any) -> Any:
        """Counts the chunks of a source of this length, or of each in an array of lengths."""
        return 1 + np.maximum(-((self.size - length) // self.stride), 0)

    def split(self, source: Ids) -> Iterator[Chunk]:
        """Cuts a source into chunks. One that fits a chunk stays as it is."""
        ids, last = np.asarray(source), self.count(len(source)) - 1
        prefix, document, end = ids[: self.prefix], ids[self.prefix : -1], ids[-1:]
        margin = self.prefix + self.overlap // 2
        for number in range(last + 1):
            part = document[number * self.stride :][: self.stride + self.overlap]
            chunk = np.concatenate([prefix, part, end]) if last else ids
            stop = len(chunk) if number == last else margin + self.stride
            yield Chunk(chunk, range(margin if number else 0, stop))

    def positions(self, length: Any) -> Any:
        """Counts the positions that a source's chunks take up in a packed row."""
        full = self.count(length) - 1
        last = self.size * self._share(length - full * self.stride)
        return full * self.size + np.ceil(last).astype(int)

    def lay_out(self, rows: Sequence[Sequence[Ids]], count: int, width: int) -> Chunks:
        """Lays the chunks of packed rows out for the encoder, as `count` rows of `width` positions.

        A row is folded into lines of one chunk's size, so that attention is linear in the row's
        length whatever the kernel. Short chunks share a line.
        """
        lines = -(-width // self.size)
        ids, segments, positions = np.zeros((3, count, lines, self.size), np.int32)
        kept = np.zeros((count, width), np.int32)
        for row, sources in enumerate(rows):
            chunks = [chunk for source in sources for chunk in self.split(source)]
            shares, own, taken = [self._share(len(chunk.ids)) for chunk in chunks], {}, 0.0
            for at in np.argsort(np.negative(shares), kind="stable"):
                line, chunk = int(taken), chunks[at]
                start, length = np.count_nonzero(segments[row, line]), len(chunk.ids)
                place = row, line, slice(start, start + length)
                ids[place], positions[place] = chunk.ids, np.arange(length)
                segments[place] = segments[row, line].max() + 1
                own[at] = line * self.size + start + np.array(chunk.own)
                taken += shares[at]
            if in_order := [own[at] for at in range(len(chunks))]:
                kept[row, : sum(map(len, in_order))] = np.concatenate(in_order)
        return Chunks(Tokens(ids, segments, positions), kept)  # type: ignore[arg-type]

    def _share(self, length: Any) -> Any:
        """Rounds a chunk's share of a line up to 1, 1/2, 1/4 and so on.

        Such shares fill lines with no gaps when the largest go first. So whatever fits a row by
        `positions` fits its lines too.
        """
        return 0.5 ** np.floor(np.log2(self.size // length))


def stitched(
    encoded: Float[Array, "batch positions embed"], kept: Int[Array, "batch source"]
) -> Float[Array, "batch source embed"]:
    """Picks each source token's hidden state from the encoder's output for all of a row's lines."""
    return jnp.take_along_axis(encoded, kept[..., None], axis=1, mode="clip")
