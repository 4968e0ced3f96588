"""Reads and checks a file that `score` was given, and keeps it on disk to be fetched by id."""

import pickle
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import bar
from factsum_jax.corpus.columns import USUAL, Role, plain
from factsum_jax.corpus.examples import MAX_DOCUMENT, as_hypothesis, references_in
from factsum_jax.corpus.reader import read_rows
from factsum_jax.corpus.row import Id, Row
from factsum_jax.corpus.source import Source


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
        self.source = source
        self.offsets: dict[str, int] = {}  # By id as text, because CSV's "7" is JSON's 7.
        self.systems: list[str] = []  # The columns that hold hypotheses.
        self.has_ids = self.has_references = False
        self.last_filled = 0  # The number of the last row that holds anything.
        self._spool = tempfile.TemporaryFile(prefix="factsum-")  # noqa: SIM115
        roles = [*needs, *takes]
        rows = read_rows(source, roles=roles, plain_text=needs[0] if len(needs) == 1 else None)
        for row in bar(f"Reading {source}", rows, unit=" rows"):
            if row.number == 1 and "hypothesis" in needs:
                _settle_summary(row)
                self.systems = row.keys("hypothesis", required=True)
            self._add(row, _part(row, roles, needs))

    def get(self, key: str) -> Part:
        self._spool.seek(self.offsets[key])
        return pickle.load(self._spool)  # Only ever what `_add` wrote.

    def _add(self, row: Row, part: Part) -> None:
        if (key := str(part.id)) in self.offsets:
            raise InputError(
                f"{row.place}: the id {part.id!r} is repeated from {self.get(key).place}. Give "
                'each row its own id, or pass --id-column "" to go by the order of the rows.'
            )
        has_id = row.given_id() is not None
        self.has_ids |= has_id
        self.has_references |= bool(part.references)
        if has_id or any([part.document, *part.references, *part.hypotheses]):
            self.last_filled = row.number
        self.offsets[key] = self._spool.tell()
        try:
            pickle.dump(part, self._spool)
        except OSError as error:
            raise InputError(
                f"Cannot keep a working copy of {self.source}: {error.strerror}. "
                "Set TMPDIR to a folder with room for it."
            ) from error


def _part(row: Row, roles: Sequence[Role], needs: Sequence[Role]) -> Part:
    document, references, hypotheses = None, [], []
    if "document" in needs or ("document" in roles and row.keys("document")):
        document = row.text(row.key("document"), MAX_DOCUMENT)
    if "hypothesis" in roles:
        keys = row.keys("hypothesis", required=True)
        hypotheses = [as_hypothesis(row.fields[key], f'{row.place}: "{key}"') for key in keys]
    if "reference" in roles:
        texts = references_in(row, required="reference" in needs)
        references = [text for text in texts if text.strip()]
    return Part(row.id(), row.place, document, references, hypotheses)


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
