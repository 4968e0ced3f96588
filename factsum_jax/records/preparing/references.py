"""Judges and repairs the references of a corpus, for `prepare` and `filter` alike."""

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
    """Cleans by another recipe, after taking what is no summary out of a chat model's answer."""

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


def judge_references(
    settings: DataConfig, pairs: Sequence[Pair], sources: Sequence[str], repair: bool = True
) -> list[CheckedReference]:
    """Finds each summary's sentences and entities, and judges those by its text in `sources`.

    A repaired summary is judged afresh, so an edit that did not work hides nothing.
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
    judged = [
        CheckedReference(reference, left, reference, left, [])
        for reference, left in zip(originals, filtered(originals, sources), strict=True)
    ]
    repairs = repair_references(originals, sources, checker.recogniser) if repair else []
    changed = [at for at, each in enumerate(repairs) if each.changes]
    own = [sources[at] for at in changed]
    again = read([repairs[at].text for at in changed], own)
    for at, reference, left in zip(changed, again, filtered(again, own), strict=True):
        judged[at] = CheckedReference(*judged[at][:2], reference, left, repairs[at].changes)
    return judged


def checker_for(settings: DataConfig) -> EntityChecker:
    return EntityChecker(settings.ner, settings.types, settings.glossary, settings.matcher)


def recipe_for(settings: DataConfig) -> Recipe:
    recipe = load_recipe(settings.recipe)
    if settings.gap_sentences:
        return Unlabelled(recipe)
    return WithoutSmallTalk(recipe) if settings.clean else recipe
