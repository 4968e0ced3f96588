"""Matches the names of organisations, buildings, places and events."""

from factsum_jax.entities.stop_words import is_stop_word
from factsum_jax.entities.strict import places
from factsum_jax.entities.strict.acronyms import LONGEST
from factsum_jax.entities.strict.lexicon import (
    CLUBS,
    CONNECTORS,
    KINDS,
    LEGAL_FORMS,
    QUALIFIERS,
    WATERS,
)
from factsum_jax.entities.strict.phrases import cache_key, phrase
from factsum_jax.entities.strict.words import Run, WordIndex, close_together, near


def without_legal_form(name: WordIndex, run: Run) -> Run:
    start, end = run
    while start + 1 < end and name.keys[end - 1] in LEGAL_FORMS | {"and", "co"}:
        end -= 1
    return start, end


def alone(runs: list[Run], text: WordIndex) -> list[Run]:
    """Keeps the runs that are not the start of a longer name."""
    return [(a, b) for a, b in runs if not text.has_name_after(b) or text.keys[b] in LEGAL_FORMS]


def reordered(name: WordIndex, run: Run, text: WordIndex, label: str | None) -> list[Run]:
    """Finds a name in its other order, such as "University of Leeds" for "Leeds University"."""
    start, end = run
    found = []
    for cut in range(start + 1, min(end, start + LONGEST)):
        has_link = name.keys[cut] in ("of", "for")
        rest = cut + has_link + (has_link and name.keys[cut + 1 : cut + 2] == ["the"])
        if rest == end or not (heads := phrase(name, (rest, end), text, label)):
            continue
        ends, reach = phrase(name, (start, cut), text, label), LONGEST * (end - start) + 2
        tails = dict(near(ends, heads, reach))
        for at, after in near(heads, ends, reach):
            links = [[]] if has_link else [["of"], ["for"], ["of", "the"]]
            links += [[]] * (rest == start + 1 < end - 1)  # As in "International Airport Kelby".
            for link in links:
                joint = after + len(link)
                is_linked = all(map(text.continues, range(after, joint + 1)))
                if joint in tails and text.keys[after:joint] == link and is_linked:
                    found.append((at, tails[joint]))
    return found


def in_parts(name: WordIndex, run: Run, text: WordIndex, label: str | None) -> list[Run]:
    """Finds a name in two parts: a lone "Leeds" with "the airport" nearby, for "Leeds Airport"."""
    start, end = run
    if any(key in CONNECTORS for key in name.keys[start:end]):
        return []
    for cut in range(start + 1, min(end, start + LONGEST)):
        if name.keys[cut - 1] in QUALIFIERS or is_stop_word(name.keys[cut]):
            continue
        heads, tails = _heads(name, (start, cut), text, label), _tails(name.keys[cut:end], text)
        if found := close_together(heads, tails):
            return found
    return []


def with_owner(name: WordIndex, run: Run, text: WordIndex, label: str | None) -> list[Run]:
    """Finds a name whose first one or two words (its "owner") and whose rest are apart in the text.

    The rest must have several words, unless the owner is a country ("US Congress") or a possessive
    ("Lee's Acme"). The two parts may be any distance apart.
    """
    start, end = run
    for cut in range(start + 1, min(end, start + 3)):
        owner, rest = tuple(name.keys[start:cut]), name.keys[cut:end]
        is_owner = places.is_country(owner) or "s" in name.gap(cut)
        if rest[0] in CONNECTORS or owner[-1] in QUALIFIERS or not (is_owner or len(rest) > 1):
            continue
        heads = [r for r in phrase(name, (start, cut), text, label) if text.is_capitalised(r[0])]
        tails = alone(phrase(name, (cut, end), text, label), text) if heads else []
        tails = [(a, b) for a, b in tails if text.is_capitalised(a) and not text.has_name_before(a)]
        if tails:
            return heads + tails
    return []


def _heads(name: WordIndex, run: Run, text: WordIndex, label: str | None) -> list[Run]:
    def find() -> list[Run]:
        found = phrase(name, run, text, label)
        return _always_alone([r for r in found if text.is_capitalised(r[0])], text)

    return text.cached((_heads, cache_key(name, run), label), find)


def _tails(keys: list[str], text: WordIndex) -> list[Run]:
    def find() -> list[Run]:
        return [
            (at, after)
            for at, after in alone(text.runs(keys), text)
            if (text.is_capitalised(at) or keys[-1] in KINDS) and not text.has_name_before(at)
        ]

    return text.cached((_tails, *keys), find)


def with_shared_end(name: WordIndex, run: Run, text: WordIndex) -> list[Run]:
    """Finds a name that shares its end with another: "North and South Korea" for "North Korea"."""
    first, *rest = name.keys[run[0] : run[1]]
    return [
        (at - 3, after)
        for at, after in (near(text.runs(rest), text.runs([first]), 3) if rest else ())
        if at >= 3
        and text.keys[at - 3 : at - 1] in ([first, "and"], [first, "or"])
        and all(text.is_capitalised(i) and text.continues(i + 1) for i in (at - 3, at - 1))
    ]


def without_kind(name: WordIndex, run: Run, text: WordIndex) -> list[Run]:
    """Finds a short name: "Leeds" for "Leeds United", "the Aire" for "River Aire", or "Vegas"."""
    keys = name.keys[run[0] : run[1]]
    if len(keys) > 1 and WATERS & {keys[0], keys[-1]}:
        rest = keys[1:] if keys[0] in WATERS else keys[:-1]
        found = [] if rest[0] in QUALIFIERS else text.runs(["the", *rest])
        return [(at + 1, after) for at, after in found if text.is_capitalised(at + 1)]
    # A two-word name may lose its generic noun after "the", unless another noun follows. So "the
    # Met said" supports "Met Office", but "the Leeds plant" does not support "Leeds Airport".
    if len(keys) == 2 and keys[1] in KINDS - CLUBS:
        found = [(at + 1, end) for at, end in text.runs(["the", keys[0]]) if _is_whole(text, end)]
        return [
            run for run in found if text.is_capitalised(run[0]) and not places.is_known((keys[0],))
        ]
    if len(keys) == 2 and keys[0] in ("las", "los"):
        return [found for found in text.runs(keys[1:]) if text.is_capitalised(found[0])]
    if len(keys) > 1 and keys[-1] in CLUBS:
        found = _always_alone(text.runs(keys[:-1]), text)
        is_place = any(at and text.keys[at - 1] == "in" for at, _ in found)
        return [] if is_place else [r for r in found if not text.has_name_before(r[0])]
    return []


def _is_whole(text: WordIndex, end: int) -> bool:
    """Says whether a name is followed by punctuation, "said" or a stop word, and so by no noun."""
    return not text.continues(end) or text.keys[end] == "said" or is_stop_word(text.keys[end])


def _always_alone(runs: list[Run], text: WordIndex) -> list[Run]:
    return runs if alone(runs, text) == runs else []
