"""Texts with no summaries, for pre-training: how they are cleaned, and cut into sentences."""

import regex

from factsum_jax.corpus.recipe import Recipe
from factsum_jax.entities.sentences import sentence_spans
from factsum_jax.entities.substrings import Span

# A capital after a stop, unless the stop follows an initial or a title. A trained splitter would
# take longer over whole documents than all the rest of their preparation.
_TITLES = "Mr|Mrs|Ms|Dr|Prof|St|Gen|Gov|Sen|Rep|Lt|Col|Sgt|Capt|Rev|Jr|vs"
_START = regex.compile(
    rf"""(?<!\b(?:\p{{Lu}}|{_TITLES}))[.!?…]['"”’)\]]*\s+\K(?=['"“‘«(]?[\p{{Lu}}\p{{Lo}}])"""
)


def sentences_of(text: str) -> list[Span]:
    return sentence_spans(text, "split", [], [found.start() for found in _START.finditer(text)])


class Unlabelled(Recipe):
    """A corpus's own recipe, for its documents alone."""

    summary_fields = ()
    sentences = "lines"  # The target that is made has one on each line.

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self.document_fields = recipe, recipe.document_fields

    def clean_document(self, document: str) -> str:
        return self._recipe.clean_document(document)

    def objection(self, document: str, summary: str) -> str | None:
        if len(sentences_of(document)) < 2:
            return "under 2 sentences"
        return self._recipe.objection(document, document)
