"""Rules out the capitalised words that are not names, such as "However" starting a sentence."""

import re

from factsum_jax.entities import usage
from factsum_jax.entities.dictionary import is_a_common_acronym, is_listed, is_ordinary, is_proper
from factsum_jax.entities.names.layout import Capital, Layout
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict import lexicon, places
from factsum_jax.entities.strict.lexicon import DETERMINERS, LEGAL_FORMS, TITLES, word_set
from factsum_jax.entities.strict.people import is_given_name
from factsum_jax.entities.strict.verbatim import LONGEST_SCANNED
from factsum_jax.entities.strict.words import Run, read
from factsum_jax.entities.text_cache import per_text

_EVERYDAY = word_set(
    """ok tl tldr faq fyi tbd asap todo eta yoy qoq ytd spring summer autumn winter internet passage
    document source"""
)
# Words that are not names when alone in a heading or a label, although `usage` rates them as names.
_HEADS = lexicon.QUALIFIERS | word_set("price gross bottom minor cons misc battle death peace")
_HEADS |= word_set("medium false recap headcount root best cheers")
_NOT_AFTER_A_NAME = DETERMINERS | word_set("of to for from out up on at he she it they we you")
_BEFORE_A_NAME = TITLES | word_set("by with from at")
_ACTIONS = word_set(
    "said says told announced bought acquired hired sued won agreed denied confirmed reported"
)
_NO_NAME = re.compile(r"I(?:['’]\w+)?|\w+n['’]t|e\.g|i\.e|[ap]\.m", re.I)
_GENERIC = re.compile(r"[A-Z&]|Office|Passage|Document|Source|\d+")
_words_of = per_text(lambda source: frozenset(re.findall(r"\w+", source)))


class Reasons:
    def __init__(self, layout: Layout, source: str) -> None:
        self._words, self._capitals, self._breaks = layout.words, layout.capitals, layout.breaks
        self._source = source

    def rules_out(self, at: int, follows_a_name: bool) -> bool:
        """Returns True if word `at` is not part of a name.

        For example, it rules out "Shell" at a sentence's start if the source only has "shell".
        """
        word, capital = self._words.written[at], self._capitals[at]
        if _NO_NAME.fullmatch(word):
            return not (follows_a_name and self._words.keys[at - 1] in ("war", "part"))
        if not self._is_positional(at):
            return False
        if is_stop_word(word):
            return not (capital is not Capital.UNKNOWN and self._is_a_given_name(at))
        if follows_a_name and self._extends_a_name(at):
            return False
        is_cased = capital is not Capital.UNKNOWN
        # A non-dictionary word is a name, unless the summary is all in one case and the source
        # writes the word in lower case.
        if not usage.is_a_word(word):
            return not is_cased and self._is_lower_in_source(word)
        opens = at == 0 or at in self._breaks
        is_mostly = usage.is_mostly_a_name(word, opens or is_cased)
        if places.is_known((word.lower(),)) or (is_mostly and self._after(at) in _ACTIONS):
            return False
        may_be = is_mostly or self._opens_a_name(at) or self._is_used_as_a_name(at, opens)
        return not may_be or self._is_lower_in_source(word)

    def is_generic(self, run: Run) -> bool:
        """Says whether a run of words is a generic term, such as "CEO", "the Council" or "TV"."""
        words, (first, stop) = self._words, run
        rest = [at for at in range(*run) if words.keys[at] not in lexicon.WHO_SOMEONE_IS]
        if stop - first > 1 or not rest:  # As in "Mayor's Office", "Q&A" and "Passage 2".
            rest = [at for at in rest if not _GENERIC.fullmatch(words.written[at])]
            return all(_is_a_stop_word(words.written[at]) for at in rest)
        word, key, positional = words.written[first], words.keys[first], self._is_positional(first)
        # One letter is a name in "Vitamin D", but not in "X-ray".
        if len(word) == 1 and word.upper() != word.lower():
            return positional or words.gap(first) != " " or words.gap(stop)[:1] not in " \n\t.,;:)"
        if words.gap(first) == ", " and places.is_state_code(word):  # As in "Salem, OR".
            return self._capitals[first - 1] is Capital.NONE
        if key in lexicon.KINDS or key in LEGAL_FORMS:  # As in "the Council".
            return positional or words.keys[first - 1] in DETERMINERS
        is_common = is_a_common_acronym(word.upper() if word.islower() else word) or (
            word[:-1].isupper() and word[-1] == "s"
        )  # A plural acronym, such as "MPs".
        is_an_object = not positional and words.keys[first - 1] in _BEFORE_A_NAME and word.istitle()
        is_small = _is_a_stop_word(word) and not (is_an_object and self._after(first)[:1].islower())
        return is_common or key in _EVERYDAY or is_small or (positional and key in _HEADS)

    def is_in_the_source(self, run: Run) -> bool:
        if len(self._source) > LONGEST_SCANNED:
            return bool(read(self._source).runs(self._words.keys[slice(*run)]))
        return self._words.text[slice(*self._words.span(run))] in self._source

    def _is_positional(self, at: int) -> bool:
        """Says whether a word's case may be due to its opening a sentence, or to a heading."""
        word, capital = self._words.written[at], self._capitals[at]
        if capital in (Capital.NONE, Capital.NAME) or not word.isalpha():
            return False
        # The word's position may explain its case, unless the word is a single letter that ends a
        # phrase, as in "Vitamin A".
        if capital is Capital.UNKNOWN or word.istitle():
            return len(word) > 1 or not self._words.continues(at) or bool(self._after(at))
        beside = self._words.written[max(at - 1, 0) : at + 2]
        is_a_label = sum(map(str.isupper, beside)) > 1 or self._words.gap(at + 1).startswith(":")
        return word.isupper() and is_a_label and is_ordinary(word) and not is_listed(word)

    def _is_lower_in_source(self, word: str) -> bool:
        known = _words_of(self._source)
        forms = (word.lower() + ending for ending in ("", "s", "d", "ed", "ing"))
        return not known.isdisjoint(forms) and word.capitalize() not in known

    def _is_a_given_name(self, at: int) -> bool:
        """Says whether a stop word is a first name: "Will agrees", but not "Will it rain"."""
        after = self._after(at)
        is_a_verb = after.endswith(("s", "ed")) and after not in ("this", "its", "his")
        is_a_verb |= after in ("", "to", "and") and not self._words.continues(at)
        is_a_surname = after.istitle() and is_proper(after)
        return is_given_name(self._words.keys[at]) and (is_a_verb or is_a_surname)

    def _extends_a_name(self, at: int) -> bool:
        """Says whether a word is a surname, a firm's legal form or the rest of a place's name."""
        before, key = self._words.keys[at - 1 : at + 1]
        is_a_surname = is_proper(key) and (is_given_name(before) or before in TITLES)
        return is_a_surname or key in LEGAL_FORMS or places.is_known((before, key))

    def _opens_a_name(self, at: int) -> bool:
        """Says whether a word makes a name with the next, as in "New York" and "Apex Inc"."""
        if not self._after(at) or self._capitals[at + 1] is Capital.NONE:
            return False
        key, after = self._words.keys[at : at + 2]
        if places.is_known((key, after)) or after in LEGAL_FORMS - {"company", "group"}:
            return True
        is_quoted = key in lexicon.QUALIFIERS and self.is_in_the_source((at, at + 2))
        is_a_person = key in TITLES or is_given_name(key)
        return self._capitals[at + 1] is Capital.NAME and (is_a_person or is_quoted)

    def _is_used_as_a_name(self, at: int, opens: bool) -> bool:
        """Says whether a word is used as a name: "Target said", but not "Note that"."""
        words, after, capital = self._words, self._after(at), self._capitals[at]
        word, gaps = words.written[at], (words.gap(at), words.gap(at + 1))
        acts = after.lower() in _ACTIONS and usage.may_be_a_singular_noun(word)
        if capital is Capital.UNKNOWN:
            is_placed = acts if opens else words.keys[at - 1] in _BEFORE_A_NAME and is_proper(word)
            return usage.is_a_rare_noun(word) or (is_placed and usage.is_often_a_name(word, True))
        is_last = at + 1 == len(words) or at + 1 in self._breaks
        is_a_value = is_last and gaps[0].endswith((": ", "\t")) and not gaps[1].startswith(":")
        if acts or is_a_value or gaps[1].startswith(("'s", "’s")):
            return acts or usage.is_sometimes_a_name(word) or usage.is_often_a_name(word, False)
        is_often = usage.is_often_a_name(word, in_a_title=is_last or capital is Capital.HEADING)
        return is_often and after not in _NOT_AFTER_A_NAME and ("-" not in gaps or is_proper(word))

    def _after(self, at: int) -> str:
        return self._words.written[at + 1] if self._words.continues(at + 1) else ""


def _is_a_stop_word(word: str) -> bool:
    """Says whether a word is a stop word ("The", "NOT") and not also a name ("Will", "WHO")."""
    is_a_name = is_listed(word) if word.isupper() else is_given_name(word.lower())
    return is_stop_word(word) and not is_a_name
