"""Follows a dotted path, such as `response.choices.0.text`, into the structure of a row.

A step is a key, a list index, or a role in a conversation, as in `messages.user`.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from copy import deepcopy
from typing import Any

from factsum_jax.corpus.chats.turns import as_turns, turns_of
from factsum_jax.corpus.columns import find_field, plain
from factsum_jax.corpus.formats.printed import parsed

_BRACKETED = re.compile(r"\[(-?\d+)\]")
_INDEX = re.compile(r"-?\d{1,9}")

_Slot = tuple[Any, str | int]  # A list or a dict, and an index or key.


def split(path: str, fields: Collection[str]) -> tuple[str, list[str]] | None:
    """Returns the field that a path starts at, and the steps that follow it.

    A flattened table has dots in its column names, so the longest name wins.
    """
    if key := find_field(path, fields):
        return key, []
    steps = _BRACKETED.sub(r".\1", path).split(".")
    for cut in range(len(steps) - 1, 0, -1):
        if key := find_field(".".join(steps[:cut]), fields):
            return key, steps[cut:]
    return None


def get(fields: dict[str, Any], path: str) -> Any:
    """Returns the value at a path, or None after a null. A wrong step raises LookupError."""
    values = [holder[at] for holder, at in _slots(fields, path, copy=False)]
    return values[0] if len(values) == 1 else values or None


def objects_along(fields: dict[str, Any], path: str) -> list[dict[str, Any]]:
    """Lists the objects that a path leads through, from the innermost to the row itself.

    In a flattened table, "a.x" and "a.y" count as the object "a".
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
    if isinstance(value, dict) and (key := find_field(step, value)):
        return [(value, key)]
    if isinstance(value, list) and _INDEX.fullmatch(step):
        return [(value, range(len(value))[int(step)])] if value else []
    if step in ("user", "assistant", "system") and (turns := as_turns(value)):
        return [
            (turn.fields, turn.key) for turn in turns_of(step, turns) if turn.key in turn.fields
        ]
    raise LookupError(step)


def lies_in(path: str, key: str) -> bool:
    """Says whether a path leads to a field, or into it."""
    return f"{plain(path)}.".startswith((f"{plain(key)}.", f"{plain(key)}["))
