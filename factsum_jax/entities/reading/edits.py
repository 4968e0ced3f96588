"""Edits a text, and remembers where each character of the result came from."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from factsum_jax.corpus.spans import Span

Edit = tuple[int, int, str]  # (start, end, replacement)
Step = Callable[[str], Iterable[Edit]]  # Returns sorted edits that do not overlap.

BREAK = "\n\n"  # Separates blocks, such as paragraphs or a list's items.


class _Replacement(NamedTuple):
    start: int  # Offsets in the edited text.
    end: int
    old_start: int
    old_end: int


class PlainText(NamedTuple):
    """Holds an edited text, and the edits that map its offsets back to the original."""

    text: str
    steps: tuple[list[_Replacement], ...] = ()  # Empty if nothing was edited.

    def edited(self, *steps: Step) -> "PlainText":
        reading = self
        for step in steps:
            if edits := list(step(reading.text)):
                reading = reading._with(edits)
        return reading

    def span(self, start: int, end: int) -> Span:
        """Maps a span of this text back to the original."""
        for replacements in reversed(self.steps):
            start, end = _origin(replacements, start)[0], _origin(replacements, end - 1)[1]
        return start, end

    def _with(self, edits: Iterable[Edit]) -> "PlainText":
        pieces, replacements, done, size = list[str](), [], 0, 0
        for start, end, new in edits:
            if new != self.text[start:end]:
                pieces += self.text[done:start], new
                size += start - done + len(new)
                replacements.append(_Replacement(size - len(new), size, start, end))
                done = end
        if not replacements:
            return self
        return PlainText("".join([*pieces, self.text[done:]]), (*self.steps, replacements))


def _origin(replacements: list[_Replacement], at: int) -> Span:
    if not (count := bisect_right(replacements, at, key=lambda one: one.start)):
        return at, at + 1
    _, end, old_start, old_end = replacements[count - 1]
    return (old_start, old_end) if at < end else (old_end + at - end, old_end + at - end + 1)


def replacing(
    pattern: re.Pattern[str], new: str | Callable[[re.Match[str]], str], text: str, *within: int
) -> Iterator[Edit]:
    """Yields the edits of `pattern.sub(new, text)`. `within` is a start and an end, if any."""
    for found in pattern.finditer(text, *within):
        yield found.start(), found.end(), new if isinstance(new, str) else new(found)
