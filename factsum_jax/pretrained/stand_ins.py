"""Carries the characters that a vocabulary lacks through a model, and back into its summary.

The model reads a stand-in for each, such as "Munoz" for "Muñoz" and "less than 5" for "<5". Where
its summary copies one, the document's spelling is put back. A stand-in keeps its character's
meaning, so a figure keeps its value even where the model rewords it.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile

from factsum_jax.pretrained.ascii_forms import ascii_form, joiner_for
from factsum_jax.pretrained.tokenizer import Tokenizer

_CONTEXT = 3  # Words compared on each side, to tell which document word a summary copies.
_WORD = re.compile(r"[^\W_]+")


class StandIns:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self._is_needed = tokenizer, not tokenizer.is_byte_level
        # A run may have added characters such as "ñ" to the vocabulary. A briefly trained model may
        # still write "n" for it, so `restored` puts these characters back too.
        self._added = {c for c in tokenizer.characters.added if not c.isspace()}

    def _is_lost(self, character: str) -> bool:
        """Says whether a character needs a stand-in, because it has no token or a rare one."""
        return character in self._tokenizer.characters.rare or self._tokenizer.loses(character)

    def spelled(self, text: str) -> str:
        """Returns the text with a stand-in for each character that the tokenizer would lose."""
        if not self._is_needed or not any(map(self._is_lost, set(text := _composed(text)))):
            return text

        def replaced(run: re.Match[str]) -> str:
            before, after = text[run.start() - 1 : run.start()], text[run.end() : run.end() + 1]
            stand_in = joiner_for(run[0][0]) * before.isdecimal() + _spelled(run[0])
            stand_in = stand_in.lstrip() if before in " ([" else stand_in
            return stand_in.rstrip() if after in " )].,;:" else stand_in

        lost = re.escape("".join(filter(self._is_lost, set(text))))
        return re.sub(f"[{lost}]+", replaced, text)

    def restored(self, summary: str, document: str) -> str:
        """Puts the document's spelling back into a summary, so that "Munoz" is "Muñoz" again."""
        if not self._is_needed:
            return summary
        document = _composed(document)
        if not (foreign := {c for c in set(document) if c in self._added or self._is_lost(c)}):
            return summary
        rivals = defaultdict[tuple[int, int], list[re.Match[str]]](list)
        for word, places in _words_with(foreign, document).items():
            for span in _copies(word, foreign, summary):
                rivals[span] += places
        parts, done = list[str](), 0
        for start, end in sorted(rivals, key=lambda span: (span[0], -span[1])):
            if start >= done and (meant := _meant(summary, start, end, rivals[start, end])):
                parts, done = [*parts, summary[done:start], meant], end
        return "".join(parts) + summary[done:]


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _spelled(characters: str) -> str:
    return "".join(map(ascii_form, characters))


def _words_with(foreign: set[str], document: str) -> dict[str, list[re.Match[str]]]:
    """Finds the words and figures that have a `foreign` character, such as "Zoë" or "< 0.01"."""
    escaped = re.escape("".join(foreign))
    signs = re.escape("".join(c for c in foreign if not c.isalnum()))
    spaced = rf"[{signs}] ?[-$£€]?(?=\d)|" if signs else ""
    words = defaultdict(list)
    for found in re.finditer(rf"(?:{spaced}[^\W_]|[{escaped}]|(?<=\d)[.,](?=\d))+", document):
        if not foreign.isdisjoint(found[0]):
            words[found[0]].append(found)
    return words


def _copies(word: str, foreign: set[str], summary: str) -> Iterator[tuple[int, int]]:
    """Finds a word in a summary, with each foreign character as itself, its stand-in or nothing."""
    lower, plain = summary.lower(), "".join(" " if c in foreign else c for c in word)
    if not all(part in lower for part in plain.lower().split()):
        return
    pattern = ""
    for at, character in enumerate(word):
        if character not in foreign:
            pattern += re.escape(character) + "?" * (character == " ")
            continue
        stand_in = ascii_form(character)
        forms = dict.fromkeys([character, stand_in.strip(), *stand_in.split()])
        gap = " ?" * (not character.isalpha())
        joiner = joiner_for(character).strip()
        before = (f"(?:{re.escape(joiner)})?" if joiner else gap) * (at > 0)
        after = gap * (at + 1 < len(word))
        pattern += f"(?:{before}(?:{'|'.join(map(re.escape, forms))}){after})"
        # The summary may omit a foreign character, unless the word has only foreign characters.
        # The pattern for such a word would then match the empty string everywhere.
        pattern += "?" * bool(plain.strip())
    yield from (found.span() for found in _whole(pattern).finditer(summary) if found[0].strip())


def _whole(pattern: str) -> re.Pattern[str]:
    """Compiles a pattern that matches no part of a longer word or figure."""
    inside = r"(?<=[^\W_])[^\W_]|(?<=\d)[.,]\d|(?<=\d[.,])\d"
    return re.compile(rf"(?!{inside}){pattern}(?!{inside})", re.IGNORECASE)


def _meant(summary: str, start: int, end: int, places: list[re.Match[str]]) -> str | None:
    """Returns the document's word that `summary[start:end]` copies, by its context, or None."""
    written, around = summary[start:end], _neighbours(summary, start, end)

    def shared(place: re.Match[str]) -> int:
        sides = zip(around, _neighbours(place.string, *place.span()), strict=True)
        return sum(sum(takewhile(bool, map(str.__eq__, ours, theirs))) for ours, theirs in sides)

    best = max(places, key=lambda place: (shared(place), place[0] == written))
    word = best[0]
    # Change nothing if the document's "5 mg" fits the context as well as its "<5 mg" does.
    for plain in _whole(re.escape(written)).finditer(best.string):
        is_apart = not any(p.start() < plain.end() and plain.start() < p.end() for p in places)
        if is_apart and shared(plain) >= shared(best):
            return None
    # With no shared context, restore only a distinctive word: "5" need not mean "<5".
    is_whole = _WORD.findall(_spelled(word).lower()) == _WORD.findall(_spelled(written).lower())
    is_distinct = sum(map(str.isalnum, written)) > 1 and not written.isdecimal()
    if not (shared(best) or (is_whole and is_distinct) or (len(written) > 3 and written.isalpha())):
        return None
    if len(written) == 1 and written.islower() != word.islower():
        return None
    is_capitalised = written[0].isupper() and word[0].isascii()
    return word[0].upper() + word[1:] if is_capitalised else word


def _neighbours(text: str, start: int, end: int) -> tuple[list[str], list[str]]:
    """Lists the words before a span, the nearest first, and those after it, all in ASCII."""
    before, after = (
        _WORD.findall(_spelled(part).lower())
        for part in (text[max(start - 80, 0) : start], text[end : end + 80])
    )
    return before[::-1][:_CONTEXT], after[:_CONTEXT]
