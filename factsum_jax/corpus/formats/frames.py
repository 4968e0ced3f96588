"""Takes the rows out of one JSON object that holds a whole table, as pandas writes by default."""

from typing import Any

from factsum_jax.corpus import dotted
from factsum_jax.corpus.columns import USUAL, Columns
from factsum_jax.corpus.source import Fields

_INDEX = ("index", "", "unnamed: 0", "__index_level_0__")


def rows_in(whole: Fields, columns: Columns, may_list_columns: bool) -> list[Any]:
    """Returns the table's rows, or the object itself if it is one row.

    With `may_list_columns`, lists of equal length are columns, and not one row's sentences.
    """
    values, has_columns = list(whole.values()), _has_columns(whole, columns)
    data, names = whole.get("annotations" if "classes" in whole else "data"), whole.get("columns")
    if not values or _follows_a_path(whole, columns):
        return [whole]
    # These are pandas' orients "split" and "table", and the files of spaCy's annotation tools.
    if isinstance(data, list) and not has_columns:
        if isinstance(names, list) and all(_is_list(row, len(names)) for row in data):
            rows = [dict(zip(map(str, names), row, strict=True)) for row in data]
            index = (
                list(map(str, whole["index"])) if _is_list(whole.get("index"), len(rows)) else []
            )
            is_unique = len(set(index)) == len(rows)
            return _with_index(dict(zip(index, rows, strict=True))) if is_unique else rows
        return [row for row in data if row is not None]
    if all(isinstance(value, dict) for value in values):
        if not has_columns and _has_columns(values[0], columns):  # The orient "index".
            return _with_index(whole)
        keys = dict.fromkeys(at for value in values for at in value)
        if all(value.keys() == keys.keys() for value in values) or all(map(str.isdecimal, keys)):
            return _with_index({at: {k: v.get(at) for k, v in whole.items()} for at in keys})
    length = len(values[0]) if isinstance(values[0], list) else 0
    are_columns = length and all(_is_list(v, length) and not isinstance(v[0], dict) for v in values)
    if may_list_columns and has_columns and are_columns:
        return [dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True)]
    return [whole]


def index_column(fields: Fields) -> str | None:
    """Finds the column in which pandas saved a frame's index, in any format."""
    return next((key for key in fields if key.strip().lower() in _INDEX), None)


def _has_columns(fields: Fields, columns: Columns) -> bool:
    return any(map(columns.is_known, fields))


def _follows_a_path(whole: Fields, columns: Columns) -> bool:
    """Says whether one of the user's dotted paths leads into the object, as into a row."""
    starts = (dotted.split(path, whole) for role in USUAL for path in columns.paths_of(role))
    return any(
        isinstance(whole[key], dict) and steps[0] in whole[key] and not steps[0].isdecimal()
        for key, steps in filter(None, starts)
        if steps
    )


def _is_list(value: Any, length: int) -> bool:
    return isinstance(value, list) and len(value) == length


def _with_index(rows: dict[str, Fields]) -> list[Fields]:
    """Keeps an index that is not just the rows' places, as ids or as a column to join by."""
    if list(rows) == [str(at) for at in range(len(rows))]:
        return list(rows.values())
    has_ids = any(not USUAL["id"].isdisjoint(map(str.lower, row)) for row in rows.values())
    name = "index" if has_ids or all(map(str.isdecimal, rows)) else "id"
    return [{name: at} | row for at, row in rows.items()]
