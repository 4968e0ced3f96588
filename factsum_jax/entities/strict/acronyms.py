"""Matches acronyms, and the names that they stand for."""

import re
from collections import defaultdict

from factsum_jax.entities.dictionary import is_listed, is_ordinary, is_proper
from factsum_jax.entities.figures.english import CARDINALS, ORDINALS
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict.lexicon import CONNECTORS, KINDS
from factsum_jax.entities.strict.words import Run, WordIndex
from factsum_jax.entities.usage import is_familiar

LONGEST = 8  # Words in a name.
_ROMAN = {1: "i", 2: "ii", 3: "iii", 4: "iv", 6: "vi", 7: "vii", 8: "viii", 9: "ix"}
_ROMAN |= {11: "xi", 12: "xii"}
_ORDINAL_ENDINGS = {1: "st", 2: "nd", 3: "rd"}
_SAME_NUMBER = [
    *([word, str(n), _ROMAN.get(n, word)] for word, n in CARDINALS.items()),
    *([word, f"{n}{_ORDINAL_ENDINGS.get(n, 'th')}"] for word, n in ORDINALS.items()),
]
# The other ways to write a number inside a name, as in "14th Amendment" and "World War II".
NUMERALS = {form: [f for f in forms if f != form] for forms in _SAME_NUMBER for form in forms}


def initials(words: WordIndex, run: Run, is_a_place: bool = False) -> set[str]:
    """Lists a name's possible acronyms: "Bank of the West" gives "bw" and "bow".

    An acronym may skip every connector word, every connector except "of", or only "the".
    """
    keys = words.keys[run[0] : run[1]]
    if len(keys) < 2 or keys[0] in CONNECTORS or keys[-1] in CONNECTORS:
        return set()
    if keys[-1] in NUMERALS:  # A numeral stays whole, as in "WWII" and "F1".
        letters = "".join(key[0] for key in keys[:-1])
        return {
            letters + form
            for form in (keys[-1], *NUMERALS[keys[-1]])
            if len(letters) > 1 or form.isdigit()
        }
    skips = CONNECTORS, CONNECTORS - {"of"}, frozenset({"the"})
    found = {"".join(key[0] for key in keys if key not in skipped) for skipped in skips}
    if keys[0] in ("us", "uk", "un", "eu"):  # As in "USAF".
        found |= {keys[0] + acronym[1:] for acronym in found}
    # Two-letter acronyms match by chance too often, so allow them only for places and
    # organisations.
    is_body = is_a_place or any(key in KINDS or key[:-1] in KINDS for key in keys)
    return {acronym for acronym in found if len(acronym) > 2 or is_body}


def is_acronym(written: str) -> bool:
    """Says whether a word looks like an acronym, including newspaper style such as "Nasa"."""
    if sum(map(str.isupper, written)) + written[-1].isdigit() >= 2 or "." in written:
        return True
    if not written.istitle() or not 4 <= len(written) <= 6:
        return False
    return is_listed(written.upper()) or not (is_proper(written) or is_ordinary(written))


def spelled_out(acronym: str, text: WordIndex, is_a_place: bool = False) -> list[Run]:
    what = acronym[0], is_a_place and len(acronym) == 2
    return text.cached((_expansions, what), lambda: _expansions(text, *what)).get(acronym, [])


def in_plain_words(acronym: str, text: WordIndex) -> list[Run]:
    """Finds a term in lower case that has these initials: "coronary artery disease" for "CAD"."""
    size = len(acronym)
    if not 3 <= size <= LONGEST:
        return []
    letters = text.cached(in_plain_words, lambda: "".join(key[0] for key in text.keys))
    runs = ((found.start(), found.end()) for found in re.finditer(re.escape(acronym), letters))
    return [
        (start, end)
        for start, end in runs
        if all(text.gap(at) in (" ", "-") for at in range(start + 1, end))
        and all(word.islower() for word in text.written[start + 1 : end])
        and not any(is_stop_word(key) and key not in ("of", "in") for key in text.keys[start:end])
        and text.keys[start] != "of"
        and not is_stop_word(text.keys[end - 1])
    ]


def shortened(name: WordIndex, run: Run, text: WordIndex) -> list[Run]:
    """Finds this name's acronym in the text, unless the text expands it to another name.

    An acronym of under five letters must also be well known (`is_familiar`).
    """
    return [
        (at, at + 1)
        for acronym in initials(name, run)
        if acronym in text and not spelled_out(acronym, text)
        if len(acronym) > 4
        or (is_familiar(acronym) and (len(acronym) > 2 or not is_stop_word(acronym)))
        for at in text.places(acronym)
        if is_acronym(text.written[at])
    ]


def _expansions(text: WordIndex, letter: str, are_places: bool) -> dict[str, list[Run]]:
    """Lists the text's names that begin with this letter, by their acronyms."""
    found = defaultdict(list)

    def in_name(at: int) -> bool:
        return text.continues(at) and (
            text.is_capitalised(at) or text.keys[at] in CONNECTORS or text.keys[at].isdigit()
        )

    starts = [at for at, key in enumerate(text.keys) if key[0] == letter]
    for start in filter(text.is_capitalised, starts):
        end = start + 1
        while end - start < LONGEST and in_name(end):
            end += 1
            for acronym in initials(text, (start, end), are_places):
                found[acronym].append((start, end))
    return dict(found)
