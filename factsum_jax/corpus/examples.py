"""Turns a row into what a command needs: a pair to train on, an article, or summaries to score."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.columns import spelling
from factsum_jax.corpus.reader import read_rows
from factsum_jax.corpus.recipe import Recipe
from factsum_jax.corpus.row import Id, Row, check_text, is_absent
from factsum_jax.corpus.source import Source

# In characters.
MAX_DOCUMENT = 5_000_000
MAX_SUMMARY = 100_000

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_QUOTED_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED})[,\s]*)*\]")


class Pair(NamedTuple):
    id: Id
    document: str
    summary: str
    gaps: Sequence[int] = ()  # Offsets in the document, where sentences were taken out.


class Article(NamedTuple):
    """Holds a document for `generate` to summarise."""

    id: Id
    document: str
    reference: str | Sequence[str] | None
    entities: Sequence[str] | None = None  # The names that the user wants the summary to be about.
    gaps: Sequence[int] = ()


class ScoringExample(NamedTuple):
    """Holds a document, its references and every system's summary, for `score`."""

    id: Id
    document: str
    references: Sequence[str]
    hypotheses: Sequence[str]  # One for each system.

    def characters(self) -> int:
        return sum(map(len, (self.document, *self.references, *self.hypotheses)))


def as_pair(row: Row, recipe: Recipe) -> Pair:
    id, document = row.id(), row.text(row.key("document", recipe.document_fields), MAX_DOCUMENT)
    if not recipe.summary_fields:
        return Pair(id, document, "")
    return Pair(id, document, row.text(row.key("reference", recipe.summary_fields), MAX_SUMMARY))


def read_articles(
    source: Source, recipe: Recipe, entities_column: str | None = None
) -> Iterator[Article]:
    has_column = False
    for row in read_rows(source):
        names = None
        if entities_column and (key := spelling(entities_column, row.fields)):
            has_column, names = True, as_entities(row.fields[key], f'{row.place}: "{key}"')
        document = row.text(row.key("document", recipe.document_fields), MAX_DOCUMENT)
        named = row.columns.is_named("reference")
        texts = references_in(row, (*recipe.summary_fields, "reference"), required=named)
        yield Article(row.id(), document, texts[0] if len(texts) == 1 else texts or None, names)
    if entities_column and not has_column:
        raise InputError(
            f'{source.path} has no "{entities_column}" field. Check --entities-column.'
        )


def as_entities(value: object, what: str) -> list[str] | None:
    """Reads names from a list, or from a cell that holds one.

    An empty cell gives None, which leaves the choice to the model.
    """
    if is_absent(value) or (isinstance(value, str) and not value.strip()):
        return None
    if isinstance(value, str):
        text = check_text(value, MAX_SUMMARY, what).strip()
        value = _names_in(text, what)
    if not isinstance(value, Iterable) or isinstance(value, Mapping | bytes):
        raise InputError(f"{what} is not a list of names. Make it one, or text with commas.")
    names = (check_text(name, MAX_SUMMARY, f"{what}: a name") for name in value)
    return [name.strip() for name in names if name.strip(", \t\r\n")]


def _names_in(cell: str, what: str) -> list[str]:
    """Splits a cell's text into names.

    Data frames write a list in brackets and quotes, and NumPy's has no commas.
    """
    if not cell.startswith("["):
        return re.split(r"[,;\n]", cell)
    if _QUOTED_LIST.fullmatch(cell):
        with suppress(SyntaxError, ValueError):
            return list(map(ast.literal_eval, re.findall(_QUOTED, cell)))
    elif cell.endswith("]") and not re.match(r"""\[\s*['"]""", cell):
        return re.split(r"[,;\n]", cell[1:-1])
    raise InputError(f"{what} is a broken list. Close its quotes and brackets.")


def references_in(row: Row, own: Sequence[str] = (), required: bool = False) -> list[str]:
    return [
        text
        for key in row.keys("reference", own, required)
        for text in as_references(row.fields[key], f'{row.place}: "{key}"')
    ]


def as_references(value: object, what: str) -> list[str]:
    """Turns a text, a list of texts or an empty cell into a list of texts."""
    values = value if isinstance(value, list | tuple) else [value]
    return [check_text(text, MAX_SUMMARY, what) for text in values if not is_absent(text)]


def as_hypothesis(value: object, what: str) -> str:
    return "" if is_absent(value) else check_text(value, MAX_SUMMARY, what)


def clean_pair(pair: Pair, recipe: Recipe, keep_empty: bool = False) -> tuple[Pair, str | None]:
    """Cleans a pair by its recipe, before any filtering. Also gives any reason to skip it."""
    document, summary = recipe.clean_document(pair.document), recipe.clean_summary(pair.summary)
    if not keep_empty and not document.strip():
        reason: str | None = "empty document"
    elif not keep_empty and recipe.summary_fields and not summary.strip():
        reason = "empty summary"
    else:
        reason = recipe.objection(document, summary)
    return Pair(pair.id, document, summary), reason
