"""SLED (Ivgi et al. 2023) lets a pretrained model read a source that is longer than its limit.

The encoder reads overlapping chunks, each alone, and each framed as a whole source would be: with
the opening token, the task's prefix and the end token. The decoder attends to every token of the
source once. A token that two chunks share is taken from the one in which it is further from the
edge. The encoder's work grows linearly with the source, and the model needs no new weights.

`chunk_lines.py` lays the chunks out in a batch.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

Ids = Sequence[int] | np.ndarray


class Chunk(NamedTuple):
    ids: np.ndarray
    kept: range  # The positions in the chunk that the decoder attends to.


@dataclass(frozen=True)
class Chunking:
    size: int  # Tokens in a chunk, including the prefix and the end token.
    overlap: int = 0  # Document tokens that neighbouring chunks share.
    prefix: int = 0  # Tokens before the document: the opening token and the task's prefix.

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
