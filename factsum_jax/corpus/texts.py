"""Finds the text in a field that holds structure: sentences, a model's answer or a conversation."""

import math
import re
from typing import Any

from factsum_jax.corpus.turns import as_turn, as_turns, said_by

# An object that has only one of these keys just wraps a text, as transformers' pipelines do.
_WRAPPERS = {"summary_text", "generated_text", "translation_text", "summary", "text", "content"}
_NOT_SAID = ("reasoning", "thinking", "redacted_thinking")  # These are types of an answer's parts.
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
    return "".join([*(text + _gap(text, is_document) for text in pieces[:-1]), *pieces[-1:]])


def holds_several(value: Any) -> bool:
    """Says whether a value lists texts that might each stand alone, unlike an answer's parts."""
    if not isinstance(value, list | tuple) or as_turns(value):
        return False
    return len(value) > 1 and not any(isinstance(item, dict) and _is_part(item) for item in value)


def _of_object(value: dict[str, Any], is_document: bool) -> str | None:
    if value.get("type") in _NOT_SAID or value.get("thought") is True:
        return ""
    if turn := as_turn(value):
        return text_in(turn.content, is_document)
    if _is_part(value):
        return text_in(value["text"], is_document) if "text" in value else None
    if len(value) == 1 and (key := next(iter(value))) in _WRAPPERS:
        return text_in(value[key], is_document)
    return None


def _is_part(value: dict[str, Any]) -> bool:
    kinds = ("text", "input_text", "output_text", *_NOT_SAID)
    return value.get("type") in kinds or not value.keys().isdisjoint(
        ["thought", "thoughtSignature"]
    )


def _gap(piece: str, is_document: bool) -> str:
    """Says what follows an item of a list.

    Words run on, and so do a document's sentences. Each of a summary's ends a line, for
    ROUGE-Lsum, and so does a heading or a turn that has no full stop.
    """
    is_word = len(piece.split(maxsplit=1)) < 2
    return " " if is_word or (is_document and _STOPPED.search(piece[-20:])) else "\n"
