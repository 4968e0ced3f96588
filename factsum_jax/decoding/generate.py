"""`factsum generate`: a summary for each row of a file, in the form that `score` reads."""

import hashlib
import json
import secrets
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, nullcontext
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any

from factsum_jax.console.interrupts import interruptible
from factsum_jax.console.progress import bar, log
from factsum_jax.corpus.examples import Article, read_articles
from factsum_jax.corpus.reader import files_of
from factsum_jax.corpus.source import ColumnNames, Reading, Source
from factsum_jax.decoding.journal import open_journal
from factsum_jax.decoding.loading import model_files, recipe_of
from factsum_jax.decoding.pipeline import Pipeline, Request, Summary
from factsum_jax.decoding.search.settings import takes_generation_flags
from factsum_jax.decoding.snapshot import snapshot_of
from factsum_jax.distributed import hosts
from factsum_jax.entities.checker import checker_files
from factsum_jax.entities.doubts import CAUSES, Doubts, warnings
from factsum_jax.entities.recognisers.recogniser import Recognisers
from factsum_jax.records.record import Record
from factsum_jax.storage.files import check_not_inputs, check_rows_path
from factsum_jax.storage.paths import AnyPath, as_path

Articles = Callable[[], Iterable[Article]]  # Each call must yield the same articles.

_COUNTS = ("n", "rows_failed", "hit_length_limit", "sources_cut", "empty_documents")
_GUARD_COUNTS = ("rows_changed", "rows_shortened", "rows_unresolved", "rows_not_judged")


@takes_generation_flags
def generate(
    path: AnyPath,
    *,
    model: AnyPath,
    out: AnyPath,
    ner: Recognisers | None = None,
    entities_column: str | None = None,
    columns: ColumnNames | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    reference_list: str = "references",
    shared_text: str | None = None,
    **flags: Any,
) -> dict[str, Any]:
    """Summarises a file's rows, resuming an unfinished job. Returns counts and settings."""
    source, recipe = (
        Source(path, Reading.of(columns, encoding, sheet, reference_list, shared_text)),
        recipe_of(model),
    )
    check_rows_path(as_path(out))
    inputs = chain(files_of(source), model_files(model), checker_files(ner, flags.get("glossary")))
    check_not_inputs([as_path(out)], inputs)
    # Read the rows first, so that a bad row is reported before the model is loaded.
    with snapshot_of(source, read_articles(source, recipe, entities_column)) as articles:
        pipeline = Pipeline(model, ner, **flags)
        return write_summaries(pipeline, articles.__iter__, recipe.clean_document, as_path(out))


@interruptible()
def write_summaries(
    pipeline: Pipeline,
    articles: Articles,
    clean: Callable[[str], str],
    out: Path,
    announce: bool = True,
) -> dict[str, Any]:
    """Writes a row for each article, resuming if it can. The counts include resumed rows."""

    def request(article: Article) -> Request:
        given = pipeline.given_list(article.entities, f"The entity list of row {article.id!r}")
        return Request(clean(article.document), given, article.gaps)

    rows, has_lists, content = 0, False, hashlib.sha256()
    for article in articles():
        asked = request(article)  # Hash the cleaned text too, since a recipe can be edited.
        rows, has_lists = rows + 1, bool(asked.preamble) or has_lists
        content.update(json.dumps([_from_input(article), asked[:-1], *asked.gaps]).encode())
    settings, doubts = pipeline.settings, Doubts()
    if announce:
        log.info(f"Decoding with {', '.join(f'{k}={v!r}' for k, v in settings.items())}.")

    job = [pipeline.identity(), content.hexdigest()]
    hosts.check_same(job, "rows, weights or settings")
    job += [] if pipeline.may_resume else [secrets.token_hex()]
    with ExitStack() as stack:
        inputs = map(_from_input, articles())
        opened = open_journal(out, job, inputs) if hosts.is_lead() else nullcontext(None)
        journal = hosts.together(lambda: stack.enter_context(opened))
        if resumed_from := hosts.gather(journal.rows if journal else 0)[0]:
            log.info(f"Resuming after row {resumed_from:,}.")
        ahead, in_order = tee((a, request(a)) for a in islice(articles(), resumed_from, None))
        summaries = pipeline.summarise_on_all_hosts((asked for _, asked in ahead), has_lists)
        summaries = bar("Generating", summaries, total=rows, initial=resumed_from, unit=" rows")
        for summary, (article, asked) in zip(summaries, in_order, strict=True):
            doubts.add(summary.doubt)
            if journal:
                facts = _facts(summary, asked.document)
                journal.add(_row(pipeline, article, summary), [n for n in facts if facts[n]])
        counts = Counter(hosts.by_lead(lambda: journal.finish(out, rows) if journal else {}))
    causes = doubts.described() | {cause: counts[cause] for cause in CAUSES}
    for warning in warnings(causes, lambda count: f"{count:,} of the guarded summaries"):
        log.warning(warning)
    return {
        **{name: counts[name] for name in _COUNTS + _GUARD_COUNTS * settings["guard"]},
        "resumed_from": resumed_from,
        "settings": settings,
        "not_implemented": pipeline.model.not_implemented,
    }


def _facts(summary: Summary, document: str) -> dict[str, Any]:
    """Maps the name of each count to a value that is truthy if this summary adds to it."""
    return {
        "rows_failed": summary.failed,
        "hit_length_limit": summary.hit_length_limit,
        "sources_cut": summary.source_cut,
        "empty_documents": not document.strip(),
        "rows_changed": summary.blocked,
        "rows_shortened": summary.sentences_left_out and not summary.failed,
        "rows_unresolved": summary.unresolved,
        "rows_not_judged": summary.not_judged,
        **{cause: summary.not_judged == cause for cause in CAUSES},
    }


def article_of(record: Record, filtered: bool) -> Article:
    """Returns a validation or test record as an article. Its text is already cleaned."""
    if record.id is None:
        raise LookupError("Training records hold no text.")
    return Article(record.id, record.document, record.target(filtered).reference, gaps=record.gaps)


def _from_input(article: Article) -> dict[str, Any]:
    reference = {} if article.reference is None else {"reference": article.reference}
    return {"id": article.id, "document": article.document} | reference


def _row(pipeline: Pipeline, article: Article, summary: Summary) -> dict[str, Any]:
    """Makes a row of the output. `score` reads its `finish_reason` as it reads an API's."""
    reason = "error" if summary.failed else "length" if summary.hit_length_limit else "stop"
    row = _from_input(article) | {"hypothesis": summary.text, "finish_reason": reason}
    if pipeline.target_format.lists_entities:
        row["entities"] = summary.entities
    if pipeline.settings["guard"]:
        guarded = "blocked", "sentences_left_out", "unresolved", "not_judged"
        row |= {name: getattr(summary, name) for name in guarded}
    return row
