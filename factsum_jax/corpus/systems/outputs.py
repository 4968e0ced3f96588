"""Reads and checks a file that `score` was given, and keeps it on disk to be fetched by id."""

import pickle
import re
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import bar
from factsum_jax.corpus import dotted
from factsum_jax.corpus.chats.answer_columns import settle_answer
from factsum_jax.corpus.chats.exchanges import exchanges_in
from factsum_jax.corpus.chats.given import document_keys, has_source
from factsum_jax.corpus.chats.prompts import Exchange
from factsum_jax.corpus.chats.replies import FAILED, Reply
from factsum_jax.corpus.chats.shared_text import NOTHING_SHARED, may_share
from factsum_jax.corpus.columns import USUAL, Role, plain
from factsum_jax.corpus.examples import references_in
from factsum_jax.corpus.formats.frames import index_column
from factsum_jax.corpus.reader import read_rows
from factsum_jax.corpus.row import Id, Row
from factsum_jax.corpus.source import Source, no_working_copy
from factsum_jax.corpus.systems.groups import as_label

_LIKE_AN_ID = re.compile(
    r"[a-z]I[dD]$|(?i:^id_|(?:^|[ _.-])(?:(?:uu|doc|q)?id|key|url|file(?:name)?)$)"
)
_OF_A_BATCH = {"custom_id"}, {"recordId"}, {"key", "response"}


class Part(NamedTuple):
    """Holds what one file says about one example."""

    id: Id
    place: str
    exchanges: list[Exchange]  # At least one. Its `given` is empty if the file has no source.
    references: list[str]
    group: str | None = None  # Its value in the column of `--by`, if the file has that.


class ScoredFile:
    def __init__(
        self,
        source: Source,
        needs: Sequence[Role],
        takes: Sequence[Role] = (),
        by: str | None = None,
    ) -> None:
        """Reads the file. It must have the roles in `needs`, and may have those in `takes`."""
        self.source, self._needs, self._roles, self._by = source, needs, [*needs, *takes], by
        self.offsets: dict[str, int] = {}  # By id as text, because CSV's "7" is JSON's 7.
        self.other_ids: dict[str, list[Id]] = {}  # Columns that might join it to another file.
        self.index: list[str] = []  # A data frame's index, unless that just numbers the rows.
        self.groups: dict[str, None] = {}  # The values in the column `by`.
        self._by_group: dict[int, dict[str, int]] = {}  # First offset -> each group's offset.
        self.systems: list[str] = []  # The columns that hold hypotheses.
        self.shared = NOTHING_SHARED  # `join` sets this, since it needs the answers.
        self.has_ids = self.has_references = self.has_reference_lists = False
        self.has_named_id = self.lacks_named_id = self.is_batch = False
        self.has_sources = self.has_prompts = self.has_retrieved = False
        self.has_several = False  # Whether some id has several answers from one system.
        self.id_column: str | None = None  # One of `other_ids`, if it is joined by that.
        self.last_filled = 0  # The number of the last row that holds anything.
        self.index_column: str | None = None
        self._spool = tempfile.TemporaryFile(prefix="factsum-")  # noqa: SIM115
        rows = read_rows(
            source, roles=self._roles, plain_text=needs[0] if len(needs) == 1 else None
        )
        for row in bar(f"Reading {source}", rows, unit=" rows"):
            if row.number == 1:
                self._settle_id(row)
            self._add(row, self._part(row))
        if "hypothesis" in needs and not self.systems:  # Every request failed.
            self.systems = ["hypothesis"]
        self._settle_index()

    def get(self, key: str) -> Part:
        return self._at(self.offsets[key])

    def parts(self, key: str) -> dict[str | None, Part]:
        """Returns an id's rows by their groups, since each group may have a row with that id."""
        offsets = self._by_group.get(self.offsets[key], {}).values() or [self.offsets[key]]
        return {part.group: part for part in map(self._at, offsets)}

    def take_ids_from(self, column: str) -> None:
        self.offsets = dict(
            zip(map(str, self.other_ids[column]), self.offsets.values(), strict=True)
        )
        self.id_column, self.has_ids = column, True

    def _at(self, offset: int) -> Part:
        self._spool.seek(offset)
        return pickle.load(self._spool)  # Only ever what `_add` wrote.

    def _add(self, row: Row, part: Part) -> None:
        key, offset = str(part.id), self._spool.tell()
        if key not in self.offsets:
            self.offsets[key] = offset
            self._add_other_ids(row)
        elif part.group in self._by_group.get(self.offsets[key], [None]) or part.group is None:
            raise InputError(
                f"{row.place}: the id {part.id!r} is repeated from {self.get(key).place}. Give "
                'each row its own id, or pass --id-column "" to go by the order of the rows.'
                + " If each model has a row with it, pass --by with the models' column."
                * (self._by is None)
            )
        if part.group is not None:
            self.groups[part.group] = None
            self._by_group.setdefault(self.offsets[key], {})[part.group] = offset
        has_id = row.given_id() is not None
        self.has_ids |= has_id
        self.has_references |= bool(part.references)
        given, replies = part.exchanges[-1]
        if has_id or part.references or any(each and each.text for each in (*given, *replies)):
            self.last_filled = row.number
        self.has_prompts |= may_share(part.exchanges)
        self.has_retrieved |= any(piece.kind == "retrieved" for piece in given)
        self.has_several |= len(part.exchanges) > 1 or self.offsets[key] != offset
        try:
            pickle.dump(part, self._spool)
        except OSError as error:
            raise no_working_copy(self.source, error) from error

    def _add_other_ids(self, row: Row) -> None:
        for name, ids in list(self.other_ids.items()):
            if isinstance(value := row.fields.get(name), str | int) and len(str(value)) < 1000:
                ids.append(value)
            else:
                del self.other_ids[name]

    def _settle_id(self, row: Row) -> None:
        """Picks, of the id columns that the user named, the one that this file has."""
        self.is_batch = any(keys <= row.fields.keys() for keys in _OF_A_BATCH)
        if row.columns.is_named("id"):
            present = list(filter(row.has, row.columns.paths_of("id")))
            row.columns.narrow("id", present)
            self.has_named_id, self.lacks_named_id = bool(present), not present
        if "id" not in self.source.reading.columns or self.lacks_named_id:
            others = set(row.fields) - set(row.id_keys())
            self.other_ids = {n: [] for n in sorted(others) if _LIKE_AN_ID.search(n.strip())}
            self.index_column = index_column(row.fields)
            if self.index_column is not None:
                self.other_ids[self.index_column] = []

    def _settle_index(self) -> None:
        """Keeps a data frame's index only if it tells the rows apart, and is not their order."""
        if (name := self.index_column) is None:
            return
        index = list(map(str, self.other_ids.get(name, ())))
        if len(set(index)) == len(index) and index != list(map(str, range(len(index)))):
            self.index = index
        else:
            self.other_ids.pop(name, None)

    def _part(self, row: Row) -> Part:
        if is_scored := "hypothesis" in self._roles:
            if row.number == 1:
                _settle_summary(row)
            settle_answer(row, "hypothesis")
        has_document = "document" in self._needs or ("document" in self._roles and has_source(row))
        documents = document_keys(row) if has_document else []
        self.has_sources |= has_document
        # The first requests may have failed, and so have no column to show.
        has_answers = is_scored and not (row.columns.is_open("hypothesis") and row.has_failed())
        answers = row.keys("hypothesis", required=True) if has_answers else []
        self.systems = self.systems or answers
        references = []
        if "reference" in self._roles:
            texts, has_list = references_in(row, required="reference" in self._needs)
            references = [text for text in texts if text.strip()]
            self.has_reference_lists |= has_list
        exchanges = exchanges_in(row, documents, answers)
        if is_scored and not answers:
            exchanges = [exchanges[0]._replace(replies=[Reply("", FAILED)])]
        group = None
        if self._by and (self.groups or row.has(self._by)):
            group = as_label(dotted.get(row.fields, self._by) if row.has(self._by) else None)
        return Part(row.id(), row.place, exchanges, references, group)


def _settle_summary(row: Row) -> None:
    """Takes "summary" as the hypothesis, if no other can be and it is not the reference."""
    names = set(map(plain, row.fields))
    if "summary" not in names or row.keys("hypothesis") or row.columns.is_named("hypothesis"):
        return
    if row.columns.is_taken("summary"):
        return
    others = row.columns.is_named("reference") or (names - {"summary"}) & USUAL["reference"]
    if not others and (row.columns.is_named("document") or names & USUAL["document"]):
        raise InputError(
            f'{row.place}: there is no "hypothesis" field, and "summary" could be a system\'s or '
            "the reference. Name the column to score with --hypothesis-column (its fields: "
            f"{', '.join(list(row.fields)[:12])})."
        )
    row.columns.settle("hypothesis", ["summary"])
