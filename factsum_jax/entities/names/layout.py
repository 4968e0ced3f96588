"""Classifies each word's capital letter: that of a name, a sentence's start or a heading.

Headings are detected by letter case, not by markup, so they are found in plain text too.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto

from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict.lexicon import AFTER_A_PERSON, LEGAL_FORMS
from factsum_jax.entities.strict.words import Run, WordIndex, is_abbreviated

# These split a text into segments: sentences, headings, labels and cells.
_BREAK = re.compile(r"[\t\n\r:;!?—…>→=]|\.(?!\w)|\s[-–]\s|[\u2600-\u27bf\U0001f300-\U0001faff]")
_OPENS_QUOTE = re.compile(r"""(?:^|\s)["“‘']$|[(\[]\s*$""")
_END_A_NAME = LEGAL_FORMS | AFTER_A_PERSON  # The dot of "Acme Inc." may end a sentence too.
_SMALL_WORDS = frozenset({"vs", "v", "amid", "despite", "near", "like", "de", "al"})


class Capital(Enum):
    NONE = auto()
    NAME = auto()  # Capitalised in mid-sentence.
    OPENING = auto()
    HEADING = auto()
    UNKNOWN = auto()  # The whole text is in one case.


class Layout:
    def __init__(self, words: WordIndex) -> None:
        self.words = words
        self.capitals = [
            Capital.NAME if word != word.lower() else Capital.NONE for word in words.written
        ]
        self.breaks = {
            at for at in range(1, len(words)) if words.gap(at) != " " and self._breaks_before(at)
        }
        if words.text.isupper():
            self.capitals = [Capital.UNKNOWN] * len(words)
        for first, stop in self._segments():
            self._mark(first, stop)
        if self._is_lower_case():
            self.capitals = [Capital.UNKNOWN if c is Capital.NONE else c for c in self.capitals]

    def _is_lower_case(self) -> bool:
        """Says whether the text starts in lower case, and under 5% of its words are in title case.

        The text may start with "I". Single letters and acronyms do not count as title case.
        """
        words = self.words.written
        titled = sum(word.istitle() and len(word) > 1 and word[:2] != "I'" for word in words)
        return 20 * titled < len(words) and words[0] in (words[0].lower(), "I")

    def _breaks_before(self, at: int) -> bool:
        gap = self.words.gap(at)
        before, word = self.words.written[at - 1 : at + 1]
        is_initial = len(before) == 1 and before.isupper()
        is_last = self.words.keys[at - 1] in _END_A_NAME
        opens_sentence = word.istitle() and (is_last or (len(word) > 1 and is_stop_word(word)))
        if ("." in before or is_initial or is_abbreviated(before)) and not opens_sentence:
            gap = gap.removeprefix(".")
        return _BREAK.search(gap) is not None and not (gap == "." and not word[0].isupper())

    def _segments(self) -> Iterator[Run]:
        starts = [0, *sorted(self.breaks)] if len(self.words) else []
        return zip(starts, [*starts[1:], len(self.words)], strict=False)

    def _mark(self, first: int, stop: int) -> None:
        places = range(first, stop)
        capitalised = [at for at in places if self.capitals[at] is Capital.NAME]
        opener = next((at for at in places if not self.words.written[at].isdigit()), first)
        is_heading = capitalised[:1] == [opener] and self._is_heading(first, stop)
        for at in capitalised:
            if is_heading:
                self.capitals[at] = Capital.HEADING
            elif at == first or self._opens_a_quote(at):
                self.capitals[at] = Capital.OPENING

    def _opens_a_quote(self, at: int) -> bool:
        """Says whether a word starts a bracket, or a quotation of more than one word."""
        is_all = self.words.gap(at + 1).startswith(('"', "”"))
        return not is_all and _OPENS_QUOTE.search(self.words.gap(at)) is not None

    def _is_heading(self, first: int, stop: int) -> bool:
        """Says whether a segment is in title case, with at least two capitalised words."""
        capitals = 0
        for at in range(first, stop):
            word = self.words.written[at]
            if self.capitals[at] is not Capital.NONE:
                capitals += 1
            elif word.isalpha() and not _is_small(word) and self.words.gap(at) != "-":
                return "(" in self.words.gap(at) and capitals > 1
        return capitals > 1


def _is_small(word: str) -> bool:
    """Says whether title case leaves a word in lower case, as it does "of" but not "is"."""
    is_verb = word in ("is", "are", "was", "were", "has", "have", "had", "will", "did", "made")
    return word in _SMALL_WORDS or (is_stop_word(word) and len(word) <= 7 and not is_verb)
