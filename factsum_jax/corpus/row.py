"""A `Row` is one row of a user's file, in any format. Its errors say exactly where it is."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.columns import Columns, Role, spelling

Id = str | int


@dataclass(frozen=True)
class Row:
    fields: dict[str, Any]
    number: int  # From 1, not counting blank rows.
    place: str  # The file and row, for messages.
    columns: Columns

    def keys(self, role: Role, own: Sequence[str] = (), required: bool = False) -> list[str]:
        """Lists the fields that play `role`."""
        try:
            names = self.columns.names(role, self.fields, own or [role])
            keys = [spelling(name, self.fields) for name in names]
        except InputError as error:
            raise InputError(f"{self.place}: {error}") from None
        if required and (not keys or None in keys):
            name = names[keys.index(None)] if keys else (own or [role])[0]
            present = ", ".join(list(self.fields)[:12]) or "none"
            raise InputError(
                f'{self.place}: there is no "{name}" field (its fields: {present}). '
                f"Add it, or name the field that holds that text with --{role}-column."
            )
        return [key for key in keys if key is not None]

    def key(self, role: Role, own: Sequence[str] = ()) -> str:
        first, *others = self.keys(role, own, required=True)
        if others:
            raise InputError(
                f'{self.place}: "{first}" and "{others[0]}" could each be the {role}. '
                f"Name one with --{role}-column."
            )
        return first

    def text(self, key: str, limit: int) -> str:
        return check_text(self.fields[key], limit, f'{self.place}: "{key}"')

    def given_id(self) -> Id | None:
        has_column = self.keys("id") or self.columns.is_named("id")
        value = self.fields[self.key("id")] if has_column else None
        if is_absent(value):
            return None
        if isinstance(value, float) and value.is_integer():  # As data frames store a gappy column.
            return int(value)
        if type(value) not in (str, int):
            raise InputError(
                f"{self.place}: the id is {_shown(value)}. Make it a string or an integer."
            )
        return value

    def id(self) -> Id:
        given = self.given_id()
        return self.number if given is None else given


def is_absent(value: object) -> bool:
    """Says whether this is how JSON, Parquet or a data frame marks an empty cell."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def check_text(text: object, limit: int, what: str) -> str:
    if not isinstance(text, str):
        raise InputError(f"{what} is {_shown(text)}, not text. Make it a string.")
    if len(text) > limit:
        raise InputError(
            f"{what} has {len(text):,} characters, and the limit is {limit:,}. Shorten or split it."
        )
    if not is_unicode(text):
        raise InputError(f"{what} holds half of a surrogate pair. Remove the broken character.")
    return str(text)  # spaCy refuses a subclass, such as NumPy's.


def is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _shown(value: object) -> str:
    return json.dumps(value, default=repr)[:40]
