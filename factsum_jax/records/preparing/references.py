"""Checks, filters and repairs the references of a corpus, for both `prepare` and `filter`."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from factsum_jax.corpus.examples import Pair
from factsum_jax.corpus.recipe import Recipe, load_recipe
from factsum_jax.corpus.unlabelled import Unlabelled
from factsum_jax.entities.checker import STRICT, EntityChecker
from factsum_jax.entities.cutting.small_talk import without_small_talk
from factsum_jax.entities.filtering import (
    Filtered,
    Reference,
    filter_reference,
    filter_until_passing,
    read_references,
)
from factsum_jax.entities.repair.references import Change, repair_references
from factsum_jax.settings.schema import DataConfig


class CheckedReference(NamedTuple):
    """Holds a reference with its verdicts, as it is and as repaired, and each of those filtered."""

    original: Reference
    filtered: Filtered
    repaired: Reference
    repaired_filtered: Filtered
    changes: list[Change]


class WithoutSmallTalk(Recipe):
    """Wraps a recipe, to strip a chat model's reasoning, lead-in and closing offer first."""

    drops_unfinished = True

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self.sentences = recipe, recipe.sentences
        self.document_fields, self.summary_fields = recipe.document_fields, recipe.summary_fields

    def clean_document(self, document: str) -> str:
        return self._recipe.clean_document(document)

    def clean_summary(self, summary: str) -> str:
        return self._recipe.clean_summary(without_small_talk(summary))

    def objection(self, document: str, summary: str) -> str | None:
        return self._recipe.objection(document, summary)


def check_references(
    settings: DataConfig, pairs: Sequence[Pair], sources: Sequence[str], repair: bool = True
) -> list[CheckedReference]:
    """Checks each summary against its text in `sources`, and filters it, with and without repair.

    A repaired summary is checked again, so a failed edit is still caught.
    """
    checker, rule = checker_for(settings), recipe_for(settings).sentences
    read = partial(
        read_references,
        checker=checker,
        matcher=settings.matcher,
        rule=rule,
        figures=settings.counts_figures,
    )

    def filtered(references: list[Reference], texts: Sequence[str]) -> list[Filtered]:
        if settings.matcher == STRICT:
            return filter_until_passing(references, texts, read)
        return list(map(filter_reference, references))

    originals = read([pair.summary for pair in pairs], sources)
    checked = [
        CheckedReference(reference, left, reference, left, [])
        for reference, left in zip(originals, filtered(originals, sources), strict=True)
    ]
    repairs = repair_references(originals, sources, checker.recogniser) if repair else []
    changed = [at for at, each in enumerate(repairs) if each.changes]
    their_sources = [sources[at] for at in changed]
    again = read([repairs[at].text for at in changed], their_sources)
    for at, reference, left in zip(changed, again, filtered(again, their_sources), strict=True):
        checked[at] = CheckedReference(*checked[at][:2], reference, left, repairs[at].changes)
    return checked


def checker_for(settings: DataConfig) -> EntityChecker:
    return EntityChecker(settings.ner, settings.types, settings.glossary, settings.matcher)


def recipe_for(settings: DataConfig) -> Recipe:
    recipe = load_recipe(settings.recipe)
    if settings.gap_sentences:
        return Unlabelled(recipe)
    return WithoutSmallTalk(recipe) if settings.clean else recipe
