"""Knows where chat corpora and batch APIs keep a prompt, its answer and any failure."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from factsum_jax.corpus import dotted
from factsum_jax.corpus.columns import Role
from factsum_jax.corpus.texts import is_absent, text_in

REQUEST_IDS = ("custom_id", "id")  # A batch API's own `id` is new for each request.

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
    "hypothesis": (*_ANSWERS, "response", "completion"),
    "reference": (*_ANSWERS, "completion", "response"),
}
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
    """Yields the usual paths that lead to some text in this row."""
    return (path for path in _PATHS[role] if text_in(_at(fields, path), True))


def reports_failure(fields: dict[str, Any]) -> bool:
    """Says whether a row with no answer gives a reason, in any way that a batch API writes one."""
    return any(_at(fields, path) for path in _ERRORS) or any(
        (outcome := _at(fields, path)) and str(outcome).removesuffix(".0") != usual
        for path, usual in _OUTCOMES.items()
    )


def _at(fields: dict[str, Any], path: str) -> Any:
    with suppress(LookupError):
        if not is_absent(value := dotted.get(fields, path)):
            return value
    return None
