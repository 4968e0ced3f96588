"""`factsum filter`: the entity filter alone, from a corpus to JSON Lines, for any trainer."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice, tee
from typing import TYPE_CHECKING, Any, NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import bar, log
from factsum_jax.corpus import dotted
from factsum_jax.corpus.chats.given import document_keys, is_prompt
from factsum_jax.corpus.chats.replies import with_text
from factsum_jax.corpus.chats.turns import as_turns
from factsum_jax.corpus.examples import Pair, clean_pair, pairs_in
from factsum_jax.corpus.reader import files_of, read_rows
from factsum_jax.corpus.recipe import Recipe
from factsum_jax.corpus.row import MAX_DOCUMENT, Row
from factsum_jax.corpus.source import ColumnNames, Reading, Source
from factsum_jax.corpus.texts import text_in
from factsum_jax.distributed.process_pool import map_chunks
from factsum_jax.entities.checker import STRICT, checker_files, rules_of
from factsum_jax.entities.cutting.small_talk import without_small_talk
from factsum_jax.entities.doubts import warnings_about
from factsum_jax.entities.support import load_matcher
from factsum_jax.records.preparing.audit import Audit, Removal, kept_changes
from factsum_jax.records.preparing.references import check_references, checker_for, recipe_for
from factsum_jax.records.preparing.tally import Tally, all_dropped_error, check_judged
from factsum_jax.settings.presets import ConfigSource, config_files, load_config
from factsum_jax.settings.schema import DataConfig
from factsum_jax.storage.files import check_not_inputs, row_writer
from factsum_jax.storage.paths import AnyPath, as_path

if TYPE_CHECKING:
    from factsum_jax.records.preparing.annotate import Annotator


def filter_file(
    path: AnyPath,
    *,
    out: AnyPath,
    config: ConfigSource = None,
    overrides: Mapping[str, Any] | None = None,
    columns: ColumnNames | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    reference_list: str = "references",
    shared_text: str | None = None,
    details: AnyPath | None = None,
    report: AnyPath | None = None,
    repair: bool = False,
) -> dict[str, Any]:
    """Writes the rows that the filter keeps, in order and with all their fields. Returns counts.

    With `repair`, here or in the config, each summary is repaired before it is filtered. `details`
    and `report` name a table and a page that show every edit and dropped sentence, and why.
    """
    settings = load_config(config, overrides)
    data, annotator, repair = settings.data, None, repair or settings.repair
    inputs = [*config_files(config), *checker_files(data.ner, data.glossary)]
    outputs = [as_path(path) for path in (out, details, report) if path is not None]
    if data.gap_sentences:
        raise InputError("data.gap_sentences makes records, not rows. Use `factsum prepare`.")
    if data.glossary and data.matcher != STRICT:
        raise InputError(f"Only the {STRICT} matcher reads a glossary. Add --matcher {STRICT}.")
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("Two of out, details and report are the same file. Name one for each.")
    if data.filter_within_cut:  # Only this needs `tokenizers`, whose import rules out forking.
        from factsum_jax.pretrained.model import find_model
        from factsum_jax.records.preparing.annotate import Annotator

        model = find_model(settings.model)
        annotator = Annotator.of(data, model)
        inputs += model.small_files()
    recipe, skipped, tally = recipe_for(data), Counter[str](), Tally()
    load_matcher(data.matcher)
    source = Source(path, Reading.of(columns, encoding, sheet, reference_list, shared_text))
    check_not_inputs(outputs, [*files_of(source), *inputs])
    total = sum(1 for _ in _usable(source, recipe, skipped))  # A bad row fails early.
    if not total:
        raise InputError(f"{source}: every row was skipped ({dict(skipped)}). Check the recipe.")
    with row_writer(as_path(out)) as write, ExitStack() as files:
        table, page = (as_path(file) if file else None for file in (details, report))
        audit = Audit(files, data.matcher, table, page, repair)
        recogniser, chatty = checker_for(data).identity, 0
        work = partial(_filtered, data, annotator, repair, len(outputs) > 1)
        in_order, ahead = tee(_usable(source, recipe, Counter()))
        results = map_chunks(work, (pairs for _, pairs in ahead), _characters, may_fork=True)
        rows = zip(in_order, results, strict=True)
        for (row, pairs), outcomes in bar("Filtering", rows, total=total, unit=" rows"):
            for outcome in outcomes:
                tally.add(outcome.tally)
                chatty += outcome.has_small_talk
                if outcome.removal:
                    audit.add(outcome.removal)
            if all(outcome.summary for outcome in outcomes):
                write(_rewritten(row, recipe, pairs, [outcome.summary for outcome in outcomes]))
        result = {**tally.describe(), "skipped": dict(skipped), "recogniser": recogniser}
        warnings = warnings_about(result["cannot_judge"], source.name)
        result |= {"rules": rules_of(data.matcher), "warnings": warnings}
        audit.finish(source, result)
        files.close()  # The audit is kept even if no pair is, when it is needed most.
        if data.matcher == STRICT:
            check_judged(result, source.name, drops=True)
        for line in warnings:
            log.warning(f"Warning: {line}")
        if not tally.counts["pairs_kept"]:
            raise all_dropped_error(source.name, "")
    if chatty:
        log.info(
            f"{chatty:,} of the kept summaries have a chat model's reasoning, lead-in or closing "
            "offer. `factsum prepare` and `run` leave those out. To do so for another trainer, "
            "pass --config.data.clean=True."
        )
    return result


_Answers = list[tuple[Pair, str]]  # One row's pairs, each with the path to its summary.


def _usable(
    source: Source, recipe: Recipe, skipped: Counter[str]
) -> Iterator[tuple[Row, _Answers]]:
    for row in read_rows(source):
        answers = []
        for given, path in pairs_in(row, recipe):
            pair, reason = clean_pair(given, recipe)
            answers.append((pair._replace(prompt=""), path))
            if reason is not None:  # Skip the whole row, or this answer would go out unchecked.
                skipped[reason] += 1
                break
        else:
            yield row, answers


def _characters(answers: _Answers) -> int:
    return sum(len(pair.document) + len(pair.summary) for pair, _ in answers)


class _Filtered(NamedTuple):
    summary: str  # This is empty if the pair is dropped.
    tally: Tally
    removal: Removal | None
    has_small_talk: bool


def _filtered(
    data: DataConfig,
    annotator: "Annotator | None",
    repair: bool,
    is_audited: bool,
    chunk: list[_Answers],
) -> list[list[_Filtered]]:
    """Filters some rows. An annotator is needed only to filter within the model's cut.

    A conversation needs all of its answers, so a row's pairs are kept or dropped together.
    """
    pairs = [pair for answers in chunk for pair, _ in answers]
    if annotator:
        references = iter(annotator.references(pairs, map(annotator.source, pairs), repair))
    else:
        references = iter(check_references(data, pairs, [p.document for p in pairs], repair))
    results = []
    for answers in chunk:
        checked = list(islice(references, len(answers)))
        each = [reference.repaired_filtered for reference in checked]
        is_kept, outcomes = all(filtered.kept for filtered in each), []
        for (pair, _), reference, filtered in zip(answers, checked, each, strict=True):
            tally = Tally.of(pair.id, reference.original, filtered)
            changes = kept_changes(reference.changes, filtered.dropped) if is_kept else []
            if not is_kept:
                tally.counts["pairs_kept"] = tally.counts["sentences_kept"] = 0
            if repair:
                edits = sum(len(change.edits) for change in changes)
                tally.counts.update(sentences_repaired=len(changes), edits=edits)
            removal = Removal(pair.id, pair.document, filtered.dropped, is_kept, changes)
            is_shown = is_audited and (filtered.dropped or changes)
            text = filtered.text * is_kept
            is_chatty = data.clean is None and without_small_talk(text) != text
            outcomes.append(_Filtered(text, tally, removal if is_shown else None, is_chatty))
        results.append(outcomes)
    return results


def _rewritten(row: Row, recipe: Recipe, answers: _Answers, summaries: list[str]) -> dict[str, Any]:
    """Puts the id, the cleaned document and the filtered summaries where the row had them.

    A prompt, and a source that lies in several fields, stay as they are.
    """
    last, id_key = answers[-1][0], next(iter(row.id_keys()), None)
    fields = row.fields | {id_key or "id": last.id} if id_key in (None, *row.fields) else row.fields
    key, *others = document_keys(row, recipe.document_fields)
    is_plain = not others and not is_prompt(row, key) and not as_turns(row.value(key, "document"))
    if is_plain and row.document(key, MAX_DOCUMENT) != last.document:
        fields = dotted.replaced(fields, key, last.document)
    for (_, path), summary in zip(answers, summaries, strict=True):
        fields = dotted.replaced(fields, path, _with_summary(row.value(path, "reference"), summary))
    return fields


def _with_summary(content: Any, summary: str) -> Any:
    """Returns a field's value with this summary, in the form that it had."""
    text = text_in(content, False)
    if isinstance(content, dict) and summary == text:
        return content
    if isinstance(content, dict) and text is None:  # It was read as its JSON.
        with suppress(ValueError):
            return json.loads(summary)
    has_parts = isinstance(content, list) and any(isinstance(part, dict) for part in content)
    return content if has_parts and summary == text else with_text(content, summary)
