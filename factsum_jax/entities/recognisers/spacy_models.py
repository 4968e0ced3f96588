"""Finds a spaCy pipeline: installed, in a folder, or fetched once into the user's cache.

spaCy's pipelines are not on PyPI, so they cannot be dependencies. conda-forge has them.
"""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import platformdirs
import spacy.util
from spacy.language import Language
from tqdm.utils import CallbackIOWrapper

from factsum_jax.console.errors import InputError, disk_full_error, first_line
from factsum_jax.console.progress import bar
from factsum_jax.entities.recognisers.pipeline_names import BY_LANGUAGE, MULTILINGUAL, is_fetchable
from factsum_jax.storage import offline
from factsum_jax.storage.locks import awaited
from factsum_jax.storage.scratch import scratch

VERSION = "3.8.0"


class _NotListedError(LookupError):
    """Says that the channel has no such pipeline."""


def load_pipeline(name: str, **options: Any) -> Language:
    place = locate(name)
    try:
        return spacy.load(place, **options)
    except MemoryError:
        raise
    except Exception as error:  # Each of its files' parsers raises other errors.
        cure = "Name an installed pipeline, or the folder of one."
        if isinstance(error, ImportError):  # Some languages need another tokenizer.
            cure = "Install the package that it needs."
        elif place == _cached(name):
            cure = f"Its copy in the cache is damaged. Delete {place}, and it is fetched again."
        elif isinstance(place, Path):
            cure = f"Its copy in {place} is damaged. Run `factsum fetch` again."
        cause = first_line(error).rstrip(".")
        raise InputError(f"Cannot load {name} as a spaCy pipeline: {cause}. {cure}") from error


def locate(name: str) -> str | Path:
    """Returns what to pass to `spacy.load` for a pipeline, which is fetched if need be."""
    if Path(name).is_dir() or (name.isidentifier() and spacy.util.is_package(name)):
        return name
    if fetched := offline.downloaded(name):
        return fetched
    if not is_fetchable(name):
        raise InputError(
            f"{name!r} is not a file, a folder or an installed spaCy pipeline. Check the path, or "
            "pass --ner a pipeline that is fetched by name, such as en_core_web_sm, "
            f"en_core_web_lg, de_core_news_sm or {MULTILINGUAL}."
        )
    if not (folder := _cached(name)).is_dir():
        try:
            # Use a new thread, because a notebook's thread already runs an event loop.
            with awaited(folder.parent), ThreadPoolExecutor(1) as thread:
                thread.submit(asyncio.run, _fetch(name, folder)).result()
        except _NotListedError as error:
            other = BY_LANGUAGE.get(name[:2], MULTILINGUAL)
            raise InputError(
                f"The spaCy pipeline {name} is not installed, and {error}. Pass --ner {other}, or "
                f"install it with `python -m spacy download {name}`."
            ) from error
        except Exception as error:  # rattler's errors have no common base.
            if disk_full_error(error):
                raise
            raise InputError(
                f"The spaCy pipeline {name} is not installed or cached, and fetching it from "
                f"conda-forge failed: {first_line(error)}. Connect to the network "
                "once, or pass --ner the folder of a pipeline."
            ) from error
    return folder


def _cached(name: str) -> Path:
    return platformdirs.user_cache_path("factsum") / "spacy" / f"{name}-{VERSION}"


async def _fetch(name: str, folder: Path) -> None:
    if folder.is_dir():  # Another process fetched it while this one waited for the lock.
        return
    from rattler import Client, Gateway, package_streaming

    channel = os.environ.get("FACTSUM_CONDA_CHANNEL", "conda-forge")
    with scratch(folder.parent) as work:
        found = await Gateway(work).query(
            [channel], ["noarch"], [f"spacy-model-{name} =={VERSION}"], recursive=False
        )
        records = [r for subdir in found for r in subdir if r.file_name.endswith(".conda")]
        if not records:
            raise _NotListedError(f"{channel} has no version {VERSION} of it")
        record = max(records, key=lambda record: record.build_number)
        archive = work / "model.conda"
        with (
            archive.open("wb") as file,
            bar(f"Fetching {name}", total=record.size, unit="B", unit_scale=True, delay=0) as done,
        ):
            writer = CallbackIOWrapper(done.update, file, "write")
            await package_streaming.download_to_writer(Client(), record.url, writer)
        sha256, _ = package_streaming.extract(archive, work / "model")
        if sha256 != record.sha256:
            raise ValueError("the download's checksum is wrong")
        (work / "model" / "site-packages" / name / folder.name).rename(folder)
