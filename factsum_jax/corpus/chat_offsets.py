"""Finds where each character of a cleaned summary stands in the summary as it was given."""

import html
import re
from array import array
from collections.abc import Sequence
from functools import cache

from factsum_jax.corpus import chat
from factsum_jax.corpus.markers import MARKER
from factsum_jax.corpus.spans import Span

# These hold letters or digits that cleaning removes, so a word might be found in them by mistake.
_HIDDEN = re.compile(
    # The first is a link's address.
    r"(?<=\])\((?:[^()\s]|\([^()\s]{0,200}\)){0,2000}+(?:\s+\"[^\"\n]{0,500}\")?\)"
    r"|^[ \t>]*+(?:[-*+][ \t]+)?\d{1,3}[.)](?=[ \t])"
    r"|^[ \t]*+(?:```|~~~)[^`\n]*$|^[ \t]*+\[[^\]\n]{1,200}\]:[^\n]*$",
    re.M,
)
_ESCAPE = re.compile(r"&#?\w{1,32};")
_PIECE = re.compile(r"[^\W_]+|\S")
_FURTHEST = 5000  # Characters of markup between two words.


class Origins:
    """Follows the cleaned text through the given one, which has all its words in the same order."""

    def __init__(self, given: str, prose: chat.Prose) -> None:
        visible, places = _visible(given, "\n".join(["", *prose.blocks]))
        by_block, cursor = [], 0
        for block in prose.blocks:
            origins = array("q", [cursor]) * len(block)
            for piece in _PIECE.finditer(block):
                for at, part in _parts(piece, visible, cursor):
                    if (found := visible.find(part, cursor, cursor + _FURTHEST)) >= 0:
                        origins[at : at + len(part)] = array("q", range(found, found + len(part)))
                        cursor = found + len(part)
            by_block.append(origins)
        self._origins, self._places = array("q"), places
        for number, start, end in prose.kept:
            self._origins += by_block[number][start:end]
            # The line end, and any full stop that was added before it, go with the last character.
            added = 1 + prose.lined.startswith(".", len(self._origins))
            self._origins += self._origins[-1:] * added

    def span(self, start: int, end: int) -> Span:
        return self._places[self._origins[start]], self._places[self._origins[end - 1] + 1]


def _parts(piece: re.Match[str], visible: str, cursor: int) -> Sequence[tuple[int, str]]:
    """Returns a word whole if it comes next, or else by letters, since markup may be inside it."""
    first = visible.find(piece[0][0], cursor, cursor + _FURTHEST)
    if visible.startswith(piece[0], first):
        return [(piece.start(), piece[0])]
    return list(enumerate(piece[0], piece.start()))


def _visible(given: str, rendered: str) -> tuple[str, list[int]]:
    """Blanks all that is not shown, and reads escapes such as "&amp;". Code shows both as they are.

    It also returns each remaining character's offset in `given`, and one more for the end.
    """
    shown = [" "] * len(given)
    for start, end in chat.outside_reasoning(given):
        shown[start:end] = given[start:end]
    text, is_rendered = "".join(shown), cache(rendered.__contains__)
    for found in (f for p in (chat.WRAPPER, MARKER, _HIDDEN) for f in p.finditer(text)):
        if not is_rendered(found[0] if found[0][0] == "(" else "\n" + found[0].strip()):
            shown[found.start() : found.end()] = " " * len(found[0])
    for found in _ESCAPE.finditer("".join(shown)):
        if len(character := html.unescape(found[0])) == 1 and not is_rendered(found[0]):
            shown[found.start() : found.end()] = [character, *[""] * (len(found[0]) - 1)]
    places = [at for at, character in enumerate(shown) if character]
    # A long run of blanks would put the next word out of reach.
    kept = [
        at for n, at in enumerate(places) if not (n and shown[at] == shown[places[n - 1]] == " ")
    ]
    return "".join(shown[at] for at in kept), [*kept, len(given)]
