"""Writes `filter`'s `--details` and `--report`, which show every edit and dropped sentence."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from difflib import SequenceMatcher
from typing import IO, Any, NamedTuple

from factsum_jax.corpus.row import Id
from factsum_jax.corpus.source import Source
from factsum_jax.entities.filtering import REASONS, Dropped
from factsum_jax.entities.repair.references import Change
from factsum_jax.entities.support import Verdict
from factsum_jax.scoring.details import RowWriter, details_writer
from factsum_jax.scoring.report.flagged import Flagged
from factsum_jax.scoring.report.page import render_with_script
from factsum_jax.scoring.report.worst import EXAMPLES, card
from factsum_jax.storage.files import text_writer
from factsum_jax.storage.paths import AnyPath, as_path

_FIELDS = "id sentence sentence_start sentence_end entity type start end matcher missing pair_kept"
_FIELDS += " reason"
_OWN = "unsupported"  # This is the reason where a sentence has an unsupported entity of its own.
_OF_AN_EDIT = "action old new repaired"  # A table has these too, if summaries are repaired.


class Loss(NamedTuple):
    """Holds what the repair and the filter took from one pair."""

    id: Id
    document: str
    dropped: list[Dropped]
    is_kept: bool
    changes: list[Change]  # These are of the sentences that the filter then keeps.


def kept_changes(changes: Sequence[Change], dropped: Sequence[Dropped]) -> list[Change]:
    """Leaves out the repairs that were not enough, so that their sentence is dropped after all."""
    starts, kept, shift = [sentence.start for sentence in dropped], [], 0
    for change in changes:
        start = change.start + shift  # Dropped sentences count in the repaired summary.
        shift += len(change.after) - len(change.before)
        last = bisect_left(starts, start + len(change.after)) - 1
        if last < 0 or starts[last] + len(dropped[last].text) <= start:
            kept.append(change)
    return kept


class Audit:
    def __init__(
        self, matcher: str, details: RowWriter | None, report: IO[str] | None, fields: str
    ) -> None:
        self._fields = fields.split()
        self._matcher, self._details, self._report = matcher, details, report
        self._cards, self._flagged = list[dict[str, Any]](), Flagged()

    def add(self, loss: Loss) -> None:
        if self._details:
            for row in self._rows(loss):
                self._details(row)
        if self._report:
            self._flagged.add(edit.verdict for change in loss.changes for edit in change.edits)
            self._flagged.add(verdict for each in loss.dropped for verdict in each.verdicts)
            self._cards += (self._card_of_a_change(loss, change) for change in loss.changes)
            self._cards += (self._card(loss, sentence) for sentence in loss.dropped)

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

    def _rows(self, loss: Loss) -> Iterator[dict[str, Any]]:
        def row(
            sentence: str, start: int, verdict: Verdict | None, *rest: str | None
        ) -> dict[str, Any]:
            entity, missing = (verdict[0], verdict[1].missing) if verdict else ((None,) * 4, None)
            place = start, start + len(sentence)
            values = loss.id, sentence, *place, *entity, self._matcher, missing, loss.is_kept, *rest
            return dict(zip(self._fields, values, strict=False))

        for start, before, after, edits in loss.changes:
            for edit in edits:
                texts = before[edit.start : edit.end], edit.new, after
                yield row(before, start, edit.verdict.moved(start), _OWN, edit.kind, *texts)
        for sentence in loss.dropped:
            rest = sentence.reason or _OWN, "dropped", None, None, None
            for verdict in [None] if sentence.reason else sentence.unsupported:
                yield row(sentence.text, sentence.start, verdict, *rest)

    def _card_of_a_change(self, loss: Loss, change: Change) -> dict[str, Any]:
        verdicts = [edit.verdict for edit in change.edits]
        shown = card(loss.id, "repaired", change.before, verdicts, self._source(loss))
        return shown | {"edited": _difference(change.before, change.after)}

    def _source(self, loss: Loss) -> str | None:
        return loss.document if len(self._cards) < EXAMPLES else None

    def _card(self, loss: Loss, sentence: Dropped) -> dict[str, Any]:
        def inside(offset: int) -> int:
            return min(max(offset - sentence.start, 0), len(sentence.text))

        verdicts = [
            Verdict(entity._replace(start=inside(entity.start), end=inside(entity.end)), match)
            for entity, match in sentence.verdicts
        ]
        fate = "the rest of the pair is kept" if loss.is_kept else "the pair is dropped"
        if sentence.reason:
            fate = f"{REASONS[sentence.reason]}; {fate}"
        shown = card(loss.id, "dropped", sentence.text, verdicts, self._source(loss))
        return shown | {"fate": fate}


def _difference(before: str, after: str) -> list[tuple[str, str]]:
    """Cuts a sentence into stretches, with the HTML tag of each that was deleted or inserted."""
    old, new = (re.findall(r"\w+|\W", text) for text in (before, after))
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    stretches, done_old, done_new = list[tuple[list[str], str]](), 0, 0
    for at_old, at_new, size in blocks:
        if old[at_old : at_old + size] != [" "]:  # A lone space would cut one edit in two.
            stretches += (old[done_old:at_old], "del"), (new[done_new:at_new], "ins")
            stretches.append((old[at_old : at_old + size], ""))
            done_old, done_new = at_old + size, at_new + size
    return [("".join(tokens), tag) for tokens, tag in stretches if tokens]


@contextmanager
def auditing(
    matcher: str, details: AnyPath | None, report: AnyPath | None, repair: bool
) -> Iterator[Audit]:
    fields = f"{_FIELDS} {_OF_AN_EDIT}" if repair else _FIELDS
    with ExitStack() as files:
        rows = files.enter_context(details_writer(as_path(details), fields)) if details else None
        page = files.enter_context(text_writer(as_path(report))) if report else None
        yield Audit(matcher, rows, page, fields)
