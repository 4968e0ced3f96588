"""A recipe in `data_prep/` says how to read and clean a corpus. The base class cleans nothing."""

import runpy
from functools import cache
from typing import Literal

from factsum_jax.console.errors import InputError
from factsum_jax.storage.paths import bundled

# How a summary is cut into sentences: by the splitter, at line ends alone, or not at all.
SentenceRule = Literal["split", "lines", "whole"]


class Recipe:
    document_fields: tuple[str, ...] = ("document",)
    summary_fields: tuple[str, ...] = ("summary",)  # Empty for pre-training.
    sentences: SentenceRule = "split"
    drops_unfinished = False  # Whether an answer that was cut off loses its last, broken sentence.

    def clean_document(self, document: str) -> str:
        return document

    def clean_summary(self, summary: str) -> str:
        return summary

    def objection(self, document: str, summary: str) -> str | None:
        """Returns a reason to skip this cleaned pair, or None to keep it."""
        return None


@cache
def load_recipe(name: str | None) -> Recipe:
    if name is None:
        return Recipe()
    recipes = bundled("data_prep")
    if name not in recipes:
        raise InputError(f"There is no recipe {name!r}. Choose one of: {', '.join(recipes)}.")
    recipe: Recipe = runpy.run_path(str(recipes[name]))["RECIPE"]
    return recipe
