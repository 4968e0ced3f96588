"""Reads a row as exchanges: what a model was given, and what it answered."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.corpus import dotted
from factsum_jax.corpus.chats.given import is_chat, kind_of, text_given
from factsum_jax.corpus.chats.prompts import Exchange, Kind, Piece
from factsum_jax.corpus.chats.replies import (
    FAILED,
    NO_REPLY,
    Reply,
    answers_in,
    ended,
    replies_in,
    tool_results_in,
)
from factsum_jax.corpus.chats.turns import Turn, as_turns
from factsum_jax.corpus.columns import PASSAGES, USUAL, plain, squashed
from factsum_jax.corpus.formats.printed import parsed
from factsum_jax.corpus.row import MAX_DOCUMENT, MAX_SUMMARY, Row, check_text
from factsum_jax.corpus.texts import (
    answer_text,
    as_json,
    holds_several,
    is_tool_result,
    text_in,
    turn_text,
)

MAX_CONVERSATION = 50_000_000  # Characters, over the sources of all of one row's answers.

# A list holds several sampled answers if it has one of these names, or its items one of these keys.
_SAMPLES = "responses", "completions", "generations"
_PIPELINE_KEYS = {"summary_text", "generated_text"}
_RECORD_TEXTS = ("text", "content", "output", "response")


def exchanges_in(row: Row, documents: Sequence[str], answers: Sequence[str]) -> list[Exchange]:
    """Lists a row's exchanges: one for each choice, or for each answer of a conversation.

    `documents` are the fields that hold the source, and `answers` has a field for each system.
    """
    if len(answers) == 1 and _is_a_conversation(row, answers[0], documents):
        return list(_conversation(row, documents, answers[0]))
    given = [piece for key in documents for piece in _pieces(row, key)]
    for key in answers:
        if holds_an_answer(row, key):
            found = tool_results_in(parsed(row.value(key, "hypothesis")))
            given += (Piece(text, "retrieved") for text in found)
    _check_length(row, given)
    choices = zip_longest(*(replies_of(row, key) for key in answers))
    return [Exchange(given, replies) for replies in choices] or [Exchange(given)]


def holds_an_answer(row: Row, key: str) -> bool:
    """Says whether a field holds a conversation or an API's response, and not a bare text."""
    value = row.value(key, "hypothesis")
    return bool(as_turns(value) or replies_in(parsed(value), key))


def _is_a_conversation(row: Row, key: str, documents: Sequence[str]) -> bool:
    """Says whether a field is a chat with answers, and not a pipeline's echo of its prompt."""
    is_whole = key in documents or is_chat(row, key) or plain(key) == "completion"
    turns = row.turns(key) if is_whole else []
    return bool(turns) and (key in documents or bool(answers_in(turns)))


def _conversation(row: Row, documents: Sequence[str], chat: str) -> Iterator[Exchange]:
    """Yields each answer with the turns before it. The model's turns are no evidence."""
    turns = row.turns(chat)
    answers, characters = set(answers_in(turns)), 0
    last = max(answers, default=None)
    given = [piece for key in documents if key != chat for piece in _pieces(row, key)]
    for at, turn in enumerate(turns):
        given += _passages_of(row, chat, turn)
        if turn.role == "tool" or (turn.role != "assistant" and chat in documents):
            given += _of_turn(row, chat, turn)
        elif at in answers:
            characters += _check_length(row, given)
            if characters > MAX_CONVERSATION:
                raise InputError(
                    f"{row.place}: the turns before its answers add up to over "
                    f"{MAX_CONVERSATION:,} characters. Split the conversation."
                )
            (reply,) = replies_in([turn.fields], "") or [Reply("", FAILED)]
            path, asked = f"{chat}.{at}.{turn.key}", turn_text(turns[at - 1]) if at else ""
            reply = _checked(row, chat, reply._replace(path=path, asked=asked or ""))
            yield Exchange(tuple(given), [ended(reply, row.fields) if at == last else reply])
    if not answers:
        yield Exchange(given, [ended(Reply(""), row.fields)])


def _pieces(row: Row, key: str) -> list[Piece]:
    turns, kind = row.turns(key), kind_of(row, key)
    summaries = (*row.columns.paths_of("hypothesis"), *row.columns.paths_of("reference"))
    if turns and any(dotted.lies_in(path, key) for path in summaries):  # The answer is in it.
        turns = turns[: max(answers_in(turns), default=None)]
    elif not (turns and kind == "prompt"):
        return [Piece(text_given(row, key), kind)]
    elif _is_dialogue(row, turns):
        is_among_people = not all(turn.role for turn in turns)
        return [Piece(text_given(row, key), "document" if is_among_people else kind)]
    pieces = []
    for turn in turns:  # The model's turns are no evidence.
        pieces += _passages_of(row, key, turn)
        pieces += _of_turn(row, key, turn) if turn.role != "assistant" else ()
    return pieces


def _is_dialogue(row: Row, turns: Sequence[Turn]) -> bool:
    """Says whether a conversation is itself what is summarised, and not a request's history."""
    roles = {turn.role for turn in turns}
    has_a_summary = any(
        plain(key) in USUAL["reference"] | USUAL["hypothesis"] for key in row.fields
    )
    is_the_document = has_a_summary or row.columns.is_named("document")
    uses_tools = "tool" in roles or any(turn.calls_a_tool for turn in turns)
    return None in roles or ("assistant" in roles and is_the_document and not uses_tools)


def _of_turn(row: Row, key: str, turn: Turn) -> list[Piece]:
    def piece(value: Any, is_retrieved: bool) -> Piece:
        kind: Kind = "system" if turn.role == "system" else "prompt"
        text = row.text_of(value, key, MAX_DOCUMENT, "document")
        return Piece(text, "retrieved" if is_retrieved else kind)

    parts = turn.content if isinstance(turn.content, list) else []
    if turn.role != "tool" and any(map(is_tool_result, parts)):
        return [piece(part, is_tool_result(part)) for part in parts]
    text = turn_text(turn)
    return [piece(turn.content if text is None else text, turn.role == "tool")]


def _passages_of(row: Row, key: str, turn: Turn) -> list[Piece]:
    """Returns what was retrieved for one turn, if the turn has a field for that."""
    found = (value for name, value in turn.fields.items() if PASSAGES.fullmatch(squashed(name)))
    texts = (row.text_of(value, key, MAX_DOCUMENT, "document") for value in found if value)
    return [Piece(text, "retrieved") for text in texts]


def replies_of(row: Row, key: str) -> list[Reply]:
    """Lists the answers in one field of a row: usually one, but a response may have choices."""
    if (value := row.value(key, "hypothesis")) is NO_REPLY:
        return []
    replies, structure = replies_in(parsed(value), key), value if row.is_typed else parsed(value)
    if not replies and _may_be_a_record(structure) and not row.columns.is_named("hypothesis"):
        part = next(name for name in _RECORD_TEXTS if name in structure)
        raise InputError(
            f'{row.place}: "{key}" may be the answer, or a record of one. Pass --hypothesis-column '
            f"{key} to score every field of it, or --hypothesis-column {key}.{part}."
        )
    replies = replies or _bare_replies(row, key, value)
    for around in dotted.objects_along(row.fields, key):
        replies = [ended(reply, around) for reply in replies]
    return [_checked(row, key, reply) for reply in replies]


def _bare_replies(row: Row, key: str, value: Any) -> list[Reply]:
    """Reads an answer that came without an API's wrapping: a text, a list or an object."""
    if holds_several(value) and None not in (texts := [text_in(each, False) for each in value]):
        keys = {name for each in value if isinstance(each, dict) for name in each}
        if key.endswith((".parts", ".content")) and keys:
            return [Reply(answer_text(value) or "", "", key)]
        if squashed(key) in _SAMPLES or keys & _PIPELINE_KEYS:
            return [Reply(text or "", "", f"{key}.{at}") for at, text in enumerate(texts)]
    if text_in(value, False) is None and isinstance(value, dict | list):
        row.notes.say(f'every field of "{key}" is scored. A dotted path names just one.')
        return [Reply(as_json(value), "", key)]
    if holds_several(value) and not row.lists_sentences:
        row.notes.say(
            f'a list in "{key}" is read as the sentences of one summary. To score only its first '
            f"item, pass --hypothesis-column {key}.0."
        )
    return [Reply(row.text_of(value, key, MAX_SUMMARY, "hypothesis"), "", key)]


def _may_be_a_record(value: Any) -> bool:
    return isinstance(value, dict) and "model" in value and any(map(value.get, _RECORD_TEXTS))


def _checked(row: Row, key: str, reply: Reply) -> Reply:
    return reply._replace(text=check_text(reply.text, MAX_SUMMARY, f'{row.place}: "{key}"'))


def _check_length(row: Row, given: Sequence[Piece]) -> int:
    if (characters := sum(len(piece.text) for piece in given)) > MAX_DOCUMENT:
        raise InputError(
            f"{row.place}: the source has {characters:,} characters, and the limit is "
            f"{MAX_DOCUMENT:,}. Shorten or split it."
        )
    return characters
