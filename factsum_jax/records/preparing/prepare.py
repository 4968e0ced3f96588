"""`factsum prepare`: turns a corpus into TFRecords that serve every training setting."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

from factsum_jax.console.errors import InputError, writing
from factsum_jax.console.progress import log
from factsum_jax.corpus.examples import Pair
from factsum_jax.corpus.formats.folders import splits_in
from factsum_jax.corpus.reader import files_of
from factsum_jax.corpus.source import TFDS, ColumnNames, Reading, Source
from factsum_jax.corpus.splits import SPLITS, Survey, survey
from factsum_jax.distributed.apache_beam import BeamRunner
from factsum_jax.distributed.process_pool import part_size
from factsum_jax.entities.checker import STRICT, checker_files, rules_in, rules_of
from factsum_jax.entities.doubts import warnings_about
from factsum_jax.entities.glossary import KEPT_GLOSSARY, terms_of
from factsum_jax.entities.stop_words import stop_words
from factsum_jax.entities.support import load_matcher
from factsum_jax.pretrained.added_characters import Characters
from factsum_jax.pretrained.model import architecture_of, find_model
from factsum_jax.records.manifest import (
    FORMAT,
    MANIFEST,
    STOP_WORDS,
    TOKENIZER,
    VERSION,
    Prepared,
    data_settings,
    open_prepared,
    settings_at,
    training_identity,
)
from factsum_jax.records.preparing.annotate import Annotator
from factsum_jax.records.preparing.corpus_characters import CorpusCharacters
from factsum_jax.records.preparing.covering_cut import ChunksThatFit, with_covering_cut
from factsum_jax.records.preparing.digits import needs_digits
from factsum_jax.records.preparing.references import checker_for, recipe_for
from factsum_jax.records.preparing.shard_jobs import write_locally, write_on_beam
from factsum_jax.records.preparing.tally import all_dropped_error, check_treatable
from factsum_jax.records.shards import Shard, finished_shards, join_shards
from factsum_jax.settings.keys import differences
from factsum_jax.settings.presets import ConfigSource, load_config
from factsum_jax.settings.schema import Config
from factsum_jax.storage.files import is_vacant, move_up, staged, write_json
from factsum_jax.storage.json_files import read_json
from factsum_jax.storage.locks import locked
from factsum_jax.storage.paths import AnyPath, as_path, remove_tree
from factsum_jax.storage.scratch import PARTIAL

_JOB = "job.json"  # This describes the job that wrote the unfinished shards beside it.
# The cut is worth a warning if it shortens this share of sources, or hides this share of entities.
_MANY_SOURCES, _MANY_ENTITIES = 0.25, 0.1


def prepare(
    train: AnyPath | Sequence[AnyPath],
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
    beam: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Prepares a corpus in the folder `out`, or resumes an unfinished one. Returns its manifest.

    With `beam`, a list of Beam's flags that may be empty, the long work is done there.
    """
    reading = Reading.of(columns, encoding, sheet, reference_list, shared_text)
    folder, runner = as_path(out), None if beam is None else BeamRunner(beam)
    settings = load_config(config, overrides, settings_at(folder, to_prepare=True))
    job = check_corpus(train, validation, test, reading, settings)
    return job.result(replace(job, beam=runner).prepare(folder))


@dataclass(frozen=True)
class Preparation:
    """Holds a validated corpus and its resolved settings, ready to be written as shards."""

    rows: Survey
    annotator: Annotator
    outline: dict[str, Any]  # The manifest, less counts and files.
    config: Config  # This says how the references are meant to be treated.
    beam: BeamRunner | None = None

    @property
    def rules(self) -> int:
        """Returns the version of the matcher's rules. A folder with older ones is still used."""
        return rules_of(self.annotator.settings.matcher)

    def changes(self, manifest: dict[str, Any]) -> list[str]:
        """Lists how an existing folder differs from what this would write."""
        # Another name for the same tokenizer is no change, and nor is an older format.
        same = {"tokenizer": {"identity": self.outline["tokenizer"]["identity"]}}
        theirs = manifest | {"settings": data_settings(manifest)}
        return differences(theirs, self.outline | same | {"version": manifest.get("version")})

    def result(self, prepared: Prepared) -> dict[str, Any]:
        """Returns the manifest, and whether the config is to `filter` and to `repair`."""
        return prepared.manifest | {"filter": self.config.filter, "repair": self.config.repair}

    def files(self) -> Iterator[Path]:
        """Lists the user's files that the rows and the entities come from."""
        for source in chain(*self.rows.files.values()):
            yield from files_of(source)
        yield from checker_files(self.annotator.settings.ner, self.annotator.settings.glossary)

    def prepare(self, out: Path, *, may_replace: bool = False) -> Prepared:
        work = out / PARTIAL
        if (out / MANIFEST).is_file():
            if not (changes := self.changes((prepared := open_prepared(out)).manifest)):
                prepared.check_serves(self.config)
                for split in SPLITS:
                    prepared.split(split)  # Checks that its files are whole.
                if work.exists():  # A job was killed as it cleared up, or is still at work.
                    with suppress(InputError), locked(out):
                        remove_tree(work)
                log.info(f"Skipping preparation: {out} is up to date.")
                if (rules := rules_in(prepared.manifest)) != self.rules:
                    log.warning(
                        f"{out} was made by version {rules} of the matcher's rules, and is used as "
                        f"it is. Prepare a new folder to get version {self.rules}."
                    )
                return prepared
            if not may_replace:
                cure = "Choose another --out, or delete that one."
                if all(change.startswith("settings.chunk") for change in changes):
                    cure += " Or keep it: `train` can set other chunks on the same records."
                raise InputError(
                    f"{out} holds a different preparation: {'; '.join(changes)}. {cure}"
                )
            if (kept := self._characters_kept(prepared)) != self.annotator.characters:
                annotator = replace(self.annotator, characters=kept)
                return replace(self, annotator=annotator).prepare(out, may_replace=True)
        elif not is_vacant(out) and not (work / _JOB).exists():
            raise InputError(f"{out} holds something else. Choose a new or empty folder.")
        with locked(out), writing(out):
            self._start_or_resume(work)
            if not (work / MANIFEST).exists():  # If it is, a job was killed while it moved files.
                self._write_shards(work)
                manifest = self._manifest(work)
                (out / MANIFEST).unlink(missing_ok=True)
                for old in [path for s in SPLITS for path in out.glob(f"{s}-?????.tfrecord")]:
                    old.unlink()
                (out / KEPT_GLOSSARY).unlink(missing_ok=True)
                if glossary := self.annotator.settings.glossary:
                    with staged(work / KEPT_GLOSSARY) as path:
                        path.write_bytes(terms_of(glossary))
                with staged(work / TOKENIZER) as path:
                    self.annotator.tokenizer.save(path)
                write_json(work / STOP_WORDS, {"words": sorted(stop_words())})
                write_json(work / MANIFEST, manifest)
            patterns = "*.tfrecord", "*.index", TOKENIZER, KEPT_GLOSSARY, STOP_WORDS, MANIFEST
            whole = [path for pattern in patterns for path in work.glob(pattern)]
            move_up(whole, out, MANIFEST)
            remove_tree(work)
        prepared = open_prepared(out)
        _warn_of_the_cut(prepared.manifest, architecture_of(self.config.model).usual_source)
        return prepared

    def _characters_kept(self, earlier: Prepared) -> Characters:
        """Keeps a folder's vocabulary if its training split is the same, so its run can resume."""
        before, now = (training_identity(each, None) for each in (earlier.manifest, self.outline))
        return self.annotator.characters if differences(before, now) else earlier.characters

    @property
    def _shard_rows(self) -> dict[str, int]:
        return {split: part_size(self.rows.count(split)) for split in SPLITS}

    def _start_or_resume(self, work: Path) -> None:
        """Clears `work`, unless it holds the unfinished shards of the same job."""
        if (work / _JOB).exists():
            earlier = read_json(work / _JOB, {"shard_rows": dict})
            is_same = earlier["shard_rows"] == self._shard_rows and rules_in(earlier) == self.rules
            if is_same and earlier.get("version") == VERSION and not self.changes(earlier):
                return
            log.warning(
                f"An unfinished {work.parent} had other rows or settings, or an older format. "
                "Starting anew."
            )
        remove_tree(work)
        job = self.outline | {"shard_rows": self._shard_rows, "rules": self.rules}
        write_json(work / _JOB, job)

    def _write_shards(self, work: Path) -> None:
        finished, sizes = finished_shards(work), self._shard_rows
        done = sum(min(sizes[s], self.rows.count(s) - n * sizes[s]) for s, n in finished)
        if finished:
            log.info(f"Resuming after {len(finished):,} finished shard(s), of {done:,} rows.")

        def rows() -> Iterator[tuple[Shard, Pair]]:
            counts = Counter[str]()
            for split, pair in self.rows.pairs():
                if (shard := Shard(split, counts[split] // sizes[split])) not in finished:
                    yield shard, pair
                counts[split] += 1

        if self.beam:
            write_on_beam(work, self.annotator, rows(), self.beam)
        else:
            write_locally(work, self.annotator, rows(), len(self.rows) - done)

    def _manifest(self, work: Path) -> dict[str, Any]:
        splits = {
            split: self.outline["splits"][split]
            | join_shards(work, split, math.ceil(self.rows.count(split) / size))
            for split, size in self._shard_rows.items()
        }
        kept = "pairs_kept_if_repaired" if self.config.repair else "pairs_kept"
        try:
            check_treatable(self.outline | {"splits": splits}, self.config)
            if self.config.filter and not splits["train"][kept]:
                raise all_dropped_error("the training data", ", or pass --config.filter=False")
        except InputError:
            remove_tree(work)
            raise
        for split, counts in splits.items():
            for line in warnings_about(counts["cannot_judge"], f"the {split} split"):
                log.warning(f"Warning: {line}")
        return {
            **self.outline,
            "rules": self.rules,
            "characters": self.annotator.characters.added,
            "rare_characters": self.annotator.characters.rare,
            "splits": splits,
            "overlap": self.rows.overlap(),
        }


def _warn_of_the_cut(manifest: dict[str, Any], usual: int) -> None:
    """Warns if truncation loses much, and says how to read more. `usual` is the model's length."""
    counts, settings = manifest["splits"]["train"], manifest["settings"]
    sources = counts["sources_cut"] / counts["pairs"]
    entities = counts["entities_lost_to_cut"] / max(counts["entities_supported"], 1)
    # In pre-training, the target is taken from the part that the model sees.
    if (sources >= _MANY_SOURCES or entities >= _MANY_ENTITIES) and not settings["gap_sentences"]:
        cut = settings["max_source_length"]
        lost = f", and hides {entities:.0%} of their supported entities" if entities >= 0.01 else ""
        harm = " A model that is trained to write what it was not shown learns to invent."
        chunk = f" --config.data.chunk={usual}" * (not settings["chunk"])
        log.warning(
            f"The cut at {cut:,} tokens shortens {sources:.0%} of the training sources{lost}."
            f"{'' if settings['filter_within_cut'] else harm} To read longer documents in chunks, "
            f"prepare with --config.data.max_source_length={4 * max(cut, usual)}{chunk}."
        )


def check_corpus(
    train: AnyPath | Sequence[AnyPath],
    validation: AnyPath | None,
    test: AnyPath | None,
    reading: Reading,
    config: Config,
    chunks_that_fit: ChunksThatFit | None = None,
) -> Preparation:
    """Validates every row, and resolves the data settings that depend on the model or corpus."""
    paths = {"train": [train] if isinstance(train, str | PathLike) else list(train)}
    if not paths["train"]:
        raise InputError("The list of training files is empty. Name at least one.")
    paths |= {s: [p] for s, p in (("validation", validation), ("test", test)) if p is not None}
    bundled = _bundled_splits(str(paths["train"][0]))
    if "train" in bundled:
        paths["train"][0] = bundled["train"]
    paths = {s: paths.get(s) or [bundled[s]] for s in SPLITS if s in paths or s in bundled}
    files = {split: [Source(path, reading) for path in paths[split]] for split in paths}
    load_matcher(config.data.matcher)
    if config.data.glossary and config.data.matcher != STRICT:
        log.warning(f"The filter and the labels read a glossary only with --matcher {STRICT}.")
    model = find_model(config.model)
    data = model.resolve_data(config.data)  # A fault in the settings need not wait for the rows.
    published, found = model.tokenizer, CorpusCharacters(bool(data.gap_sentences))
    note = found.note if data.add_characters and not published.is_byte_level else None
    holdout = data.holdout_fraction, data.holdout_seed
    rows = survey(files, recipe_for(data), *holdout, data.drop_overlap, note)
    if note:
        model = replace(model, characters=found.lacking_in(published, rows.is_trained_on))
    asked = with_covering_cut(config.data, model, rows, chunks_that_fit)
    if asked.digits is None:
        asked = replace(asked, digits=needs_digits(rows.sample))
    if asked.digits:
        log.info("The model reads in digits the numbers that a document spells out.")
    annotator = Annotator.of(asked, model)
    data = annotator.settings
    outline = {
        "format": FORMAT,
        "version": VERSION,
        "settings": asdict(data),
        "tokenizer": {"name": model.name, "identity": published.identity},
        "recogniser": checker_for(data).identity,
        "splits": {split: rows.describe(split) for split in SPLITS},
    }
    return Preparation(rows, annotator, outline, config)


def _bundled_splits(name: str) -> Mapping[str, AnyPath]:
    """Finds the splits that a TFDS set or a saved dataset comes with."""
    if name.startswith(TFDS):
        from factsum_jax.corpus.formats import tfds  # Slow to import.

        return tfds.other_splits(name)
    return splits_in(as_path(name))
