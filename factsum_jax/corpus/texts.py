"""Finds the text in a field that holds structure: sentences, passages or a message's parts."""

import json
import math
import re
from itertools import groupby
from typing import Any

from factsum_jax.corpus.chats.turns import (
    Turn,
    as_turn,
    as_turns,
    is_commentary,
    is_tool_call,
    turns_of,
)

BETWEEN_PASSAGES = "\n\n"

# An object that has only one of these keys just wraps a text, as transformers' pipelines do.
_WRAPPERS = {"summary_text", "generated_text", "translation_text", "summary", "text", "content"}
# The types, and the keys, that mark a message's part as not its answer.
_ASIDE_TYPES = ("reasoning", "thinking", "redacted_thinking", "refusal")
_ASIDE_KEYS = ("reasoningContent", "executableCode", "executable_code", "cachePoint")
_TOOL_RESULTS = {
    "functionResponse": "response",
    "function_response": "response",
    "toolResult": "content",
}
# A retrieved passage has its text under one of these keys, perhaps in a further object.
_PASSAGE = re.compile(
    r"(?:page_?|chunk_|passage_|doc_|raw_)?(?:text|contents?)|passage|chunk|snippet|body|context"
    r"|document|node|kwargs|_source|payload|text_resource|data",
    re.I,
)
_METADATA = re.compile(
    r"(?:^|_)(?:id|uuid|source|ur[li]|link|path|file(?:name)?|hash|score|rank|page|index|idx|lc"
    r"|distance|similarity|relevance|position|offset|start|end|tokens|version|keys|ids)_?$"
    r"|(?:type|template|separator|class_name|status|role)$|^encrypted|(?-i:[a-z]Id)$",
    re.I,
)
_ENDS_SENTENCE = re.compile(r"""[.!?…。]['"”’)\]]*\s*\Z""")


def is_absent(value: object) -> bool:
    """Says whether this is how JSON, Parquet or a data frame marks an empty cell."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    """Drops an object's nulls, which Arrow and the APIs' SDKs fill in."""
    return {key: value for key, value in fields.items() if not is_absent(value)}


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def text_in(value: Any, is_document: bool) -> str | None:
    """Returns a value's text, or None if it has none, or if some of it would be lost.

    A conversation gives every turn if `is_document`, and otherwise its last answer.
    """
    if is_absent(value):
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return _of_passage(value) if is_document else _of_summary(value)
    if not isinstance(value, list | tuple):
        return None
    if not is_document and any(map(_is_part, value)):
        return answer_text(value)
    turns = as_turns(value)
    if turns and not is_document:
        answer = turns_of("assistant", turns)
        return answer_text(answer[0].content) if answer else None
    texts = list(map(turn_text, turns)) or [text_in(item, is_document) for item in value]
    if None in texts:
        return None
    if turns:
        return "\n".join(f"{turn.speaker}: {text}" for turn, text in zip(turns, texts, strict=True))
    pieces = [text for text in texts if text]
    if is_document and any(isinstance(item, dict) and len(item) > 1 for item in value):
        return BETWEEN_PASSAGES.join(pieces)
    return "".join([*(text + _separator(text, is_document) for text in pieces[:-1]), *pieces[-1:]])


def every_text_in(value: Any) -> str:
    """Returns all the strings in any structure, but for such fields as ids and links."""
    if isinstance(value, dict):
        value = [inner for key, inner in value.items() if not _METADATA.search(key)]
    if isinstance(value, list | tuple):
        return "\n".join(filter(None, map(every_text_in, value)))
    return value if isinstance(value, str) else ""


def answer_text(content: Any) -> str | None:
    """Returns the answer in a message's content, without reasoning, commentary or tool calls.

    An API may cut a text into parts in mid-word, so neighbouring parts are joined as they are.
    """
    if not isinstance(content, list):
        return text_in(content, False)
    texts = [text_in(part, False) for part in content]
    if None in texts:
        return None
    messages = (BETWEEN_PASSAGES * bool(as_turn(part)) for part in content)
    pieces = [text and gap + text for text, gap in zip(texts, messages, strict=True)]
    runs = ("".join(filter(None, run)) for has_text, run in groupby(pieces, bool) if has_text)
    return BETWEEN_PASSAGES.join(run.removeprefix(BETWEEN_PASSAGES) for run in runs)


def turn_text(turn: Turn) -> str | None:
    """Returns the text that a turn gives a model to read."""
    return _of_result(turn.content) if turn.role == "tool" else text_in(turn.content, True)


def holds_several(value: Any) -> bool:
    """Says whether a value lists texts that might each stand alone, unlike an answer's parts."""
    if not isinstance(value, list | tuple) or as_turns(value):
        return False
    return len(value) > 1 and not any(map(_is_part, value))


def is_tool_result(part: Any) -> bool:
    """Says whether a part of a message was fetched or attached, and not written as a prompt."""
    if not isinstance(part, dict):
        return False
    kind = str(part.get("type"))
    is_attached = kind in ("document", "search_result") and "source" in part
    return is_attached or kind.endswith("tool_result") or any(map(part.get, _TOOL_RESULTS))


def is_aside(part: dict[str, Any]) -> bool:
    """Says whether a part of a model's message is reasoning, commentary, a refusal or a call."""
    is_call = is_tool_call(part) and "role" not in part
    is_thought = part.get("type") in _ASIDE_TYPES or part.get("thought") is True
    return is_call or is_thought or is_commentary(part) or any(map(part.get, _ASIDE_KEYS))


def _of_summary(given: dict[str, Any]) -> str | None:
    if is_aside(given) or is_tool_result(given):
        return ""
    if (turn := as_turn(given)) and turn.role and "role" in given:
        return answer_text(turn.content)
    if _is_part(given):
        return text_in(given.get("text"), False)
    (key, *others) = without_nulls(given) or [""]
    return text_in(given[key], False) if key in _WRAPPERS and not others else None


def _of_passage(given: dict[str, Any]) -> str | None:
    """Returns a passage's text and such fields as its title, but not its id, score or metadata."""
    given = without_nulls(given)
    if is_aside(given):
        return ""
    for key, inner in _TOOL_RESULTS.items():
        if isinstance(given.get(key), dict):
            return _of_result(given[key].get(inner))
    if given.get("type") == "tool_result":
        return _of_result(given.get("content"))
    if [*given] == ["json"]:
        return as_json(given["json"])
    if isinstance(source := given.get("source"), dict):  # Anthropic's API attaches a document so.
        if source.get("type") not in ("text", "content"):
            return None
        given = given | source
    keys = [key for key in given if _PASSAGE.fullmatch(key) or key in (*_WRAPPERS, "parts")]
    texts = [text_in(given[key], True) for key in keys]
    if all(text is None for text in texts):
        return None
    others = {k: v for k, v in given.items() if k not in keys and not _METADATA.search(k)}
    headings = (
        f"{key}: {value}" if type(value) in (int, float) else every_text_in(value)
        for key, value in others.items()
        if not isinstance(value, dict)
    )
    return BETWEEN_PASSAGES.join(dict.fromkeys(filter(None, [*headings, *texts])))


def _of_result(result: Any) -> str | None:
    """Returns what a tool gave back. The model saw every field of it."""
    if isinstance(result, list) and all(map(_is_block, result)):
        return text_in(result, True)
    return text_in(result, True) if isinstance(result, str | None) else as_json(result)


def _is_block(value: Any) -> bool:
    is_bare = isinstance(value, dict) and [*value] in (["text"], ["json"])
    return is_bare or _is_part(value) or is_tool_result(value)


def _is_part(value: Any) -> bool:
    """Says whether a value is one of the parts into which chat APIs divide a message."""
    if not isinstance(value, dict):
        return False
    kind = value.get("type")
    has_only_text = {k for k, v in value.items() if isinstance(v, str)} <= {"type", "text", "id"}
    is_text = kind in ("text", "input_text", "output_text") and has_only_text
    is_text = is_text or (kind == "message" and "role" in value)
    is_geminis = "thoughtSignature" in value or {"thought", "thought_signature"} <= value.keys()
    return is_text or is_geminis or is_aside(value)


def _separator(piece: str, is_document: bool) -> str:
    """Returns what follows a list's item when the items are joined.

    A space follows a word, or a document's sentence. A newline follows a summary's sentence, for
    ROUGE-Lsum, and a heading or turn with no full stop.
    """
    is_word = len(piece.split(maxsplit=1)) < 2
    return " " if is_word or (is_document and _ENDS_SENTENCE.search(piece[-20:])) else "\n"
