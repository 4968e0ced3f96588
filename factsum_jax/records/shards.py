"""Stores a split as TFRecord shards, with an index that gives random access to them."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.formats.tfrecord import frame, unframe
from factsum_jax.records.preparing.tally import Tally
from factsum_jax.records.record import ENTRIES, ENTRY, Record
from factsum_jax.records.tf_example import parse
from factsum_jax.storage.files import staged, write_json
from factsum_jax.storage.json_files import read_json
from factsum_jax.storage.mirror import Mirror
from factsum_jax.storage.paths import file_sizes, is_remote, read_ranges

_NOTES = {"bytes": int, "counts": dict, "dropped": list}


class Shard(NamedTuple):
    """Names a shard. Shards are written in any order, each with notes for `join_shards`."""

    split: str
    number: int

    def file(self, folder: Path, suffix: str) -> Path:
        return folder / f"{self.split}-{self.number:05}.{suffix}"

    @classmethod
    def of(cls, file: Path) -> "Shard":
        split, number = file.stem.split("-")
        return cls(split, int(number))


class Serialised(NamedTuple):
    shard: Shard
    data: bytes
    lengths: tuple[Any, ...]
    tally: Tally


def write_shard(folder: Path, shard: Shard, records: Iterable[Serialised]) -> None:
    entries, tally = [], Tally()
    with staged(shard.file(folder, "tfrecord")) as path, path.open("wb") as file:
        for record in records:
            offset = file.tell()
            entries.append((shard.number, offset, file.write(frame(record.data)), *record.lengths))
            tally.add(record.tally)
        notes = {"bytes": file.tell(), "counts": tally.counts, "dropped": tally.dropped}
        notes["samples"] = tally.samples
    with staged(shard.file(folder, "entries")) as path:
        path.write_bytes(np.array(entries, ENTRY).tobytes())
    write_json(shard.file(folder, "notes"), notes)


def finished_shards(folder: Path) -> set[Shard]:
    sizes = file_sizes(folder)
    return {
        Shard.of(notes)
        for notes in folder.glob("*.notes")
        if sizes.get(f"{notes.stem}.tfrecord") == read_json(notes, _NOTES)["bytes"]
    }


def join_shards(folder: Path, split: str, count: int) -> dict[str, Any]:
    """Writes the split's index, and returns what the manifest says of it."""
    listed, tally, digest = [], Tally(), hashlib.sha256()
    with staged(folder / f"{split}.index") as path, path.open("wb") as index:
        for shard in (Shard(split, number) for number in range(count)):
            notes = read_json(shard.file(folder, "notes"))
            tally.add(Tally(Counter(notes["counts"]), notes["dropped"], notes.get("samples", [])))
            listed.append({"file": shard.file(folder, "tfrecord").name, "bytes": notes["bytes"]})
            index.write(entries := shard.file(folder, "entries").read_bytes())
            digest.update(entries)
    return tally.describe() | {"shards": listed, "index_sha256": digest.hexdigest()}


class SplitReader:
    def __init__(self, folder: Path, split: str, described: dict[str, Any], version: int) -> None:
        self._sizes = {folder / shard["file"]: shard["bytes"] for shard in described["shards"]}
        self._shards, self._read_ranges = list(self._sizes), read_ranges
        sizes, path = file_sizes(folder), folder / f"{split}.index"
        for shard in described["shards"]:
            if sizes.get(shard["file"]) != shard["bytes"]:
                how = "is missing, or not the size that the manifest gives"
                raise _damaged(folder / shard["file"], how)
        content: Any = b""
        if sizes.get(path.name):
            content = path.read_bytes() if is_remote(path) else np.memmap(path, mode="r")
        if hashlib.sha256(content).hexdigest() != described["index_sha256"]:
            raise _damaged(path, "is missing or damaged")
        self.index = np.frombuffer(content, ENTRIES[version])

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, number: int) -> Record:
        return self.read([number])[0]

    def __iter__(self) -> Iterator[Record]:
        for start in range(0, len(self), 64):
            yield from self.read(range(start, min(start + 64, len(self))))

    @contextmanager
    def mirrored(self) -> Iterator[None]:
        """Copies any shards in a bucket to the local disk while the block runs, and reads those."""
        if os.environ.get("FACTSUM_NO_MIRROR") or not any(map(is_remote, self._shards)):
            yield
            return
        with closing(Mirror(self._sizes)) as mirror:
            self._read_ranges = mirror.read_ranges
            try:
                yield
            finally:
                self._read_ranges = read_ranges

    def read(self, numbers: Sequence[int] | np.ndarray) -> list[Record]:
        return list(map(parse, self.read_serialised(numbers)))

    def read_serialised(self, numbers: Sequence[int] | np.ndarray) -> list[bytes]:
        """Reads records, and checks their checksums."""
        entries = self.index[np.asarray(numbers, int)][["shard", "offset", "size"]].tolist()
        ranges = [(self._shards[shard], offset, size) for shard, offset, size in entries]
        records = []
        for (path, offset, _), framed in zip(ranges, self._read_ranges(ranges), strict=True):
            if (data := unframe(framed)) is None:
                raise _damaged(path, f"fails its checksum at byte {offset}")
            records.append(data)
        return records


def _damaged(path: Path, how: str) -> InputError:
    return InputError(f"{path} {how}. Copy the folder again, or delete it and prepare it again.")
