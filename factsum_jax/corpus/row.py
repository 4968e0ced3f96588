"""A `Row` is one row of a user's file, in any format. Its errors say exactly where it is."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.corpus import dotted
from factsum_jax.corpus.chats.replies import FAILED, Reply, ended, replies_in
from factsum_jax.corpus.chats.turns import Turn, as_turns
from factsum_jax.corpus.columns import CHAT, USUAL, Columns, Role, plain, squashed
from factsum_jax.corpus.formats.printed import looks_printed, parsed
from factsum_jax.corpus.source import Notes, Source, is_unicode
from factsum_jax.corpus.texts import is_absent, text_in

Id = str | int

# In characters.
MAX_DOCUMENT = 5_000_000
MAX_SUMMARY = 100_000
_BATCH_IDS = {"custom_id", "recordid"}


@dataclass(frozen=True)
class Row:
    fields: dict[str, Any]
    number: int  # From 1, not counting blank rows.
    place: str  # The file and row, for messages.
    columns: Columns
    source: Source
    is_typed: bool  # In CSV and the like, a list or an object can only be printed as text.

    @property
    def notes(self) -> Notes:
        return self.source.notes

    @property
    def lists_sentences(self) -> bool:
        """Says whether a reference that is a list holds sentences, or references."""
        return self.source.reading.lists_sentences

    def keys(self, role: Role, preferred: Sequence[str] = (), required: bool = False) -> list[str]:
        """Lists the fields that play `role`. Each is a field's name or a dotted path."""
        try:
            names = self.columns.names(role, self.fields, preferred or [role])
            keys = [self._key(name, role) for name in names]
        except InputError as error:
            raise InputError(f"{self.place}: {error}") from None
        if required and (not keys or None in keys):
            name = names[keys.index(None)] if keys else (preferred or [role])[0]
            present = ", ".join(list(self.fields)[:12]) or "none"
            if start := dotted.split(name, self.fields):
                present += f"; {start[0]} is {_shown(self.fields[start[0]], 80)}"
            raise InputError(
                f'{self.place}: there is no "{name}" field (its fields: {present}). '
                f"Add it, or name the field that holds that text with --{role}-column."
            )
        return [key for key in keys if key is not None]

    def key(self, role: Role, preferred: Sequence[str] = ()) -> str:
        first, *others = self.keys(role, preferred, required=True)
        if others:
            raise InputError(
                f'{self.place}: "{first}" and "{others[0]}" could each be the {role}. '
                f"Name one with --{role}-column."
            )
        return first

    def value(self, key: str, role: Role) -> Any:
        """Returns the value at a key, with any printed list or object parsed."""
        try:
            value = self.fields[key] if key in self.fields else dotted.get(self.fields, key)
        except LookupError:
            return None
        if not isinstance(value, str) or (self.is_typed and not CHAT.fullmatch(squashed(key))):
            return value
        # "[1]" is text, and so is a JSON record that is itself the document.
        structure = parsed(value)
        is_a_record = role == "document" and isinstance(structure, dict) and len(structure) > 1
        is_text = is_a_record or text_in(structure, is_document=role == "document") is None
        return value if is_text else structure

    def turns(self, key: str) -> list[Turn]:
        return as_turns(self.value(key, "document"))

    def document(self, key: str, limit: int) -> str:
        return self.text_of(self.value(key, "document"), key, limit, "document")

    def text_of(self, value: Any, key: str, limit: int, role: Role) -> str:
        """Returns the checked text of `value`, which was found at `key`."""
        text = text_in(value, is_document=role == "document")
        if text is None and isinstance(value, dict | list):
            raise InputError(
                f'{self.place}: "{key}" is {_shown(value, 80)}, not text. Name the part to read '
                f"with a dotted path, as in --{role}-column {key}.{_first_step(value)}."
            )
        if isinstance(value, str) and looks_printed(value) and parsed(value) is value:
            self.notes.say(
                f'"{key}" starts as a printed list or object does, but is not a whole one, and is '
                "read as plain text."
            )
        return check_text(value if text is None else text, limit, f'{self.place}: "{key}"')

    def id_keys(self) -> list[str]:
        """Lists the id's fields.

        A batch API's `custom_id` wins in its output, whose `id` is new, or if it is the only id.
        """
        if not self.columns.is_open("id"):
            return self.keys("id")
        names = set(map(plain, self.fields))
        is_output = {"response", "error"} <= names or "response.status_code" in names
        is_batch = names & _BATCH_IDS and (is_output or not names & USUAL["id"])
        return self.keys("id", sorted(_BATCH_IDS) if is_batch else [])

    def given_id(self) -> Id | None:
        has_column = self.id_keys() or self.columns.is_named("id")
        value = dotted.get(self.fields, self.key("id")) if has_column else None
        if is_absent(value):
            return None
        if (
            isinstance(value, float) and value.is_integer()
        ):  # pandas stores ids with NaNs as floats.
            return int(value)
        if type(value) not in (str, int):
            raise InputError(
                f"{self.place}: the id is {_shown(value)}. Make it a string or an integer."
            )
        return value

    def id(self) -> Id:
        given = self.given_id()
        return self.number if given is None else given

    def has(self, path: str) -> bool:
        try:
            dotted.get(self.fields, path)
        except LookupError:
            return False
        return True

    def has_failed(self) -> bool:
        """Says whether the row records a failed request, as a batch API's may."""
        inside = (replies_in(parsed(self.fields.get(key)), key) for key in ("response", "result"))
        replies = [ended(Reply(""), self.fields), *(r for each in inside for r in each or ())]
        return any(reply.ending == FAILED for reply in replies)

    def _key(self, name: str, role: Role) -> str | None:
        if (start := dotted.split(name, self.fields)) and not start[1]:
            return start[0]
        is_answer = role in ("hypothesis", "reference")  # A request that failed has none.
        return name if self.has(name) or (is_answer and self.has_failed()) else None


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


def _first_step(value: Any) -> str:
    """Suggests the rest of a dotted path into a list or an object, for a message."""
    if isinstance(value, list):
        return f"0.{_first_step(value[0])}" if isinstance(value[0], dict) else "0"
    texts = [key for key, inner in value.items() if isinstance(inner, str)]
    return max(texts, key=lambda key: len(value[key]), default=next(iter(value), "NAME"))


def _shown(value: object, most: int = 40) -> str:
    return json.dumps(value, default=repr)[:most]
