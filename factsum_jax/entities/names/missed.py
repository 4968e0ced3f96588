"""Finds the names that a recogniser missed, by their capitals."""

from collections.abc import Iterator
from itertools import groupby

from factsum_jax.entities.dictionary import is_a_common_acronym, is_ordinary, is_proper
from factsum_jax.entities.names.evidence import LONGEST_BRAND
from factsum_jax.entities.names.pieces import Cutter
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict import places
from factsum_jax.entities.strict.lexicon import DETERMINERS, word_set
from factsum_jax.entities.strict.people import is_given_name
from factsum_jax.entities.strict.words import Run
from factsum_jax.entities.types import MISSED

_BEFORE_A_BRAND = word_set("on via using at from")
_SEASONS = word_set("Spring Summer Autumn Fall Winter")


def missed_names(cutter: Cutter) -> Iterator[Entity]:
    """Yields the names among the words that are not yet taken."""
    text = cutter.words.text
    for is_free, group in groupby(range(len(cutter.words)), lambda at: _is_free(at, cutter)):
        stretch = list(group)
        for first, stop in cutter.pieces((stretch[0], stretch[-1] + 1), None) if is_free else ():
            first = next((at for at in range(first, stop) if not cutter.is_a_role(at)), stop)
            if first < stop and _is_distinctive((first, stop), cutter):
                _, _, start, end = cutter.entity((first, stop), MISSED)
                end += 2 * text.startswith(("'s", "’s"), end)  # As in "Parkinson's".
                yield Entity(text[start:end], MISSED, start, end)


def _is_free(at: int, cutter: Cutter) -> bool:
    if cutter.has_capital(at):
        return at not in cutter.taken
    return cutter.words.gap(at) == "-" and cutter.is_numbered(at)  # As in "COVID-19".


def _is_distinctive(run: Run, cutter: Cutter) -> bool:
    """Says whether words that only their capitals mark are a name, and not an office or a term."""
    words, (first, stop) = cutter.words, run
    word, *others = written = words.written[first:stop]
    if words.gap(first) == ", " and places.is_state_code(word):  # As in "Salem, OR".
        return cutter.has_capital(first - 1)
    if cutter.is_a_role(stop - 1) or all(map(_is_small, written)):
        return False
    if not others and (is_a_common_acronym(word) or (word[:-1].isupper() and word[-1] == "s")):
        return False
    if others or not is_ordinary(word):
        return True
    before = words.keys[first - 1] if words.continues(first) else ""
    is_a_brand = len(word) <= LONGEST_BRAND and before in _BEFORE_A_BRAND
    is_common = before in DETERMINERS or word in _SEASONS or not word.istitle()
    return (is_proper(word) or is_a_brand) and not is_common


def _is_small(word: str) -> bool:
    return len(word) == 1 or (is_stop_word(word) and not is_given_name(word.lower()))
