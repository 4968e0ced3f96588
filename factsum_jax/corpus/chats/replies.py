"""Takes a model's answers out of a chat or an API's response, and says how each one ended."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from factsum_jax.corpus.chats.turns import Turn, as_turn, as_turns, is_commentary, is_tool_call
from factsum_jax.corpus.columns import squashed
from factsum_jax.corpus.texts import (
    answer_text,
    as_json,
    every_text_in,
    is_aside,
    is_tool_result,
    text_in,
    turn_text,
    without_nulls,
)

Ending = Literal["", "failed", "cut_off"]
FAILED: Ending = "failed"
CUT_OFF: Ending = "cut_off"

# These keys are `squashed`. `CHOICES` hold a list of answers to one request.
CHOICES = ("choices", "candidates", "generations", "results", "outputs")
_INSIDE = ("body", "outputbodyjson", "message", "output", "content", "parts")
_TEXTS = ("text", "outputtext", "generation", "completion", "response")
_FINISH_KEYS = ("finishreason", "stopreason", "completionreason", "donereason")
_ERRORS = ("error", "refusal", "incompletedetails", "blockreason", "toolcalls", "functioncall")
# Only an API's own objects have these, and a model's structured answer does not.
_RESPONSE_KEYS = {
    *_FINISH_KEYS,
    *("statuscode", "promptfeedback", "outputbodyjson", "inputtexttokencount", "usagemetadata"),
    *("responsemetadata", "incompletedetails"),
}
_TOO_LONG = {"length", "maxtokens", "maxlength", "modellength", "modelcontextwindowexceeded"}
_REFUSED = {
    *("contentfilter", "contentfiltered", "refusal", "guardrailintervened", "error", "safety"),
    *("recitation", "blocklist", "prohibitedcontent", "spii", "other"),
}
_FINISHED = {"stop", "endturn", "stopsequence", "finish", "complete", "eos", "eostoken", ""}
_NO_RESULT = {"errored", "canceled", "cancelled", "expired", "failed", "error"}
_BATCH_TYPES = {"succeeded", *_NO_RESULT}

NO_REPLY = ()  # The cell of a system that was not asked.
_PLEASANTRY = re.compile(
    r"(?:(?:many |ok(?:ay)?|great|perfect|thanks?|thank you|cheers|hi|hello|hey|(?:good)?bye|there"
    r"|so much|a lot|very much)\W*){1,4}",
    re.I,
)
_NAME_OR_FIGURE = re.compile(r"\d|[\w,] (?!I\b)[A-Z]")
_LONGEST_SMALL_TALK = 100  # Characters.


class Reply(NamedTuple):
    """Holds one answer. A request that failed has an empty one."""

    text: str
    ending: Ending = ""
    path: str = ""  # The dotted path to the text, or to its parts.
    asked: str = ""  # In a conversation, the turn that it answers.


def replies_in(value: Any, path: str) -> list[Reply] | None:
    """Lists every choice of a response, or returns None if the value is no response."""
    if (turns := as_turns(value)) and not any(is_aside(turn.fields) for turn in turns[:1]):
        last = answers_in(turns)[-1:]
        return _of_response(value[last[0]], f"{path}.{last[0]}") if last else None
    if isinstance(value, list):
        if value and all(map(_is_choice, value)):
            return [r for at, one in enumerate(value) for r in _of_response(one, f"{path}.{at}")]
        text = answer_text(value) if any(map(_is_item, value)) else None
        return None if text is None else [Reply(text, "" if text else FAILED, path)]
    return _of_response(value, path) if _is_response(value) else None


def ended(reply: Reply, around: dict[str, Any]) -> Reply:
    """Marks an answer as failed or cut off, if the enclosing object `around` says so."""
    about = {squashed(key): value for key, value in around.items()}
    for metadata in map(about.get, ("responsemetadata", "details")):  # LangChain's, and TGI's.
        reply = ended(reply, metadata) if isinstance(metadata, dict) else reply
    reasons = {squashed(_enum_name(about[key])) for key in _FINISH_KEYS if key in about}
    is_refused = reasons & _REFUSED or about.get("object") == "error"
    is_refused = is_refused or _is_an_error_status(about.get("statuscode"))
    if is_refused or (not reply.text.strip() and (reasons - _FINISHED or _has_error(about))):
        return Reply("", FAILED, reply.path)
    is_incomplete = about.get("status") == "incomplete" and isinstance(about.get("output"), list)
    is_cut_off = reasons & _TOO_LONG or is_incomplete or about.get("incompletedetails")
    return reply._replace(ending=CUT_OFF) if is_cut_off and reply.text.strip() else reply


def has_finish_reason(fields: dict[str, Any]) -> bool:
    return any(squashed(key) in _FINISH_KEYS for key in fields)


def tool_results_in(response: Any) -> Iterator[str]:
    """Yields what the API's own tools found for the model, as far as the response shows it."""
    if is_tool_result(response) or (is_tool_call(response) and response.get("results")):
        yield every_text_in(response.get("content") or response.get("results"))
    elif isinstance(response, dict | list):
        if isinstance(response, dict) and isinstance(cited := response.get("cited_text"), str):
            yield cited
        for inner in response.values() if isinstance(response, dict) else response:
            yield from tool_results_in(inner)


def with_text(content: Any, text: str) -> Any:
    """Returns a message's content with another answer. Its reasoning and tool calls stay."""
    if not isinstance(content, list) or not all(isinstance(part, dict) for part in content):
        return text
    said = [at for at, part in enumerate(content) if text_in(part, False)]
    if not said:
        return content
    first = content[said[0]]
    key = turn.key if (turn := as_turn(first)) else "text" if "text" in first else next(iter(first))
    parts = [*content[: said[0]], first | {key: with_text(first[key], text)}]
    return parts + [part for at, part in enumerate(content) if at > said[0] and at not in said]


def _of_response(response: dict[str, Any], path: str) -> list[Reply]:
    replies = next(_inner_replies(response, path), None) or [Reply("", "", path)]
    return [ended(reply, response) for reply in replies]


def _inner_replies(response: dict[str, Any], path: str) -> Iterator[list[Reply]]:
    """Yields what each key that may hold the answer has, the likeliest first."""
    keys = {squashed(key): key for key in without_nulls(response)}
    if turn := as_turn(response):
        keys = {"content": turn.key} if turn.speaker != "function_call" else {}
    for name in filter(keys.__contains__, (*CHOICES, *_INSIDE, *_TEXTS)):
        value, inner = response.get(keys[name]), f"{path}.{keys[name]}"
        if name in CHOICES and isinstance(value, list) and all(isinstance(v, dict) for v in value):
            yield [r for at, one in enumerate(value) for r in _of_response(one, f"{inner}.{at}")]
        elif isinstance(value, dict):
            is_wrapping = (
                _is_response(value) or "parts" in value or without_nulls(value).keys() <= {"role"}
            )
            yield _of_response(value, inner) if is_wrapping else [Reply(_text(value), "", inner)]
        elif (text := answer_text(value)) is not None:
            has_only_asides = isinstance(value, list) and value and not text
            yield [Reply(text, FAILED if has_only_asides else "", inner)]


def _text(answer: dict[str, Any]) -> str:
    text = text_in(answer, False)
    return as_json(answer) if text is None else text


def _is_response(value: Any) -> bool:
    """Tells an API's own object from a model's structured answer, which may have any keys."""
    if not isinstance(value, dict):
        return isinstance(value, list) and any(map(_is_item, value))
    about = {squashed(key): inner for key, inner in without_nulls(value).items()}
    is_a_message = (turn := as_turn(value)) and turn.role == "assistant" and "speaker" not in about
    if is_a_message or about.get("object") in ("response", "error"):
        return True
    has_an_answer = not about.keys().isdisjoint((*CHOICES, *_INSIDE, *_TEXTS))
    has_prose = " " in every_text_in([inner for key, inner in about.items() if key != "error"])
    is_marked = _RESPONSE_KEYS & about.keys() or str(about.get("type")) in _BATCH_TYPES
    if (is_marked and has_an_answer) or ((is_marked or about.get("error")) and not has_prose):
        return True
    choices = [about[key] for key in CHOICES if isinstance(about.get(key), list)]
    choices = [each for each in choices if each or not has_prose]
    inside = [about[key] for key in _INSIDE if key in about]
    return any(all(map(_is_choice, each)) for each in choices) or any(map(_is_response, inside))


def _is_choice(value: Any) -> bool:
    if not isinstance(value, dict) or "role" in value or _is_item(value):
        return False
    content = value.get("content")
    is_geminis = isinstance(content, dict) and "parts" in content
    is_completion = {"text", "index"} <= value.keys() <= {"text", "index", "logprobs"}
    return is_geminis or is_completion or _is_response(value)


def _is_item(value: Any) -> bool:
    """Says whether a value is a part of one answer, as in OpenAI's Responses API, and no choice."""
    return isinstance(value, dict) and (
        is_aside(value) or (value.get("type") == "message" and "role" in value)
    )


def _has_error(about: dict[str, Any]) -> bool:
    feedback = about.get("promptfeedback")
    is_blocked = isinstance(feedback, dict) and any(
        "lock" in key for key in without_nulls(feedback)
    )
    outcomes = {squashed(str(about.get(key))) for key in ("type", "status")}
    # Vertex AI leaves the response out, and puts its message in the status.
    has_message = "response" in about and not about["response"] and about.get("status")
    return bool(
        any(map(without_nulls(about).get, _ERRORS))
        or is_blocked
        or outcomes & _NO_RESULT
        or has_message
    )


def _is_an_error_status(code: Any) -> bool:
    return re.fullmatch(r"[3-5]\d\d(?:\.0)?", str(code)) is not None


def _enum_name(reason: Any) -> str:
    """Returns the name in a reason that may have been printed as FinishReason.STOP."""
    return reason.rpartition(".")[2] if isinstance(reason, str) else ""


def answers_in(turns: Sequence[Turn]) -> list[int]:
    """Lists the indices of the assistant's turns that are answers.

    Small talk is skipped, unless there is nothing else. So are commentary and tool calls, except in
    the last such turn.
    """
    assistant = [at for at, turn in enumerate(turns) if turn.role == "assistant"]
    steps = {
        at for at in assistant[:-1] if turns[at].calls_a_tool or is_commentary(turns[at].fields)
    }
    return [
        at for at in assistant if at not in steps and not _is_small_talk(turns, at)
    ] or assistant[-1:]


def _is_small_talk(turns: Sequence[Turn], at: int) -> bool:
    """Says whether a turn only greets, or returns a greeting or thanks, and names nothing."""
    text = text_in(turns[at].fields, False) or ""
    if not 0 < len(text) <= _LONGEST_SMALL_TALK or _NAME_OR_FIGURE.search(text):
        return False
    if at == 0 or (at == 1 and turns[0].role == "system"):
        return True
    return bool(_PLEASANTRY.fullmatch((turn_text(turns[at - 1]) or "")[:_LONGEST_SMALL_TALK]))
