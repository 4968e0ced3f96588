"""Decides which fields of a row hold what the model was given to work from.

One field is the main one, and the first row settles which. Any row may add retrieved passages, a
question and a system prompt to it.
"""

import re
from collections.abc import Sequence
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.corpus import dotted
from factsum_jax.corpus.chats.prompts import Kind, asks, is_request
from factsum_jax.corpus.columns import (
    ANSWER,
    CHAT,
    PASSAGES,
    PROMPT,
    QUESTION,
    SYSTEM_PROMPT,
    USUAL,
    plain,
    squashed,
)
from factsum_jax.corpus.formats.printed import parsed
from factsum_jax.corpus.row import MAX_DOCUMENT, Row
from factsum_jax.corpus.texts import every_text_in, is_absent, text_in

# Batch APIs and logs keep a request in these: OpenAI's, Anthropic's, Gemini's and Bedrock's.
_REQUESTS = ("body", "params", "request", "request.body", "modelInput", "input.inputBodyJson")
_INPUTS = {"input", "input_text"}
_LABELS = {"source", "sources", "src"}  # These often just say where a row came from.
# A column with one of these names may hold anything, such as a label or a chat's whole text.
_VAGUE = {*_LABELS, "text", "content", "body", *_INPUTS}
_INPUT, _LIST_OF_SOURCES = re.compile("input(?:text)?"), re.compile("sources|documents")
_SYSTEM_PROMPT_ITSELF = re.compile("system(?:prompt|message)")
_LABEL = re.compile(r"\S*[^\s.!?。]|(?:\S+ ){1,5}\S*[^\s.!?。\"”]|")
_FILE_NAME = re.compile(r"[!-~]{1,200}\.[a-z]{2,4}|https?://[!-~]{1,200}")
_LONGEST_LABEL = 200  # Characters.
_LONGEST_CITATION, _SHORT_PROMPT = 15, 25  # Words.


def document_keys(row: Row, preferred: Sequence[str] = ()) -> list[str]:
    """Lists the fields that make up the source, in the order in which a model would read them."""
    if row.columns.is_named("document"):
        return row.keys("document", required=True)
    fields = free_fields(row)
    if row.columns.is_open("document") and (
        main := _main_field(row, fields, preferred or ["document"])
    ):
        row.columns.settle("document", [main])
    main = row.key("document", preferred)
    is_document = _name(main) in USUAL["document"] - _INPUTS or _name(main) in preferred
    kinds = [SYSTEM_PROMPT, PROMPT, QUESTION, PASSAGES]
    if is_document:
        kinds = [_SYSTEM_PROMPT_ITSELF, _INPUT, QUESTION, PASSAGES]
    elif is_chat(row, main):  # Any other prompt beside it repeats a turn.
        kinds = [SYSTEM_PROMPT, PASSAGES]
    kinds += [_LIST_OF_SOURCES] * (not is_document)
    others = [key for kind in kinds for key in fields if key != main and _matches(kind, key)]
    others = [key for key in others if _adds_to(row, key, is_document)]
    keys = [key for key in others if _matches(SYSTEM_PROMPT, key)] + [main]
    keys += [key for key in others if key not in keys]
    # deepeval's `context` is the gold context. The model saw only `retrieval_context`.
    if len(keys) > 1 and _has_retrieval_context(row, keys):
        keys = [key for key in keys if _name(key) != "context"]
    has_a_prompt = any(_matches(PROMPT, key) or _matches(CHAT, key) for key in fields)
    if len(keys) > 1 or has_a_prompt or _name(main) not in ("document", *preferred):
        listed = " and ".join(f'"{key}"' for key in keys)
        row.notes.say(f"the source is read from {listed}. --document-column names another.")
    return keys


def has_source(row: Row) -> bool:
    """Says whether a row holds the source, which may instead be in another file."""
    if row.columns.is_open("document"):
        return _main_field(row, free_fields(row), ["document"]) is not None
    return bool(row.keys("document"))


def kind_of(row: Row, key: str) -> Kind:
    """Says what a field of the source holds, by its name."""
    if _matches(PASSAGES, key):
        return "retrieved"
    if _matches(SYSTEM_PROMPT, key):
        return "system"
    return "prompt" if is_prompt(row, key) else "document"


def text_given(row: Row, key: str) -> str:
    """Returns a field's text. Retrieved passages may come in any structure."""
    value = row.value(key, "document")
    if _matches(PASSAGES, key) and text_in(value, True) is None:
        value = every_text_in(value)
    return row.text_of(value, key, MAX_DOCUMENT, "document")


def is_prompt(row: Row, key: str) -> bool:
    """Says whether a field may hold instructions beside the text to work from."""
    if row.source.reading.shared_text == "instructions" and not _matches(PASSAGES, key):
        return True
    steps = map(squashed, re.split(r"[.\[]", key))
    kinds = PROMPT, SYSTEM_PROMPT, QUESTION, CHAT
    return any("prompt" in step or any(kind.fullmatch(step) for kind in kinds) for step in steps)


def is_chat(row: Row, key: str) -> bool:
    return (_matches(CHAT, key) or _matches(PROMPT, key)) and bool(row.turns(key))


def free_fields(row: Row) -> list[str]:
    """Lists the row's fields, and those of any request in it, that play no other role."""
    keys = list(row.fields)
    for path in _REQUESTS:
        if (root := path.partition(".")[0]) in row.fields and row.has(path):
            request = parsed(dotted.get(row.fields, path))
            inner = [f"{path}.{key}" for key in request] if isinstance(request, dict) else []
            if any(_matches(CHAT, key) or _matches(PROMPT, key) for key in inner):
                keys = [key for key in keys if key != root] + inner
    taken = {plain(p) for r in ("hypothesis", "id", "reference") for p in row.columns.paths_of(r)}
    return [key for key in keys if plain(key) not in taken or is_chat(row, key)]


def _main_field(row: Row, fields: list[str], preferred: Sequence[str]) -> str | None:
    chats = [key for key in fields if is_chat(row, key)]
    passages = [key for key in fields if _matches(PASSAGES, key) and _holds_passages(row, key)]
    prompts = [key for key in fields if _matches(PROMPT, key) and key not in chats]
    prompts.sort(key=lambda key: _is_label(row, key))
    named = [
        key for key in fields if plain(key) in (*USUAL["document"], *preferred) and key not in chats
    ]
    documents = [key for key in named if plain(key) not in _INPUTS]
    has_passages = any(not _is_label(row, key) for key in passages)
    if len([*chats, *passages, *prompts, *documents]) > 1:
        vague = {*map(plain, documents)} if has_passages else _VAGUE if chats else _LABELS
        documents = [key for key in documents if _is_a_text(row, key, prompts, plain(key) in vague)]
    if found := [key for name in preferred for key in documents if plain(key) == name]:
        return found[0]

    inputs = [key for key in prompts if plain(key) in _INPUTS and not _is_label(row, key)]
    inputs = [key for key in inputs if not asks(_text(row, key) or "")]
    are_retrieved = all(isinstance(row.value(key, "document"), list) for key in documents)
    if inputs and documents and are_retrieved and _matches(_LIST_OF_SOURCES, documents[0]):
        return inputs[0]
    rivals = [*documents, *inputs[: bool(documents or chats)]]
    if len(rivals) == 1 and plain(rivals[0]) in _VAGUE:
        rivals += chats or [key for key in passages if not _is_label(row, key)]
    if len(rivals) > 1:
        raise _ambiguous(row, *rivals[:2])
    questions = [key for key in fields if _matches(QUESTION, key)]
    asked = [key for key in prompts if not _is_label(row, key)]
    if passages and not (rivals or chats):
        return [*asked, *questions, *passages][0]
    main = next(iter([*rivals, *chats, *asked, *named, *prompts]), None)
    if main is None or main in prompts or (plain(main) in _LABELS and _lacks_end_mark(row, main)):
        for key in [main] if main else questions[:1]:
            _check_has_no_rival(row, key, fields)
    return main


def _lacks_end_mark(row: Row, key: str) -> bool:
    return (_text(row, key) or "").rstrip()[-1:].isalnum()


def _holds_passages(row: Row, key: str) -> bool:
    """Says whether a field is empty or has text, unlike one that holds a count or tokens."""
    return _text(row, key) is not None or bool(every_text_in(row.value(key, "document")))


def _is_a_text(row: Row, key: str, prompts: Sequence[str], may_be_a_label: bool) -> bool:
    """Tells a document from a file's name, a label, or a short citation that no prompt quotes."""
    if (text := _text(row, key)) is None:
        return plain(key) not in _VAGUE
    if _FILE_NAME.fullmatch(text) or not may_be_a_label:
        return not _FILE_NAME.fullmatch(text)
    others = [p for p in (_text(row, prompt) or "" for prompt in prompts) if not asks(p)]
    is_short = plain(key) in _LABELS and len(text.split()) <= _LONGEST_CITATION
    is_cited = is_short and any(len(p) > len(text) and text not in p for p in others)
    return not (is_cited or _is_label(row, key))


def _check_has_no_rival(row: Row, prompt: str, fields: list[str]) -> None:
    """Refuses a short prompt as the source if an unknown column holds a much longer text."""
    words = len((_text(row, prompt) or "").split())
    if words > _SHORT_PROMPT:
        return
    for key in fields:
        is_known = row.columns.is_known(key.rpartition(".")[2]) or _matches(ANSWER, key)
        if not is_known and len((_text(row, key) or "").split()) > max(2 * words, 8):
            raise _ambiguous(row, prompt, key)


def _ambiguous(row: Row, first: str, second: str) -> InputError:
    return InputError(
        f'{row.place}: "{first}" and "{second}" could each be the document. Name one with '
        "--document-column, or repeat that flag if the model was given both."
    )


def _adds_to(row: Row, key: str, is_beside_a_document: bool) -> bool:
    """Says whether a field beside the main one holds text that the model was given."""
    text = _text(row, key)
    if text is None:
        return _matches(PASSAGES, key) and not is_beside_a_document and _holds_passages(row, key)
    if _matches(QUESTION, key) or (_matches(PASSAGES, key) and not is_beside_a_document):
        return bool(text)
    if is_beside_a_document and _name(key) in _INPUTS:
        return bool(text) and asks(text)
    return not _is_label(row, key) or (bool(text) and is_request(text))


def _has_retrieval_context(row: Row, keys: Sequence[str]) -> bool:
    turns = (turn for key in keys for turn in row.turns(key))
    names = [*keys, *(name for turn in turns for name, value in turn.fields.items() if value)]
    return "retrievalcontext" in map(squashed, names)


def _is_label(row: Row, key: str) -> bool:
    """Says whether a field only names something, such as a data set, a file or a link."""
    value = row.value(key, "document")
    return all(map(_is_short_name, value if isinstance(value, list) else [value]))


def _is_short_name(value: Any) -> bool:
    if not isinstance(value, str):
        return is_absent(value) or text_in(value, True) is None
    is_unspaced = not value.isascii() and " " not in value and len(value) > 12  # As Chinese is.
    return len(value) < _LONGEST_LABEL and not is_unspaced and bool(_LABEL.fullmatch(value.strip()))


def _text(row: Row, key: str) -> str | None:
    return text_in(row.value(key, "document"), True)


def _name(key: str) -> str:
    return plain(key.rpartition(".")[2])


def _matches(kind: re.Pattern[str], key: str) -> bool:
    return kind.fullmatch(squashed(key.rpartition(".")[2])) is not None
