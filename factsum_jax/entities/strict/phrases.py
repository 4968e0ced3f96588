"""Finds a name whose words are adjacent in the text, in any form: "Hongkong" for "Hong Kong"."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from factsum_jax.entities.dictionary import is_ordinary, is_proper
from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict import acronyms, places
from factsum_jax.entities.strict.lexicon import CONNECTORS
from factsum_jax.entities.strict.words import MANY, Run, WordIndex, near


def phrase(name: WordIndex, run: Run, text: WordIndex, label: str | None) -> list[Run]:
    """Lists where the text has the words `run` of the name. Do not change the cached list."""
    return text.cached((phrase, cache_key(name, run), label), lambda: _join(name, run, text, label))


def cache_key(name: WordIndex, run: Run) -> tuple:
    """Returns the key under which the matches for the words `run` of a name are cached.

    The key holds those words' text, and three facts about the name that also affect matching:
    whether it has a word before `run`, whether it has several words, and whether it still has
    several without a leading "the".
    """
    return name.text[slice(*name.span(run))], run[0] > 0, len(name) > 1, _has_several_words(name)


def _has_several_words(name: WordIndex) -> bool:
    return len(name) > 1 + (name.keys[0] == "the")


def _join(name: WordIndex, run: Run, text: WordIndex, label: str | None) -> list[Run]:
    """Matches every split of the name into pieces, by dynamic programming over its prefixes."""
    first, last = run

    def piece(start: int, end: int) -> list[Run]:
        what = _piece, cache_key(name, (start, end)), label
        return text.cached(what, lambda: sorted(_piece(name, (start, end), text, label)))

    # For each prefix of the name, the end of each match in the text, mapped to its start.
    reached: dict[int, dict[int, int]] = {end: {} for end in range(first, last + 1)}
    for start in range(first, last):
        before = reached[start]
        if start > first and not before:
            continue
        if start > first and name.keys[start] in CONNECTORS and start + 1 < last:
            reached[start + 1] |= before
        for end in range(start + 1, min(start + acronyms.LONGEST, last) + 1):
            found: Sequence[Run] = piece(start, end)
            if len(found) > MANY:
                found = near(found, _rarest(name, run, piece), acronyms.LONGEST * (last - first))
            for at, after in found:
                if start == first or (at in before and _follows(text, at, name, start)):
                    # Keep the longest match, so that the evidence is deterministic.
                    began = before.get(at, at)
                    reached[end][after] = min(began, reached[end].get(after, began))
    return sorted((at, after) for after, at in reached[last].items())


def _rarest(name: WordIndex, run: Run, piece: Callable[[int, int], list[Run]]) -> list[Run]:
    """Lists the matches of the name's rarest word, to narrow the search for its others."""
    first, last = run
    by_word = (
        [
            piece(start, end)
            for start in range(max(first, word + 1 - acronyms.LONGEST), word + 1)
            for end in range(word + 1, min(start + acronyms.LONGEST, last) + 1)
        ]
        for word in range(first, last)
        if word == first or name.keys[word] not in CONNECTORS
    )
    return sorted(chain(*min(by_word, key=lambda pieces: sum(map(len, pieces)))))


def _follows(text: WordIndex, at: int, name: WordIndex, start: int) -> bool:
    """Says whether the text's word `at` continues a name, allowing the name's punctuation."""
    if text.continues(at) or text.gap(at) == name.gap(start):
        return True
    brackets = " (", ") "
    if text.gap(at) in brackets and text.gap(at + (1 if "(" in text.gap(at) else -1)) in brackets:
        return True  # As in "Ann (Marsh) Lee".
    if len(name.keys[start]) == 2 and name.written[start].isupper() and text.gap(at) == ", ":
        return True  # A town and its state.
    return not name.continues(start) and len(text.gap(at).strip()) <= 2


def _piece(name: WordIndex, run: Run, text: WordIndex, label: str | None) -> Iterator[Run]:
    """Finds some of a name's words in any form: joined, split, plural, an acronym or an alias."""
    keys = tuple(name.keys[run[0] : run[1]])
    joined = "".join(keys)
    yield from text.runs([joined])
    if len(keys) == 1:
        yield from _split(joined, text)
    if len(keys) == 1 < len(name):
        yield from (
            found for form in acronyms.NUMERALS.get(joined, ()) for found in text.runs([form])
        )
    if len(keys) == 1 or label != "PERSON":
        yield from places.as_state(name, run, text)
    if label == "PERSON":
        return
    if len(keys) == 1:
        for form in _singular_or_plural(joined):
            yield from text.runs([form])
        if joined in ("saint", "street") and run[0]:  # "St" may be either.
            yield from text.runs(["saint"]) + text.runs(["street"])
        yield from _clipped(name, run[0], text)
        if acronyms.is_acronym(name.written[run[0]]) and not places.is_country(keys):
            yield from acronyms.spelled_out(joined, text, is_a_place=label == "GPE")
            if name.written[run[0]].removesuffix("s").isupper():
                yield from acronyms.in_plain_words(
                    name.written[run[0]].removesuffix("s").lower(), text
                )
    elif not places.is_country(keys):
        yield from acronyms.shortened(name, run, text)
    if label in ("GPE", "LOC", "NORP", None) or joined.endswith("ional") or places.is_country(keys):
        others = places.other_names(keys)
        for other in chain.from_iterable(map(others.__getitem__, text.among(others))):
            yield from (found for found in text.runs(other) if places.is_named(text, found))


def _split(key: str, text: WordIndex) -> Iterator[Run]:
    """Finds a word written as several: "Hong-Kong" for "Hongkong", and "U. S." for "US"."""
    if len(key) > 40:
        return
    for cut in range(1, len(key)):
        if key[:cut] in text and key[cut:] in text:
            for at, after in text.runs([key[:cut], key[cut:]]):
                if "-" in text.gap(at + 1) or not any(map(str.islower, text.written[at:after])):
                    yield at, after
    for number in acronyms.NUMERALS.get(key[1:], ()) if key[1:].isdigit() else ():
        yield from text.runs([key[0], number])  # A transcript has "C four" for "C4".
    if 2 < len(key) <= acronyms.LONGEST:
        yield from text.runs(list(key))


def _clipped(name: WordIndex, at: int, text: WordIndex) -> Iterator[Run]:
    """Matches a clipped word with its full form: "Dems" and "Democrats".

    A one-word name must be plural to match this way.
    """
    key = name.keys[at]
    ending = "s" * key.endswith("s")
    if len(key) > 40 or not (ending or _has_several_words(name)):
        return
    forms = [key[:size] + ending for size in range(3, min(len(key) - 3, 5))]
    found = [at for form in forms if form in text and _is_a_clip(form) for at in text.places(form)]
    if 3 <= len(stem := key.removesuffix(ending)) <= 4 and _is_a_clip(key):
        longer = (at for at in text.places_starting(stem) if len(text.keys[at]) > len(key) + 3)
        found += [at for at in longer if text.keys[at].endswith(ending)]
    yield from ((at, at + 1) for at in found if text.is_capitalised(at))


def _is_a_clip(key: str) -> bool:
    return key.isalpha() and not is_ordinary(key) and not is_proper(key) and not is_stop_word(key)


def _singular_or_plural(key: str) -> list[str]:
    forms = [f"{key}s", key.removesuffix("s")]
    for one, many in ("y", "ies"), ("man", "men"), ("ch", "ches"), ("sh", "shes"), ("x", "xes"):
        if key.endswith(one) or key.endswith(many):
            stem = key.removesuffix(many).removesuffix(one)
            forms += [stem + one, stem + many]
    return [f for f in forms if f != key and min(len(f), len(key)) > 2 and not is_stop_word(f)]
