"""Knows where chat corpora and batch APIs keep a prompt, its answer and any failure."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from factsum_jax.corpus import dotted
from factsum_jax.corpus.columns import USUAL, Role, plain
from factsum_jax.corpus.printed import parsed
from factsum_jax.corpus.texts import is_absent, text_in
from factsum_jax.corpus.turns import as_turns

_CHATS = (
    "messages",
    "conversations",  # ShareGPT
    "conversation",
    "body.messages",  # OpenAI's batch input
    "params.messages",  # Anthropic's
    "request.contents",  # Gemini's
)
_ANSWERS = (
    "response.body.choices.0.message.content",  # OpenAI's batch output, and vLLM's
    "response.body.choices.0.text",
    "response.body.output",
    "result.message.content",  # Anthropic's
    "response.candidates.0.content.parts",  # Gemini's
    "response.choices.0.message.content",
    "choices.0.message.content",
    *(f"{chat}.assistant" for chat in _CHATS),
)
_PATHS: dict[Role, tuple[str, ...]] = {
    "document": (*(f"{chat}.user" for chat in _CHATS), "body.input", "prompt.user", "prompt"),
    "hypothesis": ("response", "generated_response", "model_response", "completion", *_ANSWERS),
    "reference": (*_ANSWERS, "completion", "response"),
}
_SUMMARIES = USUAL["reference"] | USUAL["hypothesis"]
_ERRORS = (
    "error",
    "response.body.error",
    "response.body.choices.0.message.refusal",
    "response.body.incomplete_details",
    "response.promptFeedback.blockReason",
)
# A request went wrong if one of these fields has any other value than its own.
_OUTCOMES = {
    "response.status_code": "200",
    "response.body.choices.0.finish_reason": "stop",
    "result.type": "succeeded",
    "result.message.stop_reason": "end_turn",
    "response.candidates.0.finishReason": "STOP",
}


def paths_for(role: Role, fields: dict[str, Any]) -> Iterator[str]:
    """Yields the usual paths that lead to some text in this row, and then those to an empty one."""
    texts = {path: text_in(_at(fields, path), role == "document") for path in _PATHS[role]}
    yield from filter(texts.get, texts)
    yield from (p for p in texts if texts[p] == "" and "." in p and dotted.reaches(fields, p))


def dialogue_in(fields: dict[str, Any]) -> str | None:
    """Finds a conversation that is itself the document: a long one, beside a column's summary."""
    if _SUMMARIES.isdisjoint(map(plain, fields)):
        return None
    for chat in _CHATS:
        earlier = as_turns(parsed(_at(fields, chat)))[:-1]
        if any(turn.role not in ("user", "system") for turn in earlier):
            return chat
    return None


def id_names(fields: dict[str, Any]) -> Sequence[str]:
    """Prefers `custom_id` in a batch's output, whose own `id` is new, or if there is no other."""
    names = set(map(plain, fields))
    is_output = {"response", "error"} <= names or "response.status_code" in names
    return ["custom_id"] if "custom_id" in names and (is_output or not names & USUAL["id"]) else []


def reports_failure(fields: dict[str, Any]) -> bool:
    """Says whether a row with no answer gives a reason, in any way that a batch API writes one."""
    if any(_at(fields, path) for path in _ERRORS):
        return True
    if "response" in fields and not fields["response"] and fields.get("status"):  # Vertex AI's.
        return True
    outcomes = ((_at(fields, path), usual) for path, usual in _OUTCOMES.items())
    return any(found and str(found).removesuffix(".0") != usual for found, usual in outcomes)


def _at(fields: dict[str, Any], path: str) -> Any:
    with suppress(LookupError):
        if not is_absent(value := dotted.get(fields, path)):
            return value
    return None
