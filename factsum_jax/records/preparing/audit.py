"""Writes `filter`'s `--details` and `--report`, which show every edit and dropped sentence."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, NamedTuple

from factsum_jax.corpus.row import Id
from factsum_jax.corpus.source import Source
from factsum_jax.entities.filtering import REASONS, Dropped
from factsum_jax.entities.repair.references import Change
from factsum_jax.entities.support import Verdict
from factsum_jax.scoring.details import details_writer
from factsum_jax.scoring.report.flagged import Flagged
from factsum_jax.scoring.report.page import render_with_script
from factsum_jax.scoring.report.worst import EXAMPLES, card
from factsum_jax.storage.files import text_writer

_FIELDS = "id sentence sentence_start sentence_end entity type start end matcher missing pair_kept"
_FIELDS += " reason"
_UNSUPPORTED = "unsupported"  # The `reason` of a sentence that has an unsupported entity.
_EDIT_FIELDS = "action old new repaired"  # A table has these too, if summaries are repaired.


class Removal(NamedTuple):
    """Holds what the repair and the filter took from one pair."""

    id: Id
    document: str
    dropped: list[Dropped]
    is_kept: bool
    changes: list[Change]  # Only the repairs of sentences that the filter then keeps.


def kept_changes(changes: Sequence[Change], dropped: Sequence[Dropped]) -> list[Change]:
    """Returns the repairs whose sentence the filter did not drop afterwards."""
    starts, kept, shift = [sentence.start for sentence in dropped], [], 0
    for change in changes:
        start = change.start + shift  # Dropped sentences' offsets are in the repaired summary.
        shift += len(change.after) - len(change.before)
        last = bisect_left(starts, start + len(change.after)) - 1
        if last < 0 or starts[last] + len(dropped[last].text) <= start:
            kept.append(change)
    return kept


class Audit:
    def __init__(
        self, stack: ExitStack, matcher: str, table: Path | None, page: Path | None, repair: bool
    ) -> None:
        """Opens the files that are wanted, and leaves them to `stack` to close."""
        fields = f"{_FIELDS} {_EDIT_FIELDS}" if repair else _FIELDS
        self._matcher, self._fields = matcher, fields.split()
        self._details = stack.enter_context(details_writer(table, fields)) if table else None
        self._report = stack.enter_context(text_writer(page)) if page else None
        self._cards, self._flagged = list[dict[str, Any]](), Flagged()

    def add(self, removal: Removal) -> None:
        if self._details:
            for row in self._rows(removal):
                self._details(row)
        if self._report:
            self._flagged.add(edit.verdict for change in removal.changes for edit in change.edits)
            self._flagged.add(verdict for each in removal.dropped for verdict in each.verdicts)
            self._cards += (self._card_of_a_change(removal, change) for change in removal.changes)
            self._cards += (self._card(removal, sentence) for sentence in removal.dropped)

    def finish(self, source: Source, result: Mapping[str, Any]) -> None:
        if self._report:
            types = {entity["type"] for each in self._cards for entity in each["entities"]}
            page = render_with_script(
                "records/preparing/audit.html",
                name=source.name,
                warnings=[*result["warnings"], *source.notes.said],
                result=result,
                matcher=self._matcher,
                terms=self._flagged.most_often(),
                types=sorted(types),
                examples=self._cards,
                with_source=EXAMPLES,
            )
            self._report.write(page)

    def _rows(self, removal: Removal) -> Iterator[dict[str, Any]]:
        def row(sentence: str, start: int, verdict: Verdict | None, *rest: Any) -> dict[str, Any]:
            entity, missing = (verdict[0], verdict[1].missing) if verdict else ((None,) * 4, None)
            place = start, start + len(sentence)
            values = removal.id, sentence, *place, *entity, self._matcher, missing, removal.is_kept
            return dict(zip(self._fields, (*values, *rest), strict=False))

        for start, before, after, edits in removal.changes:
            for edit in edits:
                texts = before[edit.start : edit.end], edit.new, after
                yield row(before, start, edit.verdict.moved(start), _UNSUPPORTED, edit.kind, *texts)
        for sentence in removal.dropped:
            rest = sentence.reason or _UNSUPPORTED, "dropped", None, None, None
            for verdict in [None] if sentence.reason else sentence.unsupported:
                yield row(sentence.text, sentence.start, verdict, *rest)

    def _card_of_a_change(self, removal: Removal, change: Change) -> dict[str, Any]:
        verdicts = [edit.verdict for edit in change.edits]
        shown = card(removal.id, "repaired", change.before, verdicts, self._source(removal))
        return shown | {"edited": _difference(change.before, change.after)}

    def _source(self, removal: Removal) -> str | None:
        return removal.document if len(self._cards) < EXAMPLES else None

    def _card(self, removal: Removal, sentence: Dropped) -> dict[str, Any]:
        def inside(offset: int) -> int:
            return min(max(offset - sentence.start, 0), len(sentence.text))

        verdicts = [
            Verdict(entity._replace(start=inside(entity.start), end=inside(entity.end)), match)
            for entity, match in sentence.verdicts
        ]
        fate = "the rest of the pair is kept" if removal.is_kept else "the pair is dropped"
        if sentence.reason:
            fate = f"{REASONS[sentence.reason]}; {fate}"
        shown = card(removal.id, "dropped", sentence.text, verdicts, self._source(removal))
        return shown | {"fate": fate}


def _difference(before: str, after: str) -> list[tuple[str, str]]:
    """Returns a word diff as (text, tag) pairs, where the tag is "del", "ins" or ""."""
    old, new = (re.findall(r"\w+|\W", text) for text in (before, after))
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    stretches, done_old, done_new = list[tuple[list[str], str]](), 0, 0
    for at_old, at_new, size in blocks:
        if old[at_old : at_old + size] != [" "]:  # A lone space would cut one edit in two.
            stretches += (old[done_old:at_old], "del"), (new[done_new:at_new], "ins")
            stretches.append((old[at_old : at_old + size], ""))
            done_old, done_new = at_old + size, at_new + size
    return [("".join(tokens), tag) for tokens, tag in stretches if tokens]
