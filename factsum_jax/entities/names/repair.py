"""Mends the spans and the types that a recogniser gives, as in "George agrees"."""

from collections.abc import Iterator

from factsum_jax.entities.dictionary import is_ordinary, is_proper
from factsum_jax.entities.names.pieces import Cutter
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.entities.strict.lexicon import KINDS, TITLES, word_set
from factsum_jax.entities.strict.words import Run, WordIndex

_SURE_TITLES = TITLES - word_set("general major prime")  # The others are adjectives too.
_BEFORE_A_GROUP = word_set("the all many some most several other both")


def repaired(entity: Entity, cutter: Cutter) -> Iterator[Entity]:
    """Yields the names in an entity's span. A span that was right is kept just as it is."""
    keys, (first, stop) = cutter.words.keys, cutter.run(entity[2:])
    if entity.text.islower():  # Only the dictionary can vouch for such a name.
        own = keys[first:stop]
        is_a_name = any(map(is_proper, own)) and not any(map(is_ordinary, own))
        if is_a_name and cutter.taken.isdisjoint(range(first, stop)):
            yield entity
        return
    for run in cutter.pieces((first, stop), entity.label):
        if not _is_only_an_office(run, cutter):
            label = _label(run, entity.label, cutter.words)
            is_all = run[1] == stop and keys[first : run[0]] in ([], ["the"]) and _is_tidy(entity)
            yield entity._replace(label=label) if is_all else cutter.entity(run, label)


def _label(run: Run, given: str, words: WordIndex) -> str:
    """Changes a type that the words show to be wrong, since each has its own rules."""
    first, own = run[0], words.keys[run[0] : run[1]]
    if own[0] in _SURE_TITLES:
        return given if all(map(is_ordinary, own)) or own[-1] in KINDS else "PERSON"
    has_article = first > 0 and words.gap(first) == " " and words.keys[first - 1] in _BEFORE_A_GROUP
    if given == "PERSON" and has_article:
        return "NORP" if own[-1].endswith("s") else "ORG"
    return given


def _is_tidy(entity: Entity) -> bool:
    """Says whether a span begins and ends as a name does, with no stray marks."""
    text = entity.text.removesuffix(".")
    return text[:1].isalnum() and (text[-1].isalnum() or text[-1] in "'’")


def _is_only_an_office(run: Run, cutter: Cutter) -> bool:
    """Says whether words name nobody in particular, as "Mayor's Office" and "Q&A" do not."""
    others = [cutter.words.written[at] for at in range(*run) if not cutter.is_a_role(at)]
    rest = {word for word in others if len(word) > 1}
    return not rest or (rest == {"Office"} and len(others) < run[1] - run[0])
