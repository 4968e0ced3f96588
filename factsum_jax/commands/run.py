"""`factsum run`: prepare, train, generate and score, each only if it is not done already."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.examples import Article
from factsum_jax.corpus.reader import read_rows
from factsum_jax.corpus.source import ColumnNames, Reading
from factsum_jax.decoding.generate import article_of, write_summaries
from factsum_jax.decoding.pipeline import Pipeline
from factsum_jax.distributed import hosts
from factsum_jax.kernels.startup import start_jax
from factsum_jax.pretrained.model import find_model
from factsum_jax.records.manifest import Prepared, settings_at, training_identity
from factsum_jax.records.preparing.prepare import check_corpus
from factsum_jax.records.preparing.tally import all_dropped_error
from factsum_jax.runs.folder import RunFolder
from factsum_jax.runs.stages import run_once
from factsum_jax.sample import sample_files
from factsum_jax.scoring.score import score_file
from factsum_jax.settings.presets import ConfigSource, load_config
from factsum_jax.settings.registry import MATCHERS
from factsum_jax.storage.files import check_not_inputs, sha256, write_json
from factsum_jax.storage.locks import locked
from factsum_jax.storage.paths import AnyPath, as_path
from factsum_jax.training.setup.fit import chunks_that_fit
from factsum_jax.training.setup.resolve import check_run
from factsum_jax.training.train import train_prepared

_SHOWN = 3


def run(
    train: AnyPath | Sequence[AnyPath] | None = None,
    *,
    out: AnyPath,
    validation: AnyPath | None = None,
    test: AnyPath | None = None,
    config: ConfigSource = None,
    overrides: Mapping[str, Any] | None = None,
    columns: ColumnNames | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    reference_list: str = "references",
    shared_text: str | None = None,
) -> dict[str, Any]:
    """Prepares, trains, generates and scores in the folder `out`.

    With no data, it is a demo on the built-in sample.

    Returns the test scores as `score_file` does, with each earlier stage's result beside them.
    """
    start_jax(for_training=True)
    if hosts.are_several():
        raise InputError("`run` is for one host. Prepare once, then train and generate on all.")
    if train is None:
        train, validation, test = sample_files(validation, test)
        config = "demo" if config is None else config
    folder = RunFolder(as_path(out))
    stored = (
        folder.settings() if folder.exists() else settings_at(folder.path / "data", to_prepare=True)
    )
    settings = load_config(config, overrides, stored)
    model = find_model(settings.model)
    job = check_corpus(
        train,
        validation,
        test,
        Reading.of(columns, encoding, sheet, reference_list, shared_text),
        settings,
        partial(chunks_that_fit, settings, model.architecture),
    )
    outputs, scores = folder.path / "outputs.jsonl", folder.path / "scores.json"
    check_not_inputs([outputs, scores], job.files())
    check_run(settings, model)
    data = training_identity(job.outline, job.annotator.settings.max_source_length)
    folder.check(settings, data | {"model": model.identity()}, model.commit)
    if not folder.last_step():
        model.weight_files()  # Missing weights should fail before preparing.

    with locked(folder.path):
        prepared = job.prepare(folder.path / "data", may_replace=folder.exists())
        if settings.evaluation.filter and not prepared.manifest["splits"]["test"]["pairs_kept"]:
            raise all_dropped_error("the test data", ", or pass --config.evaluation.filter=False")
        trained = train_prepared(settings, prepared, folder)

        inputs = {
            "step": folder.chosen_step(),
            "decoding": asdict(folder.config().decoding),
            "test": prepared.manifest["splits"]["test"]["content"],
            "filtered": settings.evaluation.filter,
        }
        generated = run_once(
            "generating", outputs, lambda: _generate(folder, prepared, outputs), inputs
        )

        def score() -> dict[str, Any]:
            # Rows are matched by order, because a test file may repeat an id.
            options = {key: getattr(settings.data, key) for key in ("ner", "types", "glossary")}
            result = score_file(outputs, columns={"id": ""}, **options)
            write_json(scores, result := result | {"test_filtered": settings.evaluation.filter})
            return result

        inputs |= {"outputs": sha256(outputs), "matchers": list(MATCHERS)}
        scored = run_once("scoring", scores, score, inputs)
    return scored | {
        "prepare": job.result(prepared),
        "train": trained,
        "generate": generated,
        "first_outputs": [row.fields for row in islice(read_rows(outputs), _SHOWN)],
    }


def _generate(folder: RunFolder, prepared: Prepared, outputs: Path) -> dict[str, Any]:
    filtered, records = folder.config().evaluation.filter, prepared.split("test")

    def articles() -> Iterator[Article]:
        return (article_of(r, filtered) for r in records if r.filtered or not filtered)

    return write_summaries(Pipeline(folder.path), articles, str, outputs)  # Already cleaned.
