"""Decides whether a capitalised word is part of a name, where its capital does not show it."""

import re

from factsum_jax.entities.dictionary import is_base_form, is_ordinary, is_proper
from factsum_jax.entities.names.layout import Capital, Layout
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict import places
from factsum_jax.entities.strict.lexicon import QUALIFIERS, TITLES
from factsum_jax.entities.strict.people import is_given_name

# These follow someone who acts. "ECG ordered." has no object, so nobody acts there.
ACTION = r"(?:has|have|had|will|said|says|won|beat|lost|made|took|[a-z]{3,}ed(?= (?!by|for|on)))\b"
_VERB = re.compile(rf" (?:(?:is|was)\b|{ACTION})")
LONGEST_BRAND = 7  # Letters. A longer word that acts as a name does is likelier a technical term.


class Evidence:
    """Weighs each word of one summary. `label` is the type that the recogniser gave it, if any."""

    def __init__(self, layout: Layout) -> None:
        self._words, self._capitals = layout.words, layout.capitals
        pairs = zip(layout.words.written, layout.capitals, strict=True)
        self._named_elsewhere = {word for word, capital in pairs if capital is Capital.OWN}

    def is_name(self, at: int, label: str | None, is_alone: bool) -> bool:
        """`is_alone` says that no other capitalised word goes on from this one."""
        word, capital = self._words.written[at], self._capitals[at]
        if word == "I" or word.startswith(("I'", "I’")):
            return False
        if capital is Capital.OWN:
            return True
        if word.isupper() and len(word) > 1:
            return self._is_acronym(at)
        if is_stop_word(word):  # "Will agrees" names someone.
            return is_given_name(word.lower()) and (label == "PERSON" or self._acts(at))
        if capital is Capital.HEADING:
            return self._is_name_in_heading(at, label)
        return self._is_name_at_opening(at, label, is_alone)

    def _is_acronym(self, at: int) -> bool:
        """Says whether a word in capitals is an acronym, and not one of a heading's words."""
        word, beside = self._words.written[at], self._words.written[max(at - 1, 0) : at + 2]
        is_shouted = len(word) > 4 or sum(map(str.isupper, beside)) > 1
        return not (is_ordinary(word) and (is_shouted or self._words.gap(at + 1).startswith(":")))

    def _is_name_in_heading(self, at: int, label: str | None) -> bool:
        word, key = self._words.written[at], self._words.keys[at]
        if not is_ordinary(word) or places.is_known((key,)):
            return True
        if key in QUALIFIERS or key == "united":
            is_joined = at + 1 < len(self._words) and self._words.continues(at + 1)
            return is_joined and places.is_known((key, self._words.keys[at + 1]))
        if at and places.is_known((self._words.keys[at - 1], key)):
            return True
        return is_proper(word) and label == "PERSON" and self._is_in_a_full_name(at)

    def _is_in_a_full_name(self, at: int) -> bool:
        """Says whether a word is a given name before another name, or the word after one."""
        keys, written = self._words.keys, self._words.written
        before = keys[at - 1] if self._words.continues(at) else "the"
        if before in TITLES or is_given_name(before) or not is_ordinary(before):
            return True
        if not is_given_name(keys[at]) or not self._words.continues(at + 1):
            return False
        return is_proper(written[at + 1]) or not is_ordinary(written[at + 1])

    def _is_name_at_opening(self, at: int, label: str | None, is_alone: bool) -> bool:
        word, key = self._words.written[at], self._words.keys[at]
        if word in self._named_elsewhere and (label or not is_ordinary(word)):
            return True
        if not is_ordinary(word):
            return bool(label) or is_proper(word) or not is_alone or self._acts(at)
        if places.is_known((key,)):
            return True
        if not is_alone:
            if is_given_name(self._words.keys[at + 1]) and label in ("PERSON", None):
                return is_given_name(key)  # As in "Nurse Mary Lee".
            if label in ("PERSON", None):
                return is_given_name(key) or (bool(label) and is_proper(word))
            return (is_base_form(word) and not key.endswith(("ed", "ing", "ly"))) or is_proper(word)
        if label is None:
            return is_given_name(key) and is_proper(word) and self._acts(at)
        is_brand = is_base_form(word) and len(word) <= LONGEST_BRAND
        if is_proper(word):
            return label != "ORG" or self._acts(at)
        return is_brand and label != "PERSON" and self._acts(at)

    def _acts(self, at: int) -> bool:
        """Says whether a word with no article owns something, or has a verb after it."""
        if self._words.gap(at + 1).startswith(("'s", "’s")):
            return True
        if at + 1 == len(self._words) or self._words.gap(at + 1) != " ":
            return False
        after, key = self._words.written[at + 1], self._words.keys[at]
        may_be_present = is_given_name(key) or not is_ordinary(key)  # Or it is a plural noun.
        if may_be_present and after.islower() and after.endswith("s") and not is_stop_word(after):
            return True
        return _VERB.match(self._words.text, self._words.span((at, at + 1))[1]) is not None
