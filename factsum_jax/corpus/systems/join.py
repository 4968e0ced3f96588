"""Joins several systems' summaries, and the documents and references that they share, by id."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.chats.prompts import Exchange, Piece, joined
from factsum_jax.corpus.chats.replies import Reply
from factsum_jax.corpus.chats.shared_text import SAMPLE, SharedText
from factsum_jax.corpus.columns import Role
from factsum_jax.corpus.examples import Entry, ScoringExample, identity_of
from factsum_jax.corpus.formats import lines
from factsum_jax.corpus.reader import files_of
from factsum_jax.corpus.source import Source
from factsum_jax.corpus.systems.ids import align_by_index, check_order, match_ids
from factsum_jax.corpus.systems.outputs import Part, ScoredFile

_Parts = dict[ScoredFile, Part]


@dataclass(frozen=True)
class Joined:
    """Yields an entry for each answer to each id that the files share. It is re-iterable."""

    tables: list[ScoredFile]
    keys: list[str]
    names: list[str]  # Of the systems.
    left_out: dict[str, int]  # For each file, the rows whose id is not in all the others.

    def paths(self) -> list[Path]:
        return [path for table in self.tables for path in files_of(table.source)]

    def __len__(self) -> int:
        """Counts the entries. The files are read again only if an id may have several."""
        may_split = sum(bool(table.systems) for table in self.tables) > 1 and any(
            table.has_retrieved for table in self.tables
        )
        if may_split or any(table.has_several for table in self.tables):
            return sum(1 for _ in self)
        return len(self.keys)

    def __iter__(self) -> Iterator[Entry]:
        for key in self.keys:
            for group, parts in _by_group(self.tables, key):
                yield from self._entries(key, parts, group)

    def _entries(self, key: str, parts: _Parts, group: str | None) -> Iterator[Entry]:
        named = next((table for table in parts if table.has_ids), next(iter(parts)))
        id = key if named.id_column is not None else parts[named].id
        with_references = [(part, part.references) for part in parts.values() if part.references]
        references = _agreed("reference", with_references)
        exchanges = {table: table.shared.cut_from(part.exchanges) for table, part in parts.items()}
        first = next(table for table in parts if table.has_sources)
        identity = identity_of(*(piece.text for piece in exchanges[first][0].given))
        for at in range(max(map(len, exchanges.values()))):
            # A file with fewer exchanges than another repeats its last input.
            given = {
                table: listed[min(at, len(listed) - 1)].given for table, listed in exchanges.items()
            }
            answering = [t for t, listed in exchanges.items() if t.systems and at < len(listed)]
            for document, tables in _sources(parts, given, answering).items():
                replies = list[Reply | None]()
                for table in self.tables:
                    absent = [None] * len(table.systems)
                    replies += exchanges[table][at].replies if table in tables else absent
                example = ScoringExample(id, document, references, [r.text for r in replies if r])
                endings = [reply and reply.ending for reply in replies]
                start = _start(document, parts[first].exchanges[-1].given)
                yield Entry(example, endings, identity, group, at + 1, start)


def _sources(
    parts: _Parts, given: Mapping[ScoredFile, Sequence[Piece]], answering: Sequence[ScoredFile]
) -> dict[str, list[ScoredFile]]:
    """Groups the systems' files by source text. Only their retrieved passages may differ."""
    holders = [table for table in given if table.has_sources]
    compared = [table for table in holders if table in answering or not table.systems]
    if len(compared) > 1:
        _agreed("document", [(parts[t], [_text(given[t], with_passages=False)]) for t in compared])
    common, found = _text(given[holders[0]]), defaultdict(list)
    for table in answering:
        text = _text(given[table]) if table.has_sources else joined([common, _text(given[table])])
        found[common if text == common or text.split() == common.split() else text].append(table)
    return found


def _by_group(tables: Sequence[ScoredFile], key: str) -> Iterator[tuple[str | None, _Parts]]:
    """Yields each file's row for an id, once for each group of its summaries."""
    found = {table: table.parts(key) for table in tables}
    leading = [t for t in tables if t.groups and t.systems] or [t for t in tables if t.groups]
    for group in dict.fromkeys(g for table in leading for g in found[table]) or [None]:
        parts = {}
        for table, rows in found.items():
            if group in rows or (table not in leading and len(rows) == 1):
                parts[table] = rows.get(group) or next(iter(rows.values()))
            elif table not in leading:
                raise InputError(
                    f'{table.source} has no row with the id {key!r} in "{group}". Add it.'
                )
        if not any(table.has_sources for table in parts):
            raise InputError(f'No file has the document of the id {key!r} in "{group}". Add it.')
        yield group, parts


def _text(given: Sequence[Piece], with_passages: bool = True) -> str:
    return joined(piece.text for piece in given if with_passages or piece.kind != "retrieved")


def _start(document: str, given: Sequence[Piece]) -> int:
    """Returns where a source starts in the one prompt that it was cut from, if it was."""
    return max(given[0].text.find(document), 0) if len(given) == 1 and given[0].is_prompt else 0


def sort_files(
    files: Sequence[Source], documents: Source | None, references: Source | None
) -> tuple[list[Source], Source | None, Source | None]:
    """Takes a .source and a .target file out from among the systems' files."""
    shared = {".source": documents, ".target": references}
    for file in files:
        if shared.get(file.suffix) is not None:
            raise InputError(f"{file} and {shared[file.suffix]} play the same part. Give one.")
        if file.suffix in shared:
            shared[file.suffix] = file
    if not (systems := [file for file in files if file.suffix not in shared]):
        raise InputError("There is no file of summaries to score. Add one, such as test.hypo.")
    return systems, shared[".source"], shared[".target"]


def join(
    systems: Sequence[Source],
    documents: Source | None,
    references: Source | None,
    common: bool,
    by: str | None = None,
) -> Joined:
    """Reads the files and joins their rows by id.

    What `documents` and `references` give is not read from the systems' files.
    """
    read = partial(ScoredFile, by=by)
    tables = [] if references is None else [read(references, ["reference"])]

    def unless_given() -> list[Role]:
        return [] if any(table.has_references for table in tables) else ["reference"]

    if documents is not None:
        tables.insert(0, read(documents, ["document"], unless_given()))
        takes = unless_given()
        tables += [read(source, ["hypothesis"], takes) for source in systems]
    else:
        takes = unless_given()
        tables.insert(0, read(systems[0], ["hypothesis", "document"], takes))
        tables += [read(source, ["hypothesis"], ["document", *takes]) for source in systems[1:]]

    if (named := systems[0].reading.columns.get("reference")) and unless_given():
        raise InputError(f'No file has a reference in "{named[0]}". Check --reference-column.')
    if by and not any(table.groups for table in tables):
        raise InputError(f'No file has a "{by}" field. Check --by.')
    match_ids(tables)
    base = next((table for table in tables if table.has_ids), tables[0])
    for table in tables:
        if not table.has_ids and table is not base and not align_by_index(table, base):
            _align_by_order(table, base)
    keys = [key for key in base.offsets if all(key in table.offsets for table in tables)]
    left_out = {str(t.source): len(t.offsets) - len(keys) for t in tables}
    if any(left_out.values()) and not (common and keys):
        raise _different_ids(tables, bool(keys))
    _settle_shared_text(tables, keys)
    return Joined(tables, keys, _names(tables), {name: n for name, n in left_out.items() if n})


def _settle_shared_text(tables: Sequence[ScoredFile], keys: Sequence[str]) -> None:
    """Finds each file's shared prompt text, using answers that may be in other files."""

    def rows(table: ScoredFile) -> Iterator[list[Exchange]]:
        for key in keys[:: max(len(keys) // SAMPLE, 1) | 1]:  # Odd, since prompts may alternate.
            for _, parts in _by_group(tables, key):
                if table in parts:
                    *earlier, last = parts[table].exchanges
                    others = (r for part in parts.values() for r in part.exchanges[-1].replies)
                    yield [*earlier, last._replace(replies=last.replies or list(others))]

    for table in tables:
        if table.has_prompts:
            table.shared = SharedText.of(rows(table), table.source)


def _align_by_order(table: ScoredFile, base: ScoredFile) -> None:
    rows, expected = len(table.offsets), len(base.offsets)
    if not table.last_filled <= expected <= rows:  # Blank lines at the end do no harm.
        raise InputError(
            f"{table.source} has {rows:,} rows and {base.source} has {expected:,}, so row "
            f"{min(rows, expected) + 1:,} has no partner. Give each a row for every document, or "
            "give both ids."
        )
    is_shuffled = any(each.is_batch and each.systems for each in (table, base))
    if is_shuffled and "id" not in table.source.reading.columns and expected > 1:
        raise InputError(
            f"{table.source} and {base.source} share no ids, and a batch API returns its rows in "
            'any order. Give the batch\'s requests as --documents, or pass --id-column "" if the '
            "rows are in the same order."
        )
    if base.has_ids or table.source.suffix not in lines.SUFFIXES:
        table.source.notes.say(
            f"it has no ids, so its rows are taken in the order of {base.source}. "
            "If a column holds ids, name it with --id-column."
        )
    table.offsets = dict(zip(base.offsets, table.offsets.values(), strict=False))
    if "id" not in table.source.reading.columns:
        check_order(table, base)


def _different_ids(tables: Sequence[ScoredFile], some_common: bool) -> InputError:
    part, other = next(
        (table.get(key), other)
        for table in tables
        for key in table.offsets
        for other in tables
        if key not in other.offsets
    )
    cure = (
        "Add it, or pass --common-ids to score the ids that every file has."
        if some_common
        else "No id is in every file: check that they belong together."
    )
    return InputError(f"{part.place}: the id {part.id!r} is not in {other.source}. {cure}")


def _agreed(what: str, given: Sequence[tuple[Part, list[str]]]) -> list[str]:
    if not given:
        return []
    (first, texts), *others = given
    for part, other in others:
        if other != texts and [t.split() for t in other] != [t.split() for t in texts]:
            raise InputError(
                f"{part.place}: the {what} of id {part.id!r} is not that of {first.place}. Check "
                f"that the rows belong together, or pass --{what}s FILE to use one file's for all."
            )
    return texts


def _names(tables: Sequence[ScoredFile]) -> list[str]:
    """Gives the systems the shortest names that tell them apart: columns, stems or whole paths."""
    files = [table for table in tables if table.systems]
    stems = [table.source.plain_path.stem for table in files]
    if len(set(stems)) < len(stems) or "-" in stems:
        stems = [table.source.name for table in files]
    names, seen = [], Counter[str]()
    for stem, table in zip(stems, files, strict=True):
        for column in table.systems:
            name = column if len(files) == 1 else f"{stem}: {column}"
            name = stem if len(table.systems) == 1 else name
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names
