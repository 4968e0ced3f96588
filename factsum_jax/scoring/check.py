"""Checks or repairs one summary against its document, for use in a service."""

from dataclasses import dataclass, field
from typing import NamedTuple

from factsum_jax.console.forks import delaying_forks
from factsum_jax.console.progress import log
from factsum_jax.corpus.row import MAX_DOCUMENT, MAX_SUMMARY, check_text
from factsum_jax.corpus.spans import Span
from factsum_jax.entities.checker import EntityChecker
from factsum_jax.entities.doubts import Doubts, warnings
from factsum_jax.entities.reading.edits import PlainText
from factsum_jax.entities.reading.forms import SummaryForms
from factsum_jax.entities.recognisers.recogniser import Recognisers
from factsum_jax.entities.repair.supported import supported_text
from factsum_jax.entities.support import Verdict
from factsum_jax.entities.types import Types
from factsum_jax.entities.verdict import check_summaries
from factsum_jax.settings.schema import DataConfig
from factsum_jax.storage.paths import AnyPath

_WITHOUT_AN_ANSWER = {
    "cut_off": "The summary opens a reasoning tag and never closes it, so it has no answer.",
    "empty": "The summary is empty, but for any reasoning and small talk.",
}


class CheckedEntity(NamedTuple):
    text: str  # `summary[start:end]`
    type: str
    start: int
    end: int
    supported: bool
    evidence: str | None  # `document[evidence_start:evidence_end]`, or None if unsupported.
    evidence_start: int | None
    evidence_end: int | None
    missing: str | None  # The part of a name, or the whole figure, that the document lacks.


@dataclass(frozen=True)
class Check:
    """Holds the verdicts on one summary. It is true only if the summary is `supported`."""

    supported: bool  # Whether the summary could be judged, and has no unsupported entity.
    entities: list[CheckedEntity]
    unsupported: list[CheckedEntity]
    warnings: list[str]  # Each says why the summary could not be judged, and what to do.
    # The spans of closed <think> blocks and JSON reasoning fields, which are not checked.
    set_aside: list[Span] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.supported


@delaying_forks()
def check(
    document: str,
    summary: str,
    *,
    ner: Recognisers = DataConfig.ner,
    types: Types | None = None,
    glossary: AnyPath | None = None,
) -> Check:
    """Says whether a document supports the names and figures of a summary, which may be Markdown.

    The verdict is that of `factsum score`. If `types` is given, only those types count. Markup,
    link addresses and citation marks are not checked.
    """
    document = check_text(document, MAX_DOCUMENT, "document")
    summary = check_text(summary, MAX_SUMMARY, "summary")
    checker = EntityChecker(ner, types, glossary)
    # Remove any chat markup and reasoning. `forms.origin` maps offsets back to `summary`.
    forms = SummaryForms.of(summary)
    (verdict,) = check_summaries(checker, [forms], [document], counts_figures=types is None)
    entities = [_checked(each, forms.origin, summary, document) for each in verdict.entities]
    unsupported = [entity for entity in entities if not entity.supported]

    doubts = Doubts()  # A doubt says why a summary cannot be judged, such as its language.
    doubts.add(verdict.doubt)
    notes = warnings(doubts.described(), lambda _: "The summary", in_python=True)
    notes += [_WITHOUT_AN_ANSWER[stop] for stop in verdict.stops if stop in _WITHOUT_AN_ANSWER]
    set_aside = forms.answer.reasoning if forms.answer else []
    return Check(not verdict.stops, entities, unsupported, notes, set_aside)


@delaying_forks()
def repair(
    document: str,
    summary: str,
    *,
    ner: Recognisers = DataConfig.ner,
    types: Types | None = None,
    glossary: AnyPath | None = None,
) -> str:
    """Returns a summary without what its document does not support: one that passes `check`, or "".

    A summary that passes comes back unchanged. One that cannot be judged gives "", and the reason
    is logged.
    """
    result = check(document, summary, ner=ner, types=types, glossary=glossary)
    for note in result.warnings:
        log.warning(note)
    if result.supported or result.warnings:
        return summary if result.supported else ""
    document = check_text(document, MAX_DOCUMENT, "document")
    summary = check_text(summary, MAX_SUMMARY, "summary")
    checker = EntityChecker(ner, types, glossary)
    return supported_text(summary, document, checker, figures=types is None)


def _checked(verdict: Verdict, origin: PlainText, summary: str, document: str) -> CheckedEntity:
    """Converts an entity's verdict to its public form, with offsets in the texts as given."""
    entity, match = verdict
    start, end = origin.span(entity.start, entity.end)
    first, last = match.spans[0] if match.spans else (None, None)
    evidence = document[first:last] if match.spans else None
    found = match.supported, evidence, first, last, match.missing or None
    return CheckedEntity(summary[start:end], entity.label, start, end, *found)
