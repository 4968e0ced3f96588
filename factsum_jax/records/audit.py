"""Writes `filter`'s `--details` and `--report`, which show every dropped sentence and why."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import IO, Any, NamedTuple

from factsum_jax.corpus.row import Id
from factsum_jax.entities.filtering import Dropped
from factsum_jax.entities.support import Verdict
from factsum_jax.scoring.details import RowWriter, details_writer
from factsum_jax.scoring.report.flagged import Flagged
from factsum_jax.scoring.report.page import render_with_script
from factsum_jax.scoring.report.worst import EXAMPLES, card
from factsum_jax.storage.files import text_writer
from factsum_jax.storage.paths import AnyPath, as_path

_FIELDS = "id sentence sentence_start sentence_end entity type start end matcher missing pair_kept"


class Loss(NamedTuple):
    """Holds what the filter took from one pair."""

    id: Id
    document: str
    dropped: list[Dropped]
    is_kept: bool


class Audit:
    def __init__(self, matcher: str, details: RowWriter | None, report: IO[str] | None) -> None:
        self._matcher, self._details, self._report = matcher, details, report
        self._cards, self._flagged = list[dict[str, Any]](), Flagged()

    def add(self, loss: Loss) -> None:
        if self._details:
            for row in self._rows(loss):
                self._details(row)
        if self._report:
            self._flagged.add(verdict for each in loss.dropped for verdict in each.verdicts)
            self._cards += (self._card(loss, sentence) for sentence in loss.dropped)

    def finish(self, name: str, result: Mapping[str, Any]) -> None:
        if self._report:
            types = {entity["type"] for each in self._cards for entity in each["entities"]}
            page = render_with_script(
                "records/audit.html",
                name=name,
                result=result,
                matcher=self._matcher,
                terms=self._flagged.most_often(),
                types=sorted(types),
                examples=self._cards,
                with_source=EXAMPLES,
            )
            self._report.write(page)

    def _rows(self, loss: Loss) -> Iterator[dict[str, Any]]:
        for sentence in loss.dropped:
            place = sentence.start, sentence.start + len(sentence.text)
            for entity, match in sentence.unsupported:
                values = loss.id, sentence.text, *place, *entity, self._matcher, match.missing
                yield dict(zip(_FIELDS.split(), (*values, loss.is_kept), strict=True))

    def _card(self, loss: Loss, sentence: Dropped) -> dict[str, Any]:
        def inside(offset: int) -> int:
            return min(max(offset - sentence.start, 0), len(sentence.text))

        verdicts = [
            Verdict(entity._replace(start=inside(entity.start), end=inside(entity.end)), match)
            for entity, match in sentence.verdicts
        ]
        document = loss.document if len(self._cards) < EXAMPLES else None
        fate = "the rest of the pair is kept" if loss.is_kept else "the pair is dropped"
        return card(loss.id, fate, sentence.text, verdicts, document)


@contextmanager
def auditing(matcher: str, details: AnyPath | None, report: AnyPath | None) -> Iterator[Audit]:
    with ExitStack() as files:
        rows = files.enter_context(details_writer(as_path(details), _FIELDS)) if details else None
        page = files.enter_context(text_writer(as_path(report))) if report else None
        yield Audit(matcher, rows, page)
