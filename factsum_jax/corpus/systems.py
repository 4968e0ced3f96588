"""Joins several systems' summaries, and the documents and references that they share, by id."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.columns import Role
from factsum_jax.corpus.examples import ScoringExample
from factsum_jax.corpus.formats import lines
from factsum_jax.corpus.ids import match_ids
from factsum_jax.corpus.outputs import Part, ScoredFile
from factsum_jax.corpus.reader import files_of
from factsum_jax.corpus.source import Source


@dataclass(frozen=True)
class Joined:
    """Yields an example for each id that the files share. It can be iterated more than once."""

    tables: list[ScoredFile]
    keys: list[str]
    names: list[str]  # Of the systems.
    left_out: dict[str, int]  # For each file, the rows whose id is not in all the others.

    def paths(self) -> list[Path]:
        return [path for table in self.tables for path in files_of(table.source)]

    def failed_requests(self) -> dict[str, int]:
        """Counts each system's rows that report an error and hold no answer."""
        counts = [len(t.failed.intersection(map(t.offsets.get, self.keys))) for t in self.tables]
        each = (n for n, table in zip(counts, self.tables, strict=True) for _ in table.systems)
        return dict(zip(self.names, each, strict=True))

    def __iter__(self) -> Iterator[ScoringExample]:
        named = next((at for at, table in enumerate(self.tables) if table.has_ids), 0)
        is_rekeyed = self.tables[named].id_column is not None
        for key in self.keys:
            parts = [table.get(key) for table in self.tables]
            documents = [(p, [p.document]) for p in parts if p.document is not None]
            references = [(p, p.references) for p in parts if p.references]
            yield ScoringExample(
                key if is_rekeyed else parts[named].id,
                _agreed("document", documents)[0],
                _agreed("reference", references),
                [text for part in parts for text in part.hypotheses],
            )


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
    systems: Sequence[Source], documents: Source | None, references: Source | None, common: bool
) -> Joined:
    """Reads the files and joins their rows by id.

    What `documents` and `references` give is not read from the systems' files.
    """
    tables = [] if references is None else [ScoredFile(references, ["reference"])]

    def unless_given() -> list[Role]:
        return [] if any(table.has_references for table in tables) else ["reference"]

    if documents is not None:
        tables.insert(0, ScoredFile(documents, ["document"], unless_given()))
        takes = unless_given()
        tables += [ScoredFile(source, ["hypothesis"], takes) for source in systems]
    else:
        takes = unless_given()
        tables.insert(0, ScoredFile(systems[0], ["hypothesis", "document"], takes))
        tables += [
            ScoredFile(source, ["hypothesis"], ["document", *takes]) for source in systems[1:]
        ]

    if (named := systems[0].reading.columns.get("reference")) and unless_given():
        raise InputError(f'No file has a reference in "{named[0]}". Check --reference-column.')
    match_ids(tables)
    base = next((table for table in tables if table.has_ids), tables[0])
    for table in tables:
        if not table.has_ids and table is not base:
            _align_by_order(table, base)
    keys = [key for key in base.offsets if all(key in table.offsets for table in tables)]
    left_out = {str(t.source): len(t.offsets) - len(keys) for t in tables}
    if any(left_out.values()) and not (common and keys):
        raise _different_ids(tables, bool(keys))
    return Joined(tables, keys, _names(tables), {name: n for name, n in left_out.items() if n})


def _align_by_order(table: ScoredFile, base: ScoredFile) -> None:
    rows, expected = len(table.offsets), len(base.offsets)
    if not table.last_filled <= expected <= rows:  # Blank lines at the end do no harm.
        raise InputError(
            f"{table.source} has {rows:,} rows and {base.source} has {expected:,}, so row "
            f"{min(rows, expected) + 1:,} has no partner. Give each a row for every document, or "
            "give both ids."
        )
    if base.has_ids or table.source.suffix not in lines.SUFFIXES:
        table.source.notes.say(
            f"it has no ids, so its rows are taken in the order of {base.source}. "
            "If a column holds ids, name it with --id-column."
            + " A batch API returns its rows in any order, so this may be wrong."
            * base.is_batch
        )
    table.offsets = dict(zip(base.offsets, table.offsets.values(), strict=False))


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
