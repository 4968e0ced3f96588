"""Reads and checks a file that `score` was given, and keeps it on disk to be fetched by id."""

import pickle
import re
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import bar
from factsum_jax.corpus.chat_rows import id_names
from factsum_jax.corpus.columns import USUAL, Role, plain
from factsum_jax.corpus.examples import MAX_DOCUMENT, hypothesis_in, references_in
from factsum_jax.corpus.nested import document_key, look_in_chat
from factsum_jax.corpus.reader import read_rows
from factsum_jax.corpus.row import Id, Row
from factsum_jax.corpus.source import Source

_LIKE_AN_ID = re.compile(
    r"[a-z]I[dD]$|(?i:^id_|(?:^|[ _.-])(?:(?:uu|doc|q)?id|key|url|file(?:name)?)$)"
)


class Part(NamedTuple):
    """Holds what one file says about one example."""

    id: Id
    place: str
    document: str | None
    references: list[str]
    hypotheses: list[str]


class ScoredFile:
    def __init__(self, source: Source, needs: Sequence[Role], takes: Sequence[Role] = ()) -> None:
        """Reads the file. It must have the roles in `needs`, and may have those in `takes`."""
        self.source, self._needs, self._roles = source, needs, [*needs, *takes]
        self.offsets: dict[str, int] = {}  # By id as text, because CSV's "7" is JSON's 7.
        self.other_ids: dict[str, list[Id]] = {}  # Columns that might join it to another file.
        self.failed: set[int | None] = set()  # The offsets of requests that report an error.
        self.systems: list[str] = []  # The columns that hold hypotheses.
        self.has_ids = self.has_references = self.has_reference_lists = False
        self.has_named_id = self.lacks_named_id = self.is_batch = False
        self.id_column: str | None = None  # This is one of `other_ids`, if it is joined by that.
        self.last_filled = 0  # The number of the last row that holds anything.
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

    def get(self, key: str) -> Part:
        self._spool.seek(self.offsets[key])
        return pickle.load(self._spool)  # Only ever what `_add` wrote.

    def take_ids_from(self, column: str) -> None:
        self.offsets = dict(
            zip(map(str, self.other_ids[column]), self.offsets.values(), strict=True)
        )
        self.id_column, self.has_ids = column, True

    def _add(self, row: Row, part: Part) -> None:
        if (key := str(part.id)) in self.offsets:
            raise InputError(
                f"{row.place}: the id {part.id!r} is repeated from {self.get(key).place}. Give "
                'each row its own id, or pass --id-column "" to go by the order of the rows.'
            )
        for name, ids in list(self.other_ids.items()):
            if isinstance(value := row.fields.get(name), str | int) and len(str(value)) < 1000:
                ids.append(value)
            else:
                del self.other_ids[name]
        has_id = row.given_id(id_names(row.fields)) is not None
        self.has_ids |= has_id
        self.has_references |= bool(part.references)
        if has_id or any([part.document, *part.references, *part.hypotheses]):
            self.last_filled = row.number
        self.offsets[key] = self._spool.tell()
        if part.hypotheses and not any(part.hypotheses) and row.has_failed():
            self.failed.add(self.offsets[key])
        try:
            pickle.dump(part, self._spool)
        except OSError as error:
            raise InputError(
                f"Cannot keep a working copy of {self.source}: {error.strerror}. "
                "Set TMPDIR to a folder with room for it."
            ) from error

    def _settle_id(self, row: Row) -> None:
        """Chooses among the id columns that the user named, since each file may have its own."""
        self.is_batch = "custom_id" in row.fields
        if row.columns.is_named("id"):
            present = list(filter(row.has, row.columns.paths_of("id")))
            row.columns.narrow("id", present)
            self.has_named_id, self.lacks_named_id = bool(present), not present
        if "id" not in self.source.reading.columns or self.lacks_named_id:
            others = set(row.fields) - set(row.keys("id", id_names(row.fields)))
            self.other_ids = {n: [] for n in sorted(others) if _LIKE_AN_ID.search(n.strip())}

    def _part(self, row: Row) -> Part:
        document, references, hypotheses = None, [], []
        if "document" in self._needs:
            look_in_chat(row, "document")
            row.key("document")  # Its absence is the first thing to report.
        if "hypothesis" in self._roles:
            hypotheses = self._hypotheses(row)
        if "reference" in self._roles:
            texts, has_list = references_in(row, required="reference" in self._needs)
            references = [text for text in texts if text.strip()]
            self.has_reference_lists |= has_list
        if "document" in self._needs or ("document" in self._roles and row.keys("document")):
            document = row.document(document_key(row), MAX_DOCUMENT)
        return Part(row.id(id_names(row.fields)), row.place, document, references, hypotheses)

    def _hypotheses(self, row: Row) -> list[str]:
        if row.number == 1:
            _settle_summary(row)
        look_in_chat(row, "hypothesis")
        if not row.keys("hypothesis") and row.has_failed():
            return [""]
        keys = row.keys("hypothesis", required=True)
        self.systems = self.systems or keys
        return [hypothesis_in(row, key) for key in keys]


def _settle_summary(row: Row) -> None:
    """Takes "summary" as the hypothesis, if no other can be and it is not the reference."""
    names = set(map(plain, row.fields))
    if "summary" not in names or row.keys("hypothesis") or row.columns.is_named("hypothesis"):
        return
    if row.columns.is_taken("summary"):
        return
    others = row.columns.is_named("reference") or (names - {"summary"}) & USUAL["reference"]
    if not others and row.keys("document"):
        raise InputError(
            f'{row.place}: there is no "hypothesis" field, and "summary" could be a system\'s or '
            "the reference. Name the column to score with --hypothesis-column (its fields: "
            f"{', '.join(list(row.fields)[:12])})."
        )
    row.columns.settle("hypothesis", ["summary"])
