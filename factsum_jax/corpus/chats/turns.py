"""Reads the turns of a conversation, as chat APIs and chat corpora store them."""

from typing import Any, NamedTuple

_SPEAKER, _CONTENT = ("role", "from", "speaker"), ("content", "value", "parts", "text")
_SPEAKERS = {
    "user": "user human",
    "system": "system developer",
    "assistant": "assistant gpt model bot chatbot ai function_call",
    "tool": "tool function ipython observation function_response",
}
_ROLES = {speaker: role for role, speakers in _SPEAKERS.items() for speaker in speakers.split()}
# OpenAI's Responses API lists these items among the turns. Each has a speaker and a text's key.
_ITEMS = {
    "function_call": ("function_call", "content"),
    "function_call_output": ("tool", "output"),
    "reasoning": ("function_call", ""),
}
_CALLS = ("tool_calls", "function_call", "functionCall", "toolUse")


class Turn(NamedTuple):
    speaker: str
    fields: dict[str, Any]
    key: str  # The field that holds the content.

    @property
    def role(self) -> str | None:
        return _ROLES.get(self.speaker.strip().lower())

    @property
    def content(self) -> Any:
        return self.fields.get(self.key)

    @property
    def calls_a_tool(self) -> bool:
        parts = self.content if isinstance(self.content, list) else []
        return self.speaker == "function_call" or any(map(is_tool_call, [self.fields, *parts]))


def is_tool_call(value: Any) -> bool:
    """Says whether a message, or a part of one, asks for a tool to be run."""
    if not isinstance(value, dict):
        return False
    kind = str(value.get("type"))
    is_hosted = kind.endswith("_call") and {"id", "status"} <= value.keys()
    return any(map(value.get, _CALLS)) or is_hosted or kind.endswith(("tool_use", "function_call"))


def is_commentary(message: dict[str, Any]) -> bool:
    kinds = message.get("phase"), message.get("channel")
    return "role" in message and ("commentary" in kinds or "analysis" in kinds)


def as_turn(value: Any) -> Turn | None:
    if not isinstance(value, dict):
        return None
    kind = str(value.get("type"))
    if kind in _ITEMS:
        return Turn(_ITEMS[kind][0], value, _ITEMS[kind][1])
    speaker = next((value[key] for key in _SPEAKER if isinstance(value.get(key), str)), None)
    key = next((key for key in _CONTENT if key in value), None)
    if key == "parts":
        speaker = speaker or "user"  # Gemini lets a lone turn leave its role out.
    elif key == "content" and kind in _ROLES:
        speaker = speaker or kind  # LangChain and ragas call the role a type.
    if "tool_calls" in value:
        key = key or "content"
    return Turn(speaker, value, key) if speaker and key else None


def as_turns(value: Any) -> list[Turn]:
    """Returns a conversation's turns, or none if the value is no conversation."""
    if not isinstance(value, list):
        return []
    turns = [turn for item in value if (turn := as_turn(item))]
    return turns if len(turns) == len(value) else []


def turns_of(role: str, turns: list[Turn]) -> list[Turn]:
    """Lists a role's turns. For the assistant, it lists only the last."""
    found = [turn for turn in turns if turn.role == role]
    return found[-1:] if role == "assistant" else found
