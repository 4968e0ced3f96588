"""`factsum filter`: the entity filter alone, from a corpus to JSON Lines, for any trainer."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import bar, log
from factsum_jax.corpus import dotted
from factsum_jax.corpus.examples import MAX_DOCUMENT, Pair, as_pair, clean_pair
from factsum_jax.corpus.nested import document_key
from factsum_jax.corpus.reader import files_of, read_rows
from factsum_jax.corpus.recipe import Recipe, load_recipe
from factsum_jax.corpus.row import Row
from factsum_jax.corpus.source import ColumnNames, Reading, Source
from factsum_jax.corpus.turns import as_turns
from factsum_jax.distributed.process_pool import map_chunks
from factsum_jax.entities.doubts import Doubt, Doubts, doubt_about, warnings_about
from factsum_jax.entities.examiner import STRICT, examiner_files, rules_of
from factsum_jax.entities.filtering import filter_reference
from factsum_jax.entities.support import load_matcher
from factsum_jax.pretrained.model import find_model
from factsum_jax.records.annotate import Annotator, characters, examiner_for, judge_references
from factsum_jax.records.audit import Loss, auditing
from factsum_jax.records.tally import Tally, emptied
from factsum_jax.settings.presets import ConfigSource, config_files, load_config
from factsum_jax.settings.schema import DataConfig
from factsum_jax.storage.files import check_not_inputs, row_writer
from factsum_jax.storage.paths import AnyPath, as_path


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
    inputs = [*config_files(config), *examiner_files(data.ner, data.glossary)]
    outputs = [as_path(path) for path in (out, details, report) if path is not None]
    if data.gap_sentences:
        raise InputError("data.gap_sentences makes records, not rows. Use `factsum prepare`.")
    if data.glossary and data.matcher != STRICT:
        raise InputError(f"Only the {STRICT} matcher reads a glossary. Add --matcher {STRICT}.")
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("Two of out, details and report are the same file. Name one for each.")
    if data.filter_within_cut:
        model = find_model(settings.model)
        annotator = Annotator.of(data, model)
        inputs += model.small_files()
    recipe, skipped, tally = load_recipe(data.recipe), Counter[str](), Tally()
    load_matcher(data.matcher)
    source = Source(path, Reading.of(columns, encoding, sheet, reference_list))
    check_not_inputs(outputs, [*files_of(source), *inputs])
    total = sum(1 for _ in _usable(source, recipe, skipped))  # Finds a broken row first.
    if not total:
        raise InputError(f"{source}: every row was skipped ({dict(skipped)}). Check the recipe.")
    with row_writer(as_path(out)) as write, ExitStack() as files:
        audit = files.enter_context(auditing(data.matcher, details, report, repair))
        recogniser, doubts = examiner_for(data).identity, Doubts()
        work = partial(_filtered, data, annotator, repair, len(outputs) > 1)
        results = map_chunks(work, _usable(source, recipe, Counter()), characters)
        for row in bar("Filtering", results, total=total, unit=" rows"):
            tally.add(row.tally)
            doubts.add(row.doubt)
            if row.loss:
                audit.add(row.loss)
            if row.fields is not None:
                write(row.fields)
        result = {**tally.describe(), "skipped": dict(skipped), "recogniser": recogniser}
        result |= {"rules": rules_of(data.matcher), **_doubts(doubts, tally, source.name)}
        audit.finish(source, result)
        files.close()  # The audit is kept even if no pair is, when it is needed most.
        for line in result["warnings"]:
            log.warning(f"Warning: {line}")
        if not tally.counts["pairs_kept"]:
            raise emptied(source.name, "")
    return result


def _doubts(doubts: Doubts, tally: Tally, name: str) -> dict[str, Any]:
    counts = doubts.described() | {"names_nothing": not tally.counts["entities"]}
    return {"cannot_judge": counts, "warnings": warnings_about(counts, name)}


def _usable(source: Source, recipe: Recipe, skipped: Counter[str]) -> Iterator[tuple[Row, Pair]]:
    for row in read_rows(source):
        pair, reason = clean_pair(as_pair(row, recipe), recipe)
        if reason is None:
            yield row, pair
        else:
            skipped[reason] += 1


class _Outcome(NamedTuple):
    fields: dict[str, Any] | None  # This is the row to write, unless the pair is dropped.
    tally: Tally
    loss: Loss | None
    doubt: Doubt | None


def _filtered(
    data: DataConfig,
    annotator: Annotator | None,
    repair: bool,
    is_audited: bool,
    chunk: list[tuple[Row, Pair]],
) -> list[_Outcome]:
    """Filters some rows. An annotator is needed only to filter within the model's cut."""
    recipe, pairs, results = load_recipe(data.recipe), [pair for _, pair in chunk], []
    if annotator:
        references = annotator.references(pairs, repair)
    else:
        references = judge_references(data, pairs, [pair.document for pair in pairs], repair)
    recogniser = examiner_for(data).recogniser
    for (row, pair), judged in zip(chunk, references, strict=True):
        filtered = filter_reference(judged.repaired)
        tally = Tally.of(pair.id, judged.original, filtered)
        if repair:
            edits = sum(len(change.edits) for change in judged.changes)
            tally.counts.update(sentences_repaired=len(judged.changes), edits=edits)
        loss = Loss(pair.id, pair.document, filtered.dropped, filtered.kept > 0, judged.changes)
        results.append(
            _Outcome(
                _rewritten(row, recipe, pair, filtered.text) if filtered.kept else None,
                tally,
                loss if is_audited and (filtered.dropped or judged.changes) else None,
                doubt_about(pair.summary, pair.document, recogniser),
            )
        )
    return results


def _rewritten(row: Row, recipe: Recipe, pair: Pair, summary: str) -> dict[str, Any]:
    """Puts the id, the cleaned document and the filtered summary where the row had them."""
    id_key, document = next(iter(row.keys("id")), None), document_key(row, recipe.document_fields)
    fields = row.fields | {id_key or "id": pair.id} if id_key in (None, *row.fields) else row.fields
    if document in row.fields or pair.document != row.document(document, MAX_DOCUMENT):
        fields = dotted.replaced(fields, document, pair.document)
    key = row.key("reference", recipe.summary_fields)
    return dotted.replaced(
        fields, f"{key}.assistant" if as_turns(row.value(key, "reference")) else key, summary
    )
