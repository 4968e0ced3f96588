"""Judges and repairs the references of a corpus, for `prepare` and `filter` alike."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from factsum_jax.corpus.examples import Pair
from factsum_jax.corpus.recipe import Recipe, load_recipe
from factsum_jax.corpus.unlabelled import Unlabelled
from factsum_jax.entities.examiner import Examiner
from factsum_jax.entities.filtering import Reference, read_references
from factsum_jax.entities.repair.references import Change, repair_references
from factsum_jax.settings.schema import DataConfig


class Examined(NamedTuple):
    """Holds a reference with its verdicts, as it is and as repaired."""

    original: Reference
    repaired: Reference
    changes: list[Change]


def judge_references(
    settings: DataConfig, pairs: Sequence[Pair], sources: Sequence[str], repair: bool = True
) -> list[Examined]:
    """Finds each summary's sentences and entities, and judges those by its text in `sources`.

    A repaired summary is judged afresh, so an edit that did not work hides nothing.
    """
    examiner, rule = examiner_for(settings), recipe_for(settings).sentences
    read = partial(
        read_references,
        examiner=examiner,
        matcher=settings.matcher,
        rule=rule,
        figures=settings.counts_figures,
    )
    originals = read([pair.summary for pair in pairs], sources)
    judged = [Examined(reference, reference, []) for reference in originals]
    repairs = repair_references(originals, sources, examiner.recogniser) if repair else []
    changed = [at for at, each in enumerate(repairs) if each.changes]
    again = read([repairs[at].text for at in changed], [sources[at] for at in changed])
    for at, reference in zip(changed, again, strict=True):
        judged[at] = Examined(originals[at], reference, repairs[at].changes)
    return judged


def examiner_for(settings: DataConfig) -> Examiner:
    return Examiner(settings.ner, settings.types, settings.glossary, settings.matcher)


def recipe_for(settings: DataConfig) -> Recipe:
    recipe = load_recipe(settings.recipe)
    return Unlabelled(recipe) if settings.gap_sentences else recipe
