"""Finds which of the assistant's turns in a conversation are answers."""

import re
from collections.abc import Sequence

from factsum_jax.corpus.chats.turns import Turn, is_commentary
from factsum_jax.corpus.texts import given_in, text_in

_PLEASANTRY = re.compile(
    r"(?:(?:many |ok(?:ay)?|great|perfect|thanks?|thank you|cheers|hi|hello|hey|(?:good)?bye|there"
    r"|so much|a lot|very much)\W*){1,4}",
    re.I,
)
_NAME_OR_FIGURE = re.compile(r"\d|[\w,] (?!I\b)[A-Z]")
_LONGEST_SMALL_TALK = 100  # Characters.


def answers_in(turns: Sequence[Turn]) -> list[int]:
    """Lists the places of the answers.

    Small talk is none, unless there is nothing else. A turn that comments, or calls a tool, is only
    a step towards one, unless it is the last.
    """
    own = [at for at, turn in enumerate(turns) if turn.role == "assistant"]
    steps = {at for at in own[:-1] if turns[at].calls_a_tool or is_commentary(turns[at].fields)}
    return [at for at in own if at not in steps and not _is_small_talk(turns, at)] or own[-1:]


def _is_small_talk(turns: Sequence[Turn], at: int) -> bool:
    """Says whether a turn only greets, or returns a greeting or thanks, and names nothing."""
    text = text_in(turns[at].fields, False) or ""
    if not 0 < len(text) <= _LONGEST_SMALL_TALK or _NAME_OR_FIGURE.search(text):
        return False
    if at == 0 or (at == 1 and turns[0].role == "system"):
        return True
    return bool(_PLEASANTRY.fullmatch((given_in(turns[at - 1]) or "")[:_LONGEST_SMALL_TALK]))
