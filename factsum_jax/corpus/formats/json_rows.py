"""Reads JSON Lines, or a JSON array of objects, without holding either whole."""

import json
from typing import Any

from factsum_jax.console.errors import InputError, first_line
from factsum_jax.corpus.source import MAX_LINE, Records, Source

_PIECE = 1 << 16
_DEEPEST = 100  # Python's recursion limit is met in copying or printing a much deeper row.
_CURE = "Write one whole {...} object on each line, or one array of objects."


def read_lines(source: Source) -> Records:
    for number, line in enumerate(source.pieces(), 1):
        if not line.strip():
            continue
        try:
            value = json.loads(line.rstrip("\n"), strict=False)  # Allows a typed tab in a string.
        except json.JSONDecodeError as error:
            raise _invalid(source, number, f"{error.msg}: column {error.colno}") from error
        except RecursionError as error:
            raise _too_deep(source, number) from error
        except ValueError as error:
            raise _invalid(source, number, str(error)) from error
        yield number, _fields(source, number, value)


def read_array(source: Source) -> Records:
    import ijson  # Here, so that the benchmarks read JSON Lines on a bare accelerator image.

    values, number, unparsed = ijson.sendable_list(), 0, 0
    parser = ijson.items_coro(values, "item", use_float=True)
    try:
        for piece in source.pieces(size=_PIECE):
            parser.send(piece.encode())
            unparsed = 0 if values else unparsed + len(piece)
            if unparsed > MAX_LINE:
                raise InputError(
                    f"{source}, row {number + 1} is over {MAX_LINE:,} characters. Split the row."
                )
            for value in values:
                number += 1
                yield number, _fields(source, number, value)
            values.clear()
        parser.close()
    except (ijson.JSONError, UnicodeError) as error:
        raise _invalid(source, number + len(values) + 1, first_line(error)) from error


def _fields(source: Source, number: int, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{source}, row {number}: not a JSON object. {_CURE}")
    level: list[Any] = [value]
    for _ in range(_DEEPEST):
        inside = (item.values() if isinstance(item, dict) else item for item in level)
        if not (level := [v for values in inside for v in values if isinstance(v, dict | list)]):
            return value
    raise _too_deep(source, number)


def _too_deep(source: Source, number: int) -> InputError:
    return InputError(
        f"{source}, row {number}: its lists and objects are nested over {_DEEPEST} deep. "
        "Flatten or remove that field."
    )


def _invalid(source: Source, number: int, cause: str) -> InputError:
    return InputError(f"{source}, row {number}: not valid JSON ({cause}). {_CURE}")
