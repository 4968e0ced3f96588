"""Settles which part of a chat, or of a batch API's row, is the document and which the summary."""

from collections.abc import Sequence

from factsum_jax.corpus import chat_rows, dotted
from factsum_jax.corpus.columns import Role
from factsum_jax.corpus.printed import looks_printed, parsed
from factsum_jax.corpus.row import Row
from factsum_jax.corpus.turns import as_turns


def look_in_chat(row: Row, role: Role, own: Sequence[str] = ()) -> None:
    """Gives a role that no plain column plays to a message, or to a batch API's answer."""
    columns = row.columns
    if not columns.may_be_nested(role):
        return
    keys = row.keys(role, own)
    values = (row.value(key, role) for key in keys)
    if any(isinstance(value, str) and not looks_printed(value) for value in values):
        columns.keep_plain(role)
    elif role == "document" and not keys and (chat := chat_rows.dialogue_in(row.fields)):
        columns.settle(role, [chat])
        columns.keep_plain(role)
        row.notes.say(f"the document is every turn of {chat}. --document-column names another.")
    elif (path := _usual_path(row, role)) and keys in ([], [_root(row, path)]):
        columns.nest(role, path)
        row.notes.say(f"the {role} is read from {path}. --{role}-column names another.")


def document_key(row: Row, own: Sequence[str] = ()) -> str:
    """Finds the document. A conversation that holds the summary too gives only its prompts."""
    key = row.key("document", own)
    holds_summary = key in _roots(row, "hypothesis", "reference")
    return f"{key}.user" if holds_summary and as_turns(parsed(row.value(key, "document"))) else key


def _usual_path(row: Row, role: Role) -> str | None:
    scored = _roots(row, "hypothesis") if role == "reference" else ()
    for path in chat_rows.paths_for(role, row.fields):
        is_printed_object = not row.is_typed and isinstance(parsed(row.fields.get(path)), dict)
        if _root(row, path) not in scored and not is_printed_object:
            return path
    return None


def _roots(row: Row, *roles: Role) -> set[str | None]:
    """Returns the top-level fields in which these roles lie."""
    return {_root(row, path) for role in roles for path in row.columns.paths_of(role)}


def _root(row: Row, path: str) -> str | None:
    start = dotted.split(path, row.fields)
    return start[0] if start else None
