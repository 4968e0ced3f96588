"""Follows a dotted path, such as `response.choices.0.text`, into the structure of a row.

A step is a key, a place in a list, or a role in a conversation, as in `messages.user`.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from copy import deepcopy
from typing import Any

from factsum_jax.corpus.chats.turns import as_turns, said_by
from factsum_jax.corpus.columns import plain, spelling
from factsum_jax.corpus.formats.printed import parsed

_BRACKETED = re.compile(r"\[(-?\d+)\]")
_PLACE = re.compile(r"-?\d{1,9}")

_Slot = tuple[Any, str | int]  # A list or an object, and a place in it.


def split(path: str, fields: Collection[str]) -> tuple[str, list[str]] | None:
    """Returns the field that a path starts at, and the steps that follow it.

    A flattened table has dots in its columns' own names, so the longest name wins.
    """
    if key := spelling(path, fields):
        return key, []
    steps = _BRACKETED.sub(r".\1", path).split(".")
    for cut in range(len(steps) - 1, 0, -1):
        if key := spelling(".".join(steps[:cut]), fields):
            return key, steps[cut:]
    return None


def get(fields: dict[str, Any], path: str) -> Any:
    """Returns what a path leads to. A null on the way gives None, and a wrong step LookupError."""
    values = [holder[at] for holder, at in _slots(fields, path, copy=False)]
    return values[0] if len(values) == 1 else values or None


def objects_along(fields: dict[str, Any], path: str) -> list[dict[str, Any]]:
    """Lists the objects that a path leads through, from the innermost to the row itself.

    In a flattened table, the columns whose names start alike are one object.
    """
    steps, found = _BRACKETED.sub(r".\1", path).split("."), [fields]
    for start in (".".join(steps[:cut]) for cut in range(1, len(steps))):
        inside = {k[len(start) + 1 :]: v for k, v in fields.items() if k.startswith(f"{start}.")}
        with suppress(LookupError):
            inside = parsed(get(fields, start))
        found += [inside] * isinstance(inside, dict)
    return found[::-1]


def replaced(fields: dict[str, Any], path: str, text: Any) -> dict[str, Any]:
    """Returns a copy of a row's fields, with a text, or its parts, at the path."""
    fields = dict(fields)
    for number, (holder, at) in enumerate(_slots(fields, path, copy=True)):
        holder[at] = "" if number else text
    return fields


def _slots(fields: dict[str, Any], path: str, copy: bool) -> list[_Slot]:
    if not (start := split(path, fields)):
        raise LookupError(path)
    slots: list[_Slot] = [(fields, start[0])]
    for step in start[1]:
        if len(slots) > 1:
            raise LookupError(path)
        if not slots or (value := slots[0][0][slots[0][1]]) in (None, ""):
            return []
        value = parsed(value)
        if copy:
            slots[0][0][slots[0][1]] = value = deepcopy(value)
        slots = _step(value, step)
    return slots


def _step(value: Any, step: str) -> list[_Slot]:
    if isinstance(value, dict) and (key := spelling(step, value)):
        return [(value, key)]
    if isinstance(value, list) and _PLACE.fullmatch(step):
        return [(value, range(len(value))[int(step)])] if value else []
    if step in ("user", "assistant", "system") and (turns := as_turns(value)):
        return [(turn.fields, turn.key) for turn in said_by(step, turns) if turn.key in turn.fields]
    raise LookupError(step)


def lies_in(path: str, key: str) -> bool:
    """Says whether a path leads to a field, or into it."""
    return f"{plain(path)}.".startswith((f"{plain(key)}.", f"{plain(key)}["))
