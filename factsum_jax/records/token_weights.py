"""Weighs each token of a reference in the loss, by the verdict on the entity that it spells.

Preparing marks each token as ordinary, supported or unsupported. In training, `mask` gives the
unsupported ones weight 0, and the supported ones get `entity_weight`.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from factsum_jax.corpus.spans import Span
from factsum_jax.settings.schema import Config

if TYPE_CHECKING:  # A bare accelerator image cannot import the recognisers.
    from factsum_jax.entities.support import Verdict

ORDINARY, SUPPORTED, UNSUPPORTED = 0, 1, 2
_ARTICLE = re.compile(r"(?i)^the ")

MarkWeights = tuple[float, float, float]  # These are indexed by the marks.
EQUAL: MarkWeights = (1.0, 1.0, 1.0)


def mark_weights(config: Config) -> MarkWeights:
    return 1.0, config.entity_weight, float(not config.mask)


def token_marks(verdicts: Iterable["Verdict"], tokens: Sequence[Span]) -> list[int]:
    """Returns a mark for each token.

    Of an unsupported name, only the missing words are marked if they are adjacent: the "John" of
    "John Smith", if the source has only "Smith".
    """
    starts, ends = [start for start, _ in tokens], [end for _, end in tokens]
    marks = [ORDINARY] * len(tokens)
    for entity, match in verdicts:
        start, end = entity.end - len(_ARTICLE.sub("", entity.text)), entity.end
        part = match.missing and re.search(rf"\b{re.escape(match.missing)}\b", entity.text)
        if part:
            start, end = max(start, entity.start + part.start()), entity.start + part.end()
        for at in range(bisect_right(ends, start), bisect_left(starts, end)):
            marks[at] = SUPPORTED if match.supported else UNSUPPORTED
    return marks
