"""Reads and cleans texts that have no summaries, for pre-training."""

from collections.abc import Iterator
from itertools import islice, pairwise

import regex

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.reader import is_table, read_rows, starts_as_json
from factsum_jax.corpus.recipe import Recipe
from factsum_jax.corpus.row import Row
from factsum_jax.corpus.sentence_ends import STOP, WIDE_STOP, sentences_of
from factsum_jax.corpus.source import Source

_WRAP = regex.compile(rf"(?<=\S)(?=\h*+[\r\n])(?<!{STOP}|{WIDE_STOP}|:)\h*+(?:\r\n?+|\n)\h*+(?=\S)")
_LINES_CHECKED = 1000


def read_texts(*sources: Source) -> Iterator[Row]:
    return read_rows(*sources, roles=["document"], plain_text="document")


def check_plain_text(source: Source) -> None:
    """Refuses wrapped text, or a sentence on each line, which would give meaningless pairs."""
    if is_table(source) or starts_as_json(source):
        return
    rows = islice(read_texts(source), _LINES_CHECKED)
    lines = [row.fields["document"] for row in rows if [*row.fields] == ["document"]]
    lines = list(filter(None, lines))
    pieces = sum(
        len(sentences_of(line)) < 2 or (line[-1].isalnum() and after[:1].islower())
        for line, after in pairwise([*lines, ""])
    )
    if pieces > len(lines) / 2:
        raise InputError(
            f"{source}: each line is read as a document, but {pieces:,} of the first "
            f"{len(lines):,} hold only one sentence, or stop in the middle of one. Put each "
            "document on a line of its own, or use JSON Lines."
        )


class Unlabelled(Recipe):
    """Applies a corpus's recipe to its documents alone."""

    summary_fields = ()
    sentences = "lines"  # A gap-sentence target has one on each line.

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self.document_fields = recipe, recipe.document_fields

    def clean_document(self, document: str) -> str:
        """Cleans by the recipe, and unwraps lines that break in mid-sentence. Blank lines stay."""
        return _WRAP.sub(" ", self._recipe.clean_document(document))

    def objection(self, document: str, summary: str) -> str | None:
        if len(sentences_of(document)) < 2:
            return "under 2 sentences"
        return self._recipe.objection(document, document)
