"""Finds the columns that join several files, when their ids go by different names."""

from collections.abc import Sequence, Set
from itertools import count
from operator import eq

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.outputs import ScoredFile

_Choices = dict[str | None, Set[str]]  # The ids in each column. None is the one that was read.


def match_ids(tables: Sequence[ScoredFile]) -> None:
    """Gives a file the ids of another column, if only those are the other files' ids."""
    reading = tables[0].source.reading
    if any(t.lacks_named_id for t in tables) and not any(t.has_named_id for t in tables):
        raise InputError(f'No file has a "{reading.columns["id"][0]}" field. Check --id-column.')
    if not any(table.other_ids for table in tables) or len(tables) < 2:
        return
    base, *others = sorted(tables, key=lambda table: not table.has_ids)
    choices = [_choices(table) for table in others]
    for own, ids in _choices(base).items():
        found = [[name for name in each if _agree(name, ids, each[name])] for each in choices]
        if any(found):
            chosen = [
                (table, names[0]) for table, names in zip(others, found, strict=True) if names
            ]
            for table, column in chosen:
                _check_is_no_counter((base, own), (table, column))
            for table, column in [(base, own), *chosen]:
                if column is not None:
                    table.take_ids_from(column)
                    table.source.notes.say(f'its rows are joined to the others by "{column}".')
            return


def _check_is_no_counter(*pair: tuple[ScoredFile, str | None]) -> None:
    """Refuses to reorder rows by a column that may only be numbering them."""
    first, second = ([*map(str, t.other_ids[name] if name else t.offsets)] for t, name in pair)
    if pair[0][1] == pair[1][1] or all(map(eq, first, second)):
        return
    for (table, name), ids in zip(pair, (first, second), strict=True):
        if name and ids[0] in ("0", "1") and all(map(eq, ids, map(str, count(int(ids[0]))))):
            raise InputError(
                f'{table.source}: "{name}" may hold the other files\' ids, or number the rows. '
                f'Pass --id-column {name} to join by it, or --id-column "" to go by their order.'
            )


def _choices(table: ScoredFile) -> _Choices:
    found: _Choices = {None: table.offsets.keys()} if table.has_ids else {}
    distinct = {name: set(map(str, ids)) for name, ids in table.other_ids.items()}
    return found | {name: ids for name, ids in distinct.items() if len(ids) == len(table.offsets)}


def _agree(column: str | None, first: Set[str], second: Set[str]) -> bool:
    """Trusts a column with a usual name if it shares any id, and another only if it shares all."""
    return not first.isdisjoint(second) if column is None else first <= second or second <= first
