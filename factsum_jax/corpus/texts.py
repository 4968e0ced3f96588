"""Finds the text in a field that holds structure: sentences, a model's answer or a conversation."""

import math
import re
from typing import Any

from factsum_jax.corpus.turns import SPEAKER, as_turn, as_turns, said_by

# An object that has only one of these keys just wraps a text, as transformers' pipelines do.
_WRAPPERS = {"summary_text", "generated_text", "translation_text", "summary", "text", "content"}
_NOT_SAID = ("reasoning", "thinking", "redacted_thinking")  # These are types of an answer's parts.
_ABOUT_A_TURN = (*SPEAKER, "id", "name", "type", "status", "tool_call_id")
_STOPPED = re.compile(r"""[.!?…。]['"”’)\]]*\s*\Z""")


def is_absent(value: object) -> bool:
    """Says whether this is how JSON, Parquet or a data frame marks an empty cell."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def text_in(value: Any, is_document: bool) -> str | None:
    """Returns a value's text, or None if it has none, or if some of it would be lost.

    Of a conversation, a document is every turn, and a summary is the last answer.
    """
    if is_absent(value):
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return _of_object(value, is_document)
    if not isinstance(value, list | tuple):
        return None
    turns = as_turns(value)
    if turns and not is_document:
        answer = said_by("assistant", turns)
        return text_in(answer[0].content, False) if answer else None
    texts = [text_in(item, is_document) for item in value]
    if None in texts:
        return None
    if turns:
        return "\n".join(f"{turn.speaker}: {text}" for turn, text in zip(turns, texts, strict=True))
    pieces = [text for text in texts if text]
    if not is_document and any(map(_is_part, value)):  # An API may cut these in mid-sentence.
        return "".join(pieces)
    return "".join([*(text + _gap(text, is_document) for text in pieces[:-1]), *pieces[-1:]])


def holds_several(value: Any) -> bool:
    """Says whether a value lists texts that might each stand alone, unlike an answer's parts."""
    if not isinstance(value, list | tuple) or as_turns(value):
        return False
    return len(value) > 1 and not any(map(_is_part, value))


def _of_object(given: dict[str, Any], is_document: bool) -> str | None:
    if not is_document and (given.get("type") in _NOT_SAID or given.get("thought") is True):
        return ""
    filled = [key for key, inner in given.items() if inner is not None]  # Arrow fills in nulls.
    if turn := as_turn(given):
        key = turn.key
    elif _is_part(given):
        key = "text"
    elif len(filled) == 1 and filled[0] in _WRAPPERS:
        key = filled[0]
    else:
        return None
    others = {name for name in filled if isinstance(given[name], str)} - {key, *_ABOUT_A_TURN}
    if (is_document and others) or not (turn or key in given):
        return None
    return text_in(given.get(key), is_document)


def _is_part(value: Any) -> bool:
    """Says whether a value is one of the parts into which chat APIs divide a message."""
    if not isinstance(value, dict):
        return False
    kinds = ("text", "input_text", "output_text", *_NOT_SAID)
    return value.get("type") in kinds or "thought" in value or "thoughtSignature" in value


def _gap(piece: str, is_document: bool) -> str:
    """Says what follows an item of a list.

    Words run on, and so do a document's sentences. Each of a summary's ends a line, for
    ROUGE-Lsum, and so does a heading or a turn that has no full stop.
    """
    is_word = len(piece.split(maxsplit=1)) < 2
    return " " if is_word or (is_document and _STOPPED.search(piece[-20:])) else "\n"
