"""Reads the turns of a conversation, as chat APIs and chat corpora store them."""

from typing import Any, NamedTuple

SPEAKER, _CONTENT = ("role", "from", "speaker"), ("content", "value", "parts", "text")
_ROLES = {"user": "user", "human": "user", "system": "system", "developer": "system"}
_ROLES |= dict.fromkeys(["assistant", "gpt", "model", "bot"], "assistant")


class Turn(NamedTuple):
    speaker: str
    fields: dict[str, Any]
    key: str  # This field holds what was said.

    @property
    def role(self) -> str | None:
        return _ROLES.get(self.speaker.strip().lower())

    @property
    def content(self) -> Any:
        return self.fields.get(self.key)


def as_turn(value: Any) -> Turn | None:
    if not isinstance(value, dict):
        return None
    speaker = next((value[key] for key in SPEAKER if isinstance(value.get(key), str)), None)
    key = next((key for key in _CONTENT if key in value), None)
    if key == "parts":
        speaker = speaker or "user"  # Gemini lets a lone turn leave its role out.
    if "tool_calls" in value:
        key = key or "content"
    return Turn(speaker, value, key) if speaker and key else None


def as_turns(value: Any) -> list[Turn]:
    """Returns a conversation's turns, or none if the value is no conversation."""
    if not isinstance(value, list):
        return []
    turns = [turn for item in value if (turn := as_turn(item))]
    return turns if len(turns) == len(value) else []


def said_by(role: str, turns: list[Turn]) -> list[Turn]:
    """Picks a role's turns. The assistant's is its answer: the turn that ends the conversation."""
    return [turn for turn in (turns[-1:] if role == "assistant" else turns) if turn.role == role]
