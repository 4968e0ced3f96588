"""Matches an entity by the aliases that a glossary gives it."""

from factsum_jax.entities.glossary import Glossary
from factsum_jax.entities.strict.rules import strict
from factsum_jax.entities.strict.words import WordIndex, read
from factsum_jax.entities.support import Match


def by_alias(glossary: Glossary, entity: str, text: str, label: str | None) -> Match | None:
    for reworded, is_alias_alone in glossary.rewordings(entity):
        spans = strict(reworded, text, label).spans
        # Also accept the alias as plain words, in any letter case.
        if not spans and is_alias_alone and not reworded.isupper():
            words = read(text)
            spans = tuple(map(words.span, words.runs(WordIndex(reworded).keys)))
        if spans:
            return Match((entity,), spans, whole=True)
    return None
