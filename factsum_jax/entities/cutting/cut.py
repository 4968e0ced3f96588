"""Cuts sentences out of a summary, whatever its form."""

from collections.abc import Sequence, Set

from factsum_jax.corpus.spans import Span
from factsum_jax.entities.cutting.json_values import JsonCutter, values_in
from factsum_jax.entities.cutting.prose import prose_edits
from factsum_jax.entities.reading.chat import reasoning_blocks
from factsum_jax.entities.reading.edits import Edit


def cut(text: str, sentences: Sequence[Span], dropped: Set[int]) -> tuple[list[Edit], set[int]]:
    """Returns the edits that drop these sentences, and the indices of all that are removed.

    A JSON value counts as one sentence of the prose around it, and is removed if left empty.
    """
    cutter, done = JsonCutter(text, sentences, dropped), 0
    parts: list[tuple[Span, range, list[Edit] | None]] = []  # Edits are None for a removed part.

    def add_prose(until: int) -> None:
        for at in range(done, until):
            parts.append((sentences[at], range(at, at + 1), None if at in dropped else []))

    before = (end for _, end in reasoning_blocks(text) if end <= sentences[0][0])
    for value in values_in(text, max(before, default=0)):
        if not (covered := cutter.within(value.start, value.end)):
            continue
        add_prose(covered.start)
        start, end = sentences[covered[0]][0], sentences[covered[-1]][1]
        span, edits = (min(start, value.start), max(end, value.end)), cutter.edits(value)
        if covered.start < done:  # It shares a sentence with the previous value.
            (start, _), earlier, others = parts.pop()
            span, covered = (start, span[1]), range(earlier.start, covered.stop)
            edits = None if edits is None or others is None else edits + others
        parts.append((span, covered, edits))
        done = covered.stop
    add_prose(len(sentences))

    lost = {at for at, (_, _, edits) in enumerate(parts) if edits is None}
    outer, lost = prose_edits(text, [span for span, _, _ in parts], lost)
    inner = [edit for at, part in enumerate(parts) if at not in lost for edit in part[2] or ()]
    return sorted(outer + inner), cutter.gone.union(*(parts[at][1] for at in lost))
