"""Applies a recipe to a pair. This comes before the entity filter, and is no part of it."""

from factsum_jax.corpus.examples import Pair
from factsum_jax.corpus.recipe import Recipe


def clean(pair: Pair, recipe: Recipe, keep_empty: bool = False) -> tuple[Pair, str | None]:
    """The cleaned pair, and the reason to skip it if there is one."""
    document, summary = recipe.clean_document(pair.document), recipe.clean_summary(pair.summary)
    if not keep_empty and not document.strip():
        reason: str | None = "empty document"
    elif not keep_empty and recipe.summary_fields and not summary.strip():
        reason = "empty summary"
    else:
        reason = recipe.objection(document, summary)
    return Pair(pair.id, document, summary), reason
