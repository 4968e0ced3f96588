"""Decides which words belong to names. A capitalised word does, unless a reason here frees it."""

import re
from functools import lru_cache

from factsum_jax.entities.dictionary import (
    is_a_common_acronym,
    is_base_form,
    is_derived,
    is_listed,
    is_ordinary,
    is_proper,
    is_spelled,
)
from factsum_jax.entities.names.layout import Capital, Layout
from factsum_jax.entities.names.usage import Company, usage_of
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict import places
from factsum_jax.entities.strict.lexicon import (
    DETERMINERS,
    KINDS,
    LEGAL_FORMS,
    QUALIFIERS,
    TITLES,
    WHO_SOMEONE_IS,
    word_set,
)
from factsum_jax.entities.strict.people import is_given_name
from factsum_jax.entities.strict.verbatim import LONGEST_SCANNED
from factsum_jax.entities.strict.words import Run, read
from factsum_jax.entities.text_cache import per_text

# A word is taken for a name if this share of its uses have a capital. Most words have under 0.1.
_SURELY, _SURELY_WITHOUT_CASE = 0.5, 0.6
_OFTEN = {Company.NAMES: 0.05, Company.OTHER: 0.15, Company.TITLES: 0.15, Company.OPENERS: 1.0}
_OFTEN_IN_TITLES, _OFTEN_IF_PROPER = 0.4, 0.12

_SHORTHAND = word_set("ok tl tldr faq fyi tbd asap spring summer autumn winter internet")
# These are names in the data, but head a column or a section far more often.
_HEADS = QUALIFIERS | word_set("price gross bottom minor cons misc battle death peace")
# After one of these, a word is a verb or a common noun: "Note that", "Signature of".
_AFTER_A_MERE_WORD = DETERMINERS | word_set("of to for from out up on at he she it they we you")
_BEFORE_A_NAME = word_set("by with from at") | TITLES
_ACTS = re.compile(
    r" (?:also )?(?:said|says|told|announced|bought|acquired|hired|sued|won|agree[ds]|den(?:ied|ies)"
    r"|confirmed|reported)\b"
)
_words_of = per_text(lambda source: frozenset(re.findall(r"\w+", source)))


class Reasons:
    """Weighs the words of one summary, beside its source."""

    def __init__(self, layout: Layout, source: str) -> None:
        self._words, self._capitals, self._breaks = layout.words, layout.capitals, layout.breaks
        self._source = source

    def is_in_a_name(self, at: int, follows_a_name: bool) -> bool:
        """`follows_a_name` says that the word goes on from one that is in a name."""
        word, capital = self._words.written[at], self._capitals[at]
        if capital is Capital.NONE:
            return word.isalnum() and _needs_no_capital(word)
        if word == "I" or word.startswith(("I'", "I’")):
            return follows_a_name and word == "I" and self._words.keys[at - 1] in ("war", "part")
        if capital is Capital.OWN or not word.isalpha():
            return word.isalpha() or not _is_contracted(word)
        if capital is not Capital.UNKNOWN and not word.istitle() and not self._is_shouted(at):
            return True  # As "eBay" and "NATO" are.
        if is_stop_word(word):  # "Will agrees" names someone.
            is_cased = capital is not Capital.UNKNOWN
            return is_cased and is_given_name(word.lower()) and self._is_a_given_name(at)
        if follows_a_name and self._goes_on(at):
            return True
        if capital is Capital.UNKNOWN:
            return self._is_a_name_without_case(at)
        if _is_surely_a_name(word) or self._opens_a_name(at):
            return not _is_a_word(word) or not self._is_a_word_of_the_source(word)
        is_alone = at + 1 == len(self._words) or at + 1 in self._breaks
        is_in_a_phrase = not is_alone and self._words.written[at + 1] in _AFTER_A_MERE_WORD
        is_used_as_one = not is_in_a_phrase and "-" not in map(self._words.gap, (at, at + 1))
        is_often_one = _is_often_a_name(word, in_a_title=is_alone or capital is Capital.HEADING)
        may_be = (is_often_one and is_used_as_one) or self._acts(at)
        return may_be and not self._is_a_word_of_the_source(word)

    def is_in_the_source(self, run: Run) -> bool:
        """Says whether the source has these words just as they are written."""
        if len(self._source) > LONGEST_SCANNED:
            return bool(read(self._source).runs(self._words.keys[slice(*run)]))
        return self._words.text[slice(*self._words.span(run))] in self._source

    def names_nobody(self, run: Run) -> bool:
        """Says whether words are only an office, a kind of body or a common abbreviation."""
        words, (first, stop) = self._words, run
        has_article = first > 0 and words.keys[first - 1] in DETERMINERS
        is_forced = self._capitals[first] is not Capital.OWN
        rest = [at for at in range(*run) if words.keys[at] not in WHO_SOMEONE_IS]
        if stop - first > 1:
            rest = [at for at in rest if not re.fullmatch("[A-Z]", words.written[at])]
        if len(rest) != 1:
            return all(_is_small(words.written[at]) for at in rest)
        word, key = words.written[at := rest[0]], words.keys[at]
        if len(word) == 1 and word != word.lower():  # It counts in "vitamin D", not in "X-ray".
            is_free = words.gap(at) == " " and re.match(r"[\s.,;:)]|\Z", words.gap(at + 1))
            return is_forced or not is_free
        if words.gap(at) == ", " and places.is_state_code(word):  # As in "Salem, OR".
            return self._capitals[at - 1] is Capital.NONE
        is_a_kind = key in KINDS or key in LEGAL_FORMS or (key in _HEADS and is_forced)
        if stop - first > 1:  # "Mayor's Office" names nobody, and "Premier League" does.
            return key == "office" or _is_small(word)
        is_plural = word[:-1].isupper() and word[-1] == "s"  # As in "MPs".
        is_common = is_plural or is_a_common_acronym(word) or key in _SHORTHAND or _is_small(word)
        return is_common or (is_a_kind and (has_article or is_forced))

    def _is_a_word_of_the_source(self, word: str) -> bool:
        known = _words_of(self._source)
        is_only_lower = word.lower() in known and word.capitalize() not in known
        return is_only_lower and not places.is_known((word.lower(),))

    def _is_shouted(self, at: int) -> bool:
        """Says whether a word is in capitals as a heading's are, and not as an acronym is."""
        word, beside = self._words.written[at], self._words.written[max(at - 1, 0) : at + 2]
        is_a_label = sum(map(str.isupper, beside)) > 1 or self._words.gap(at + 1).startswith(":")
        is_a_word = word.isupper() and is_ordinary(word)
        return is_a_word and (is_a_label or (len(word) > 5 and at + 1 in self._breaks))

    def _is_a_given_name(self, at: int) -> bool:
        after = self._words.written[at + 1] if self._words.continues(at + 1) else ""
        has_surname = after.istitle() and is_proper(after) and self._capitals[at + 1] is Capital.OWN
        is_a_verb = after.islower() and after.endswith(("s", "ed")) and after not in ("this", "its")
        return self._capitals[at] is Capital.OPENING and (has_surname or is_a_verb)

    def _goes_on(self, at: int) -> bool:
        """Says whether a word is a surname, a firm's legal form or the rest of a place's name."""
        before, key = self._words.keys[at - 1 : at + 1]
        is_a_surname = is_proper(key) and (is_given_name(before) or before in TITLES)
        return is_a_surname or key in LEGAL_FORMS or places.is_known((before, key))

    def _opens_a_name(self, at: int) -> bool:
        """Says whether a word makes a name with the next, as in "New York" and "Mary Price"."""
        if not self._words.continues(at + 1) or self._capitals[at + 1] is Capital.NONE:
            return False
        key, after = self._words.keys[at : at + 2]
        if places.is_known((key, after)) or (after in LEGAL_FORMS - {"company", "group"}):
            return True
        return key in TITLES and self._capitals[at + 1] is Capital.OWN

    def _acts(self, at: int) -> bool:
        """Says whether a singular noun with no article speaks or deals, as only a name can."""
        word, end = self._words.written[at], self._words.span((at, at + 1))[1]
        is_a_noun = is_base_form(word) and usage_of(word).company is not Company.OPENERS
        return is_a_noun and _ACTS.match(self._words.text, end) is not None

    def _is_a_name_without_case(self, at: int) -> bool:
        word = self._words.written[at]
        if not _is_a_word(word):  # The source's own terms, in lower case there too, are no names.
            return not self._is_a_word_of_the_source(word)
        opens = at == 0 or at in self._breaks
        is_placed = self._acts(at) if opens else self._words.keys[at - 1] in _BEFORE_A_NAME
        may_be = is_placed and (opens or is_proper(word)) and _is_often_a_name(word, True)
        is_sure = usage_of(word).capitalised >= _SURELY_WITHOUT_CASE and _is_surely_a_name(word)
        return (is_sure or may_be or self._opens_a_name(at)) and not self._is_a_word_of_the_source(
            word
        )


@lru_cache(maxsize=1 << 16)
def _needs_no_capital(word: str) -> bool:
    """Says whether a word is a name even in lower case: a code, or one such as "paris"."""
    if not word.isalpha():
        return not word.isnumeric()
    if not word.islower():  # Its script has no capitals.
        return True
    return usage_of(word).capitalised > 0.8 and is_proper(word) and not is_ordinary(word)


@lru_cache(maxsize=1 << 16)
def _is_a_word(word: str) -> bool:
    """Says whether the dictionary has a word in lower case, or people nearly always write it so."""
    share, _, is_rare = usage_of(word)
    if is_rare:  # "Underreporting" is built as words are, and "Underhill" only begins so.
        return is_ordinary(word) and (is_derived(word) or is_spelled(word.lower()))
    return is_ordinary(word) or not (share >= _OFTEN_IF_PROPER or is_proper(word))


@lru_cache(maxsize=1 << 16)
def _is_surely_a_name(word: str) -> bool:
    if not _is_a_word(word) or places.is_known((word.lower(),)):
        return True
    share, company, _ = usage_of(word)
    is_an_opener = company is Company.OPENERS and not is_given_name(word.lower())
    return share >= _SURELY and not is_an_opener


@lru_cache(maxsize=1 << 16)
def _is_often_a_name(word: str, in_a_title: bool) -> bool:
    share, company, is_rare = usage_of(word)
    if is_proper(word):
        return share >= min(_OFTEN_IF_PROPER, _OFTEN[company]) and company is not Company.OPENERS
    if is_derived(word) and company is not Company.NAMES:
        return False
    is_a_title_word = in_a_title and company is Company.TITLES
    return is_rare or share >= (_OFTEN_IN_TITLES if is_a_title_word else _OFTEN[company])


def _is_contracted(word: str) -> bool:
    return word.lower().endswith(("n't", "n’t")) or word.lower() in ("e.g", "i.e", "a.m", "p.m")


def _is_small(word: str) -> bool:
    """Says whether a word is such as "The" or "NOT". "Will" and "WHO" are names."""
    return is_stop_word(word) and not (
        is_listed(word) if word.isupper() else is_given_name(word.lower())
    )
