"""Decides which field of a row holds a model's answer, when no column has a usual name."""

import re
from collections.abc import Sequence

from factsum_jax.console.errors import InputError
from factsum_jax.corpus import dotted
from factsum_jax.corpus.chats.given import free_fields, is_chat
from factsum_jax.corpus.chats.replies import CHOICES, answers_in, has_finish_reason, replies_in
from factsum_jax.corpus.chats.turns import as_turn
from factsum_jax.corpus.columns import ANSWER, PASSAGES, USUAL, Role, squashed
from factsum_jax.corpus.formats.printed import parsed
from factsum_jax.corpus.row import Row

# This matches "gpt_answer", which may be a model's, and not "gold_answer".
_LIKE_AN_ANSWER = re.compile(
    r"(?!gold|expected|ref|ground|correct|true|ideal|target|human|user|raw|judge|tool|function)"
    r".+(?:response|answer|completion)"
)
# These count only if they hold an API's response. A flattened table has the longer ones.
_RESPONSES = (
    *("result", "message", *CHOICES, "modelOutput", "response.body.choices"),
    *("response.body.output", "result.message.content", "response.candidates", "response.choices"),
)


def settle_answer(
    row: Row, role: Role, preferred: Sequence[str] = (), is_optional: bool = False
) -> None:
    """Settles a role that is still open on the column or chat that holds a model's answer."""
    if row.keys(role, preferred) or not row.columns.is_open(role):
        return
    if is_optional and not row.columns.is_new_layout(row.fields):
        return
    others = USUAL["hypothesis"] if role == "reference" and not is_optional else ()
    key = _by_name(row, role, sorted(others)) or _by_structure(row)
    if key := key or _chat_with_answers(row, is_optional):
        row.columns.settle(role, [key])
        where = f'the assistant\'s turns of "{key}"' if is_chat(row, key) else f'"{key}"'
        row.notes.say(f"the {role} is read from {where}. --{role}-column names another.")


def _by_name(row: Row, role: Role, other_names: Sequence[str]) -> str | None:
    free = {squashed(key): key for key in row.fields if _is_free(row, key)}
    texts = [n for n, key in free.items() if type(row.fields[key]) not in (int, float, bool)]
    texts = texts if not row.has_failed() else list(free)
    # Beside a "response", a plain "answer" or "completion" is the gold one, so sorts last.
    usual = sorted(
        filter(ANSWER.fullmatch, texts), key=lambda n: (n == "answer", n == "completion")
    )
    usual += filter(texts.__contains__, map(squashed, other_names))
    usual += ["result"] * ("result" in texts and any(map(PASSAGES.fullmatch, free)))  # LangChain's.
    rivals = [n for n in texts if _LIKE_AN_ANSWER.fullmatch(n) and n not in usual]
    if role == "hypothesis" and usual[:1] in ([], ["answer"]) and len(usual[:1] + rivals) > 1:
        first, second = (free[name] for name in [*usual[:1], *rivals][:2])
        raise InputError(
            f'{row.place}: "{first}" and "{second}" could each be the hypothesis. Name one with '
            "--hypothesis-column, or repeat it to score each."
        )
    found = usual or rivals * (role == "hypothesis")
    return free[found[0]] if found else None


def _by_structure(row: Row) -> str | None:
    """Finds an API's response in a field, or the text of a row that is itself a response."""
    for path in _RESPONSES:
        is_free = _is_free(row, path) and row.has(path)
        if is_free and replies_in(parsed(dotted.get(row.fields, path)), path):
            return path
    if (turn := as_turn(row.fields)) and turn.role == "assistant":
        return turn.key
    return (
        "text"
        if {"text", "prompt"} <= row.fields.keys() and has_finish_reason(row.fields)
        else None
    )


def _chat_with_answers(row: Row, must_end_with_one: bool) -> str | None:
    """Finds a chat that holds an answer. One that ends on another turn may be a request."""
    scored = row.columns.paths_of("hypothesis")
    for key in free_fields(row):
        if is_chat(row, key) and not any(dotted.lies_in(path, key) for path in scored):
            turns = row.turns(key)
            is_request = must_end_with_one and turns[-1].role != "assistant"
            if answers_in(turns) and not is_request:
                return key
    return None


def _is_free(row: Row, key: str) -> bool:
    """Says whether a field neither holds another role's text, nor lies inside it."""
    paths = (path for role in USUAL for path in row.columns.paths_of(role))
    return not any(dotted.lies_in(path, key) or dotted.lies_in(key, path) for path in paths)
