"""Matches acronyms, and the names that they stand for."""

from collections import defaultdict

from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict.lexicon import CONNECTORS, KINDS
from factsum_jax.entities.strict.words import Run, WordIndex

LONGEST = 8  # Words in a name.
_FAMILIAR = 3e-6  # Of all words in English text.


def initials(words: WordIndex, run: Run) -> set[str]:
    """Lists a name's possible acronyms: with its small words, without them, and with "of"."""
    keys = words.keys[run[0] : run[1]]
    if len(keys) < 2 or keys[0] in CONNECTORS or keys[-1] in CONNECTORS:
        return set()
    skips = CONNECTORS, CONNECTORS - {"of"}, frozenset({"the"})
    found = {"".join(key[0] for key in keys if key not in skipped) for skipped in skips}
    # Any two words have two initials, so those count only for what is plainly a body.
    is_body = any(key in KINDS or key[:-1] in KINDS for key in keys)
    return {acronym for acronym in found if len(acronym) > 2 or is_body}


def is_acronym(written: str) -> bool:
    """Says whether a word is written as an acronym may be.

    Some papers give a capital only to the first letter of one that is said as a word.
    """
    if sum(map(str.isupper, written)) >= 2 or "." in written:
        return True
    return written.istitle() and 4 <= len(written) <= 6 and not is_stop_word(written)


def spelled_out(acronym: str, text: WordIndex) -> list[Run]:
    letter = acronym[0]
    return text.cached((_expansions, letter), lambda: _expansions(text, letter)).get(acronym, [])


def shortened(name: WordIndex, run: Run, text: WordIndex) -> list[Run]:
    """Finds where the text has this name's acronym, unless it gives those letters to another name.

    A reader can expand only a familiar acronym. To expand any other is to add to the text.
    """
    return [
        (at, at + 1)
        for acronym in initials(name, run)
        if acronym in text and not spelled_out(acronym, text) and _is_familiar(acronym)
        for at in text.places(acronym)
        if is_acronym(text.written[at])
    ]


def _is_familiar(acronym: str) -> bool:
    from wordfreq import word_frequency  # Here, because few runs get this far.

    if len(acronym) == 2 and is_stop_word(acronym):  # The frequency would be that word's.
        return False
    return word_frequency(acronym, "en", "small") >= _FAMILIAR


def _expansions(text: WordIndex, letter: str) -> dict[str, list[Run]]:
    """Lists the text's names that begin with this letter, by their acronyms."""
    found = defaultdict(list)

    def in_name(at: int) -> bool:
        return text.continues(at) and (text.is_capitalised(at) or text.keys[at] in CONNECTORS)

    starts = [at for at, key in enumerate(text.keys) if key[0] == letter]
    for start in filter(text.is_capitalised, starts):
        end = start + 1
        while end - start < LONGEST and in_name(end):
            end += 1
            for acronym in initials(text, (start, end)):
                found[acronym].append((start, end))
    return dict(found)
