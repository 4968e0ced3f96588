"""Finds what joins several files' rows: ids under different names, or a data frame's index."""

from collections.abc import Iterable, Sequence, Set
from itertools import count, islice
from operator import eq

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.chats.prompts import all_words, content_words, joined
from factsum_jax.corpus.systems.outputs import Part, ScoredFile

_ROWS, _CHARACTERS = 30, 20_000  # How much is compared to see whether rows match.

_Choices = dict[str | None, Set[str]]  # The ids in each column. None is the id column.


def match_ids(tables: Sequence[ScoredFile]) -> None:
    """Switches files to another id column, if that is the one whose ids the files share."""
    reading = tables[0].source.reading
    if any(t.lacks_named_id for t in tables) and not any(t.has_named_id for t in tables):
        raise InputError(f'No file has a "{reading.columns["id"][0]}" field. Check --id-column.')
    for table in tables:  # An index is matched with ids only if it is not another file's index.
        frames = (
            other for other in tables if other is not table and other.index_column is not None
        )
        if table.index and (table.has_ids or any({*table.index} <= {*_index(f)} for f in frames)):
            del table.other_ids[str(table.index_column)]
    if not any(table.other_ids for table in tables) or len(tables) < 2:
        return
    base, *others = sorted(tables, key=lambda table: not table.has_ids)
    choices = [_choices(table) for table in others]
    for base_column, ids in _choices(base).items():
        found = [[name for name in each if _agree(name, ids, each[name])] for each in choices]
        if any(found):
            chosen = [
                (table, names[0]) for table, names in zip(others, found, strict=True) if names
            ]
            for table, column in chosen:
                _check_is_no_counter((base, base_column), (table, column))
            for table, column in [(base, base_column), *chosen]:
                if column is not None:
                    table.take_ids_from(column)
                    what = "pandas' index" if column == table.index_column else f'"{column}"'
                    table.source.notes.say(f"its rows are joined to the others by {what}.")
            return


def align_by_index(table: ScoredFile, base: ScoredFile) -> bool:
    """Joins a file without ids to another by pandas' index, and says whether it did.

    A file with no index is numbered from 0, and may simply be in the other's order. So the index
    is not used if the rows share more words by order.
    """
    index, other = _index(table), _index(base)
    are_frames = None not in (table.index_column, base.index_column)
    is_inside = {*index} <= {*other} or {*other} <= {*index}
    if index == other or not (table.index or base.index or are_frames):
        return False
    keys = dict(zip(other, base.offsets, strict=True))
    by_index = [(key, keys[at]) for key, at in zip(table.offsets, index, strict=True) if at in keys]
    if not by_index or not (is_inside or (table.index and base.index)):
        return False
    if len(index) == len(other):
        by_order = zip(table.offsets, base.offsets, strict=True)
        gain = _shared_words(table, base, by_index) - _shared_words(table, base, by_order)
        answers = table if table.systems else base
        if gain < 0 or (gain == 0 and not (answers.index or are_frames)):
            return False
    renamed = (keys.get(at, f"index {at}") for at in index)
    table.offsets = dict(zip(renamed, table.offsets.values(), strict=True))
    table.source.notes.say(f"its rows are joined to those of {base.source} by pandas' index.")
    return True


def check_order(table: ScoredFile, base: ScoredFile) -> None:
    """Refuses to join by order if most of the first summaries plainly belong to other rows."""
    if bool(table.systems) == bool(base.systems):
        return
    answers, sources = (table, base) if table.systems else (base, table)
    keys = list(islice(base.offsets, _ROWS))
    documents = [all_words(_text(sources.get(key))) for key in keys]
    misplaced = 0
    for key, document_words in zip(keys, documents, strict=True):
        words = content_words(_text(answers.get(key)))
        best = max(len(words & document) for document in documents)
        misplaced += best > 2 and best > 3 * len(words & document_words)
    if misplaced > len(keys) / 2:
        raise InputError(
            f"{answers.source} and {sources.source} share no ids, and most summaries match another "
            'row better than their own. Give both files ids, or pass --id-column "" if the order '
            "is right."
        )


def _index(table: ScoredFile) -> list[str]:
    return table.index or list(map(str, range(len(table.offsets))))


def _shared_words(table: ScoredFile, base: ScoredFile, pairs: Iterable[tuple[str, str]]) -> int:
    """Counts the words that the first few pairs of rows have in common."""
    rows = ((table.get(key), base.get(other)) for key, other in islice(pairs, _ROWS))
    return sum(len(content_words(_text(key)) & all_words(_text(other))) for key, other in rows)


def _text(part: Part) -> str:
    """Returns the start of a row's answers, or else of its source, or else of its references."""
    given, replies = part.exchanges[-1]
    texts = [each.text for each in replies or given if each] or part.references
    return joined(texts)[:_CHARACTERS]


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
