"""Reads a TensorFlow Datasets set, named as `tfds:NAME[/CONFIG][:VERSION][@SPLIT]`.

Reading needs no TensorFlow. Some of the builders do, to download a set for the first time.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
import tensorflow_datasets.summarization  # TFDS finds older builders only if they are imported.
import tensorflow_datasets.text
from tensorflow_datasets.core import read_only_builder, registered
from tensorflow_datasets.core.utils import file_utils

from factsum_jax.console.errors import InputError, first_line
from factsum_jax.console.progress import log
from factsum_jax.corpus.formats import columnar
from factsum_jax.corpus.formats.tfrecord import read_frames
from factsum_jax.corpus.source import TFDS, Records, Source
from factsum_jax.storage import offline
from factsum_jax.storage.paths import as_path


def read(source: Source) -> Records:
    name, _, split = source.name.removeprefix(TFDS).partition("@")
    builder, split = _built(name), split or "train"
    try:
        parts = builder.info.splits[split].file_instructions
    except (KeyError, ValueError) as error:
        known = ", ".join(builder.info.splits)
        raise InputError(f"{TFDS}{name} has no split {split!r}. Choose from: {known}.") from error
    if builder.info.file_format == tfds.core.FileFormat.ARRAY_RECORD:
        examples = iter(builder.as_data_source(split))
    else:  # TFDS's own readers of these need TensorFlow, or ignore a slice.
        examples = (example for part in parts for example in _examples(builder, part))
    yield from enumerate(map(_plain, examples), 1)


def other_splits(name: str) -> dict[str, str]:
    """Names a set's own validation and test splits, unless `name` chooses a split."""
    splits = {} if "@" in name else _built(name.removeprefix(TFDS)).info.splits
    ours = {"dev": "validation", "validation": "validation", "test": "test"}
    return {ours[split]: f"{name}@{split}" for split in ours if split in splits}


def _built(name: str) -> Any:
    if name.partition(":")[2][:1].isalpha():
        raise InputError(
            f"{TFDS}{name} is a community set, which runs a stranger's code. Use its files."
        )
    try:
        builder = _from_disk(name) if offline.folder() else tfds.builder(name, try_gcs=False)
    except InputError:
        raise
    except (ValueError, AssertionError, TypeError) as error:
        raise InputError(f"TFDS cannot open {name}: {first_line(error)} Check the name.") from error
    if not builder.is_prepared():
        _build(builder, name)
    return builder


def _from_disk(name: str) -> Any:
    """Opens a built set by its files alone. Its own builder may ask TFDS's bucket about it."""
    try:
        return read_only_builder.builder_from_files(name)
    except registered.DatasetNotFoundError as error:
        folder = ", ".join(map(str, file_utils.list_data_dirs()))
        raise InputError(
            f"{name} is not built in {folder}. Copy it there, or set TFDS_DATA_DIR."
        ) from error


def _build(builder: Any, name: str) -> None:
    manual = as_path(builder.data_dir_root) / "downloads" / "manual"
    steps = " ".join((builder.MANUAL_DOWNLOAD_INSTRUCTIONS or "").split())
    by_hand = f"{name} has to be downloaded by hand, into {manual}. TFDS says: {steps}"
    if steps and not any(manual.glob("*")):
        raise InputError(by_hand)
    log.info(f"TFDS is building {name} in {builder.data_dir}. It does so once.")
    config = tfds.download.DownloadConfig(manual_dir=manual, try_download_gcs=False)
    try:  # Parquet, because only TensorFlow writes its TFRecords.
        builder.download_and_prepare(download_config=config, file_format="parquet")
    except ImportError as error:
        raise InputError(
            f"To build {name}, TFDS needs a package: {first_line(error)}. Install it."
        ) from error
    except Exception as error:  # A set's builder may raise anything.
        cure = by_hand if steps else "Check the network, and run the command again."
        raise InputError(f"TFDS could not build {name}: {first_line(error)}. {cure}") from error


def _examples(builder: Any, part: Any) -> Iterator[Any]:
    wanted = part.examples_in_shard - part.skip if part.take < 0 else part.take
    for data in islice(_serialised(builder, Source(part.filename)), part.skip, part.skip + wanted):
        wanted -= 1
        yield builder.info.features.deserialize_example_np(data)
    if wanted:
        raise InputError(f"{part.filename} is damaged or cut short. Have TFDS build it again.")


def _serialised(builder: Any, source: Source) -> Iterator[bytes]:
    if builder.info.file_format == tfds.core.FileFormat.PARQUET:
        yield from (fields["data"] for _, fields in columnar.read(source))
    else:
        with source.path.open("rb") as file:
            yield from read_frames(file)


def _plain(value: Any) -> Any:
    """Converts bytes to text, and NumPy's values to Python's, throughout an example."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value
