"""`factsum filter`: the entity filter alone, from a corpus to JSON Lines, for any trainer."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import bar
from factsum_jax.corpus.examples import Pair, as_pair, clean_pair
from factsum_jax.corpus.reader import files_of, read_rows
from factsum_jax.corpus.recipe import Recipe, load_recipe
from factsum_jax.corpus.row import Row
from factsum_jax.corpus.source import ColumnNames, Reading, Source
from factsum_jax.distributed.process_pool import map_chunks
from factsum_jax.entities.filtering import filter_reference
from factsum_jax.entities.recognisers.recogniser import load_recogniser, recogniser_files
from factsum_jax.entities.support import load_matcher
from factsum_jax.pretrained.model import find_model
from factsum_jax.records.annotate import Annotator, characters, judge_references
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
) -> dict[str, Any]:
    """Writes the rows that the filter keeps, in order and with all their fields. Returns counts."""
    settings = load_config(config, overrides)
    data, annotator = settings.data, None
    inputs = [*config_files(config), *recogniser_files(data.ner)]
    if data.gap_sentences:
        raise InputError("data.gap_sentences makes records, not rows. Use `factsum prepare`.")
    if data.filter_within_cut:
        model = find_model(settings.model)
        annotator = Annotator.of(data, model)
        inputs += model.small_files()
    recipe, skipped, tally = load_recipe(data.recipe), Counter[str](), Tally()
    load_matcher(data.matcher)
    source = Source(path, Reading.of(columns, encoding, sheet))
    check_not_inputs([as_path(out)], [*files_of(source), *inputs])
    total = sum(1 for _ in _usable(source, recipe, skipped))  # Finds a broken row first.
    if not total:
        raise InputError(f"{source}: every row was skipped ({dict(skipped)}). Check the recipe.")
    with row_writer(as_path(out)) as write:
        recogniser = load_recogniser(data.ner, data.types).identity
        work = partial(_filtered, data, annotator)
        results = map_chunks(work, _usable(source, recipe, Counter()), characters)
        for fields, counted in bar("Filtering", results, total=total, unit=" rows"):
            tally.add(counted)
            if fields is not None:
                write(fields)
        if not tally.counts["pairs_kept"]:
            raise emptied(source.name, "")
    return {**tally.describe(), "skipped": dict(skipped), "recogniser": recogniser}


def _usable(source: Source, recipe: Recipe, skipped: Counter[str]) -> Iterator[tuple[Row, Pair]]:
    for row in read_rows(source):
        pair, reason = clean_pair(as_pair(row, recipe), recipe)
        if reason is None:
            yield row, pair
        else:
            skipped[reason] += 1


def _filtered(
    data: DataConfig, annotator: Annotator | None, chunk: list[tuple[Row, Pair]]
) -> list[tuple[dict[str, Any] | None, Tally]]:
    """Filters some rows. An annotator is needed only to filter within the model's cut."""
    recipe, pairs, results = load_recipe(data.recipe), [pair for _, pair in chunk], []
    if annotator:
        references = annotator.references(pairs)
    else:
        references = judge_references(data, pairs, [pair.document for pair in pairs])
    for (row, pair), reference in zip(chunk, references, strict=True):
        filtered = filter_reference(reference)
        changes = {
            next(iter(row.keys("id")), "id"): pair.id,
            row.key("document", recipe.document_fields): pair.document,
            row.key("reference", recipe.summary_fields): filtered.text,
        }
        fields = row.fields | changes if filtered.kept else None
        results.append((fields, Tally.of(pair.id, reference, filtered)))
    return results
