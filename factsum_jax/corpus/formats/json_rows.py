"""Reads JSON Lines, a JSON array of objects, or one object that holds a whole table."""

import json
from contextlib import suppress
from itertools import islice
from typing import Any

from factsum_jax.console.errors import InputError, first_line
from factsum_jax.corpus.columns import Columns
from factsum_jax.corpus.formats.evaluations import rows_of_a_run
from factsum_jax.corpus.formats.frames import rows_in
from factsum_jax.corpus.formats.printed import DEEPEST, is_too_deep
from factsum_jax.corpus.source import MAX_LINE, Records, Source

_PIECE = 1 << 16
_CURE = "Write one whole {...} object on each line, or one array of objects."
_STREAMED = 'Save it as JSON Lines: in pandas, to_json(orient="records", lines=True).'


def read_objects(source: Source, columns: Columns) -> Records:
    """Streams JSON Lines. A file that is a single object is loaded whole."""
    if (only := _only_object(source)) is None:
        return _read_lines(source)
    rows = rows_of_a_run(only) or rows_in(only, columns, may_list_columns=source.suffix == ".json")
    return ((number, _fields(source, number, row)) for number, row in enumerate(rows, 1))


def _only_object(source: Source) -> dict[str, Any] | None:
    start = [piece.strip() for piece in islice(filter(str.strip, source.pieces(size=MAX_LINE)), 2)]
    if not start or (len(start) > 1 and start[0].endswith("}")):
        return None
    if len(start) > 1 and start[1].startswith("{") and not start[0].endswith("["):
        return None  # The first of its lines is broken.
    with suppress(ValueError, RecursionError):  # Reading by lines then names the fault.
        if isinstance(value := json.loads(source.whole(_STREAMED), strict=False), dict):
            return value
    return None


def _read_lines(source: Source) -> Records:
    for number, line in enumerate(source.pieces(), 1):
        if not line.strip():
            continue
        try:
            value = json.loads(line.rstrip("\n"), strict=False)  # Allows a raw tab in a string.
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
    if isinstance(value, list) and list(map(type, value)) == [str, dict]:
        value = {**value[1], "text": value[0]}  # spaCy's examples are such pairs.
    if not isinstance(value, dict):
        raise InputError(f"{source}, row {number}: not a JSON object. {_CURE}")
    if is_too_deep(value):
        raise _too_deep(source, number)
    return value


def _too_deep(source: Source, number: int) -> InputError:
    return InputError(
        f"{source}, row {number}: its lists and objects are nested over {DEEPEST} deep. "
        "Flatten or remove that field."
    )


def _invalid(source: Source, number: int, cause: str) -> InputError:
    return InputError(f"{source}, row {number}: not valid JSON ({cause}). {_CURE}")
