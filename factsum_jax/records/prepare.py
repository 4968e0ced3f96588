"""`factsum prepare`: from a corpus to TFRecords, once for every later setting."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from factsum_jax.corpus.examples import Pair
from factsum_jax.corpus.recipe import load_recipe
from factsum_jax.corpus.source import ColumnNames, Reading, Source
from factsum_jax.corpus.splits import SPLITS, Survey, survey
from factsum_jax.entities.matching import load_matcher
from factsum_jax.entities.recogniser import load_recogniser
from factsum_jax.errors import InputError
from factsum_jax.files import AnyPath, is_vacant, staged_folder, write_json
from factsum_jax.models.published import find_model
from factsum_jax.parallel import map_chunks
from factsum_jax.progress import bar, log
from factsum_jax.records.annotate import Annotator
from factsum_jax.records.example import serialise
from factsum_jax.records.manifest import FORMAT, MANIFEST, VERSION, Prepared, open_prepared
from factsum_jax.records.record import lengths
from factsum_jax.records.shards import SplitWriter
from factsum_jax.records.tally import Tally, emptied
from factsum_jax.settings.keys import differences
from factsum_jax.settings.presets import ConfigSource, load_config
from factsum_jax.settings.schema import Config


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
) -> dict[str, Any]:
    """Prepares a corpus in the folder `out`, unless it is there already. Returns its manifest."""
    reading = Reading.of(columns, encoding, sheet)
    job = check_corpus(train, validation, test, reading, load_config(config, overrides))
    return job.prepare(Path(out)).manifest


@dataclass(frozen=True)
class Preparation:
    """A corpus that has been checked, and all that is known before the long work."""

    rows: Survey
    annotator: Annotator
    outline: dict[str, Any]  # The manifest, less counts and files.
    filtering: bool

    def changes(self, prepared: Prepared) -> list[str]:
        """How an existing folder differs from what this would write."""
        # Another name for the same tokenizer is no change.
        tokenizer = {"identity": self.outline["tokenizer"]["identity"]}
        return differences(prepared.manifest, {**self.outline, "tokenizer": tokenizer})

    def prepare(self, out: Path, *, may_replace: bool = False) -> Prepared:
        old_files: list[str] = []
        if (out / MANIFEST).is_file():
            if not (changes := self.changes(prepared := open_prepared(out))):
                for split in SPLITS:
                    prepared.split(split)  # Checks that its files are whole.
                log.info(f"Skipping preparation: {out} is up to date.")
                return prepared
            if not may_replace:
                raise InputError(
                    f"{out} holds a different preparation: {'; '.join(changes)}. "
                    "Choose another --out, or delete that one."
                )
            old_files = [path.name for s in SPLITS for path in out.glob(f"{s}-?????.tfrecord")]
        elif not is_vacant(out):
            raise InputError(f"{out} holds something else. Choose a new or empty folder.")
        with staged_folder(out, MANIFEST, old_files) as folder:
            splits = self._write(folder)
            if self.filtering and not splits["train"]["pairs_kept"]:
                raise emptied("the training data", ", or pass --config.filter=False")
            manifest = {**self.outline, "splits": splits, "overlap": self.rows.overlap()}
            write_json(folder / MANIFEST, manifest)
        return open_prepared(out)

    def _write(self, folder: Path) -> dict[str, dict[str, Any]]:
        tallies = {split: Tally() for split in SPLITS}
        records = map_chunks(partial(_records, self.annotator), self.rows.pairs())
        with ExitStack() as stack:
            writers = {s: stack.enter_context(closing(SplitWriter(folder, s))) for s in SPLITS}
            for split, data, sizes, tally in bar(
                "Preparing", records, total=len(self.rows), unit=" rows"
            ):
                writers[split].write(data, sizes)
                tallies[split].add(tally)
        return {
            split: self.outline["splits"][split] | tallies[split].describe() | writer.describe()
            for split, writer in writers.items()
        }


def check_corpus(
    train: AnyPath | Sequence[AnyPath],
    validation: AnyPath | None,
    test: AnyPath | None,
    reading: Reading,
    config: Config,
) -> Preparation:
    paths = {"train": [train] if isinstance(train, str | PathLike) else list(train)}
    if not paths["train"]:
        raise InputError("The list of training files is empty. Name at least one.")
    paths |= {s: [p] for s, p in (("validation", validation), ("test", test)) if p is not None}
    files = {split: [Source(path, reading) for path in paths[split]] for split in paths}
    data = config.data
    load_matcher(data.matcher)
    model = find_model(config.model)
    data = model.settled(data)
    rows = survey(files, load_recipe(data.recipe), data.holdout_fraction, data.holdout_seed)
    outline = {
        "format": FORMAT,
        "version": VERSION,
        "settings": asdict(data),
        "tokenizer": {"name": model.name, "identity": model.tokenizer.identity},
        "recogniser": load_recogniser(data.ner, data.types).identity,
        "splits": {split: rows.describe(split) for split in SPLITS},
    }
    return Preparation(rows, Annotator(data, model.folder), outline, config.filter)


def _records(
    annotator: Annotator, chunk: list[tuple[str, Pair]]
) -> list[tuple[str, bytes, tuple[Any, ...], Tally]]:
    results = []
    references = annotator.references([pair for _, pair in chunk])
    for (split, pair), reference in zip(chunk, references, strict=True):
        record, tally = annotator.record(pair, reference)
        stored = record._replace(id=None) if split == "train" else record
        results.append((split, serialise(stored), lengths(record), tally))
    return results
