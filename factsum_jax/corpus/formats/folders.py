"""Reads a folder as rows: one text in each `.txt` file, or a set that `datasets` saved to disk."""

import re
from pathlib import Path

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.columns import Role
from factsum_jax.corpus.source import Records, Source
from factsum_jax.storage.files import text_suffix
from factsum_jax.storage.json_files import read_json

_ONE_SPLIT, _SPLITS = "state.json", "dataset_dict.json"  # `save_to_disk` writes these.
_HELD_OUT = {"dev": "validation", "val": "validation", "validation": "validation", "test": "test"}


def is_saved_dataset(folder: Path) -> bool:
    return (folder / _ONE_SPLIT).is_file() or (folder / _SPLITS).is_file()


def splits_in(folder: Path) -> dict[str, Path]:
    """Finds the train, validation and test splits of a saved set, if it has one to train on."""
    names = _split_names(folder)
    ours = {"train": "train"} | _HELD_OUT
    return {ours[name]: folder / name for name in ours if name in names and "train" in names}


def files(source: Source) -> list[Path]:
    """Lists the files that hold a folder's rows, in their order."""
    folder = source.path
    if not is_saved_dataset(folder):
        texts = (path for path in _visible(folder) if text_suffix(path) == ".txt")
        return sorted((path for path in texts if path.is_file()), key=_natural_order)
    if len(names := _split_names(folder)) > 1:
        raise InputError(
            f"{source} holds the splits {', '.join(names)}. Name one, as in {folder / names[-1]}."
        )
    folder = folder.joinpath(*names)
    state = read_json(folder / _ONE_SPLIT, {"_data_files": [{"filename": str}]})
    return [folder / Path(entry["filename"]).name for entry in state["_data_files"]]


def read_texts(source: Source, role: Role) -> Records:
    """Yields a row for each file, whose id is its name."""
    if not (paths := files(source)):
        raise InputError(
            f"{source} is a folder with no .txt file, and no saved dataset. Name a file in it."
        )
    if others := len(_visible(source.path)) - len(paths):
        source.notes.say(
            f"each .txt file is one {role}, and {others:,} other item(s) are not read."
        )
    for number, path in enumerate(paths, 1):
        file = Source(path, source.reading)
        yield number, {"id": file.plain_path.stem, role: file.whole("Split it.").strip()}


def _split_names(folder: Path) -> list[str]:
    if not (folder / _SPLITS).is_file():
        return []
    return [Path(name).name for name in read_json(folder / _SPLITS, {"splits": [str]})["splits"]]


def _visible(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if not path.name.startswith(".")]


def _natural_order(path: Path) -> list[str]:
    """Puts 2.txt before 10.txt."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name), path.name]
