"""Turns a row into what a command needs: a pair to train on, an article, or summaries to score."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.corpus import dotted
from factsum_jax.corpus.chats.answer_columns import settle_answer
from factsum_jax.corpus.chats.exchanges import exchanges_in, holds_an_answer, replies_of
from factsum_jax.corpus.chats.given import document_keys, is_prompt
from factsum_jax.corpus.chats.prompts import Exchange, Piece, is_request, joined
from factsum_jax.corpus.chats.replies import CUT_OFF, Ending, Reply
from factsum_jax.corpus.chats.shared_text import NOTHING_SHARED, SharedText, may_share
from factsum_jax.corpus.columns import NUMBERED_SUMMARY, lists_sentences, plain
from factsum_jax.corpus.formats.printed import looks_printed, parsed
from factsum_jax.corpus.markers import MARKER
from factsum_jax.corpus.reader import read_rows
from factsum_jax.corpus.recipe import Recipe
from factsum_jax.corpus.row import MAX_SUMMARY, Id, Row, check_text
from factsum_jax.corpus.sentence_ends import without_unfinished
from factsum_jax.corpus.source import Source
from factsum_jax.corpus.texts import holds_several, is_absent

_SENTENCES = "If it holds one reference's sentences, pass --reference-list sentences."


class Pair(NamedTuple):
    id: Id
    document: str
    summary: str
    gaps: Sequence[int] = ()  # Offsets in the document, where sentences were taken out.
    # The whole prompt, if instructions were cut out of it. It identifies the row.
    prompt: str = ""
    is_cut_off: bool = False  # Whether the summary is a model's answer that met its length limit.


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
    hypotheses: Sequence[str]  # One for each system that answered.

    def characters(self) -> int:
        return sum(map(len, (self.document, *self.references, *self.hypotheses)))


class Entry(NamedTuple):
    """Holds an example for `score`, with what its file says about it."""

    example: ScoringExample
    endings: Sequence[Ending | None]  # One for each system, or None if it gave no answer.
    identity: int  # A hash of the document.
    group: str | None = None
    answer: int = 1  # Its number among the choices, or the conversation's answers, of one row.
    document_start: int = 0  # The document's offset in the prompt that it was cut from.


def identity_of(*texts: str) -> int:
    """Hashes the parts of a source, leaving out any that only ask a question."""
    return hash(tuple(text.strip() for text in texts if not is_request(text)) or texts)


def as_pair(row: Row, recipe: Recipe, may_choose: bool = False) -> Pair:
    """Reads a document and its summary, which is the last answer if the row has several.

    With `may_choose`, numbered references give their first, and not an error.
    """
    (*others, (pair, _)) = pairs_in(row, recipe, may_choose)
    if others:
        row.notes.say("a row with several answers gives one pair, with its last answer.")
    return pair


def pairs_in(row: Row, recipe: Recipe, may_choose: bool = False) -> list[tuple[Pair, str]]:
    """Lists a pair for each of a row's answers, with the dotted path to that answer."""
    id, pairs = row.id(), []
    exchanges, whole = _exchanges(row, lambda row: _of_a_pair(row, recipe, may_choose))
    for pieces, replies in exchanges:
        summary, ending, path, _ = next(filter(None, replies), Reply(""))
        document = joined(piece.text for piece in pieces)
        prompt = joined(piece.text for piece, left in zip(whole, pieces, strict=False) if left.text)
        prompt = "" if prompt == document else prompt
        pairs.append((Pair(id, document, summary, (), prompt, ending == CUT_OFF), path))
    return pairs


def _exchanges(
    row: Row, read: Callable[[Row], list[Exchange]]
) -> tuple[list[Exchange], Sequence[Piece]]:
    """Returns a row's exchanges without the prompts' shared text, and its uncut pieces.

    At the first prompt, the whole file is read to find that text.
    """
    exchanges, source = read(row), row.source
    if source.shared is None and may_share(exchanges):
        rows = read_rows(source, plain_text="document")
        source.shared = SharedText.of(map(read, rows), source).counts
    shared = SharedText(source.shared) if source.shared else NOTHING_SHARED
    return shared.cut_from(exchanges), exchanges[-1].given


def _of_a_pair(row: Row, recipe: Recipe, may_choose: bool) -> list[Exchange]:
    if not recipe.summary_fields:
        return exchanges_in(row, document_keys(row, recipe.document_fields), [])
    settle_answer(row, "reference", recipe.summary_fields)
    documents = document_keys(row, recipe.document_fields)
    keys = row.keys("reference", recipe.summary_fields, required=True)
    if may_choose and len(keys) > 1 and not row.columns.is_named("reference"):
        row.notes.say(
            f'a pair has one reference, so "{keys[0]}" is read. `factsum generate` and `factsum '
            "score` take them all."
        )
        key = keys[0]
    else:
        key = row.key("reference", recipe.summary_fields)
    if holds_an_answer(row, key):
        return exchanges_in(row, documents, [key])
    value = row.value(key, "reference")
    if holds_several(value) and not (row.lists_sentences or lists_sentences(key)):
        raise InputError(
            f'{row.place}: "{key}" is a list, and a pair has one summary. {_SENTENCES} To take the '
            f"first of several, pass --reference-column {key}.0."
        )
    summary = row.text_of(value, key, MAX_SUMMARY, "reference")
    if MARKER.search(summary):
        row.notes.say(
            f'"{key}" holds a marker such as <n> or </s>, which can hide a name from the '
            "paper's matcher. If you use that, replace each with a line end, or remove it."
        )
    (exchange,) = exchanges_in(row, documents, [])
    return [exchange._replace(replies=[Reply(summary, "", key)])]


def read_articles(
    source: Source, recipe: Recipe, entities_column: str | None = None
) -> Iterator[Article]:
    has_column, preferred = False, (*recipe.summary_fields, "reference")

    def read(row: Row) -> list[Exchange]:
        documents = document_keys(row, recipe.document_fields)
        _settle_reference(row, preferred)  # If a chat holds it, that turn is no part of the source.
        return exchanges_in(row, documents, [])

    for row in read_rows(source, plain_text="document", whole=True):
        names = None
        if entities_column and row.has(entities_column):
            what = f'{row.place}: "{entities_column}"'
            has_column, names = True, as_entities(dotted.get(row.fields, entities_column), what)
        (exchange,), _ = _exchanges(row, read)
        texts = references_in(row, preferred, required=row.columns.is_named("reference")).texts
        document = joined(piece.text for piece in exchange.given)
        reference = texts[0] if len(texts) == 1 else texts or None
        yield Article(row.id(), document, reference, names)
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


def _names_in(cell: str, what: str) -> list[Any]:
    """Splits a cell's text into names. Data frames write a list in brackets and quotes."""
    if not cell.startswith("["):
        return re.split(r"[,;\n]", cell)
    if not looks_printed(cell) and cell.endswith("]"):
        return re.split(r"[,;\n]", cell[1:-1])
    if isinstance(names := parsed(cell), list):
        return names
    raise InputError(f"{what} is a broken list. Close its quotes and brackets.")


class References(NamedTuple):
    texts: list[str]
    has_list: bool  # Whether a field was a list, which could be read in two ways.


def _settle_reference(row: Row, preferred: Sequence[str], required: bool = False) -> None:
    if required or any(is_prompt(row, key) for key in row.columns.paths_of("document")):
        settle_answer(row, "reference", preferred, is_optional=not required)


def references_in(row: Row, preferred: Sequence[str] = (), required: bool = False) -> References:
    _settle_reference(row, preferred, required)
    texts, has_list = list[str](), False
    keys = row.keys("reference", preferred, required)
    if keys and NUMBERED_SUMMARY.fullmatch(plain(keys[0])) and not required:
        row.notes.say(f'"{keys[0]}" and its like are read as references, and not as systems.')
    for key in keys:
        if holds_an_answer(row, key):
            texts += (reply.text for reply in replies_of(row, key))
            continue
        items = [value := row.value(key, "reference")]
        if holds_several(value) and not lists_sentences(key):
            has_list = True
            if row.lists_sentences:
                row.notes.say(f'a list in "{key}" is read as the sentences of one reference.')
            else:
                row.notes.say(f'a list in "{key}" is read as several references. {_SENTENCES}')
                items = value
        present = (item for item in items if not is_absent(item) and item != [])
        texts += (row.text_of(item, key, MAX_SUMMARY, "reference") for item in present)
    return References(texts, has_list)


def clean_pair(pair: Pair, recipe: Recipe, keep_empty: bool = False) -> tuple[Pair, str | None]:
    """Cleans a pair by its recipe, and returns it with any reason to skip it."""
    document, summary = recipe.clean_document(pair.document), recipe.clean_summary(pair.summary)
    if pair.is_cut_off and recipe.drops_unfinished:
        summary = without_unfinished(summary)
    if not keep_empty and not document.strip():
        reason: str | None = "empty document"
    elif not keep_empty and recipe.summary_fields and not summary.strip():
        reason = "empty summary"
    else:
        reason = recipe.objection(document, summary)
    prompt = pair.prompt and recipe.clean_document(pair.prompt)
    return Pair(pair.id, document, summary, (), prompt), reason
