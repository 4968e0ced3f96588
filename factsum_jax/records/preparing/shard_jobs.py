"""Does the long part of preparing, from pairs to shards, on this machine's cores or on Beam."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from factsum_jax.console.progress import bar
from factsum_jax.corpus.examples import Pair
from factsum_jax.distributed.apache_beam import BeamRunner
from factsum_jax.distributed.process_pool import CHUNK, chunked, map_chunks
from factsum_jax.records.manifest import TOKENIZER
from factsum_jax.records.preparing.annotate import Annotator
from factsum_jax.records.record import lengths
from factsum_jax.records.shards import Serialised, Shard, write_shard
from factsum_jax.records.tf_example import serialise
from factsum_jax.storage.files import staged
from factsum_jax.storage.paths import absolute

Rows = Iterable[tuple[Shard, Pair]]  # A shard's rows are consecutive.


def write_locally(folder: Path, annotator: Annotator, rows: Rows, count: int) -> None:
    records = map_chunks(partial(_serialised, annotator), rows, _characters)
    counted = bar("Preparing", records, total=count, unit=" rows")
    for shard, in_shard in groupby(counted, lambda record: record.shard):
        write_shard(folder, shard, in_shard)


def write_on_beam(folder: Path, annotator: Annotator, rows: Rows, beam: BeamRunner) -> None:
    """Has Beam's workers write the shards. They read the tokenizer from the shared `folder`."""
    folder = absolute(folder)
    with staged(folder / TOKENIZER) as path:
        annotator.tokenizer.save(path)
    parts = (
        (shard.file(folder, "jsonl"), (pair for _, pair in in_shard))
        for shard, in_shard in groupby(rows, lambda row: row[0])
    )
    beam.for_each(partial(_write_part, replace(annotator, tokenizer_folder=str(folder))), parts)


def _write_part(annotator: Annotator, file: Path, rows: Iterator[Any]) -> None:
    shard = Shard.of(file)
    chunks = chunked(((shard, Pair(*row)) for row in rows), CHUNK, _characters)
    write_shard(file.parent, shard, (r for chunk in chunks for r in _serialised(annotator, chunk)))


def _serialised(annotator: Annotator, chunk: list[tuple[Shard, Pair]]) -> list[Serialised]:
    pairs, results = [annotator.paired(pair) for _, pair in chunk], []
    sources = list(map(annotator.source, pairs))
    references = annotator.references(pairs, sources)
    for (shard, _), pair, source, checked in zip(chunk, pairs, sources, references, strict=True):
        record, tally = annotator.record(pair, source, checked)
        stored = record._replace(id=None) if shard.split == "train" else record
        results.append(Serialised(shard, serialise(stored), lengths(record), tally))
    return results


def _characters(row: tuple[Shard, Pair]) -> int:
    return len(row[1].document) + len(row[1].summary)
