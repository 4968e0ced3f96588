"""`factsum fetch`: gathers what a config downloads or names, for a machine with no network."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from factsum_jax.console.errors import InputError, writing
from factsum_jax.console.progress import log
from factsum_jax.entities.checker import EntityChecker
from factsum_jax.entities.recognisers.spacy_models import load_pipeline, locate
from factsum_jax.pretrained.model import find_model
from factsum_jax.settings.presets import ConfigSource, load_config
from factsum_jax.storage.files import is_vacant, write_json
from factsum_jax.storage.locks import locked
from factsum_jax.storage.offline import FORMAT, INDEX, VERSION, read_index
from factsum_jax.storage.paths import AnyPath, local_path, remove_tree
from factsum_jax.tagger.inputs.vector_sources import STOCK, fetched_navec


def fetch(
    config: ConfigSource = None,
    *,
    out: AnyPath,
    lang: str | Sequence[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Adds to the folder `out`, and returns its index. `lang` adds vectors to train a tagger on."""
    settings, root = load_config(config, overrides), local_path(out)
    languages = [lang] if isinstance(lang, str) else lang or []
    if unknown := [code for code in languages if code not in STOCK]:
        raise InputError(
            f"There are no stock vectors for {unknown[0]!r}. Use {' or '.join(STOCK)}."
        )
    if not (root / INDEX).is_file() and not is_vacant(root):
        raise InputError(f"{root} holds something else. Choose a new or empty folder.")
    ner, model = settings.data.ner, find_model(settings.model)
    glossary = settings.data.glossary
    checker = EntityChecker(ner, settings.data.types, glossary)  # Fail now, with a network.
    needs = [*checker.recogniser.needs, *([glossary] if glossary else [])]
    wanted = {model.origin: model.files()}
    vectors = (STOCK[code] for code in languages)
    for name in *([ner] if isinstance(ner, str) else ner), *needs, *vectors:
        wanted[name] = [_located(name)]

    with locked(root), writing(root):
        index: dict[str, Any] = {"format": FORMAT, "version": VERSION, "downloaded": {}, "own": {}}
        if (root / INDEX).is_file():
            index = read_index(root)
        write_json(root / INDEX, index)
        if model.origin != model.name and model.origin in index["downloaded"]:
            del wanted[model.origin]  # A random model's files would drop the fetched weights.
        for name, paths in wanted.items():
            log.info(f"Copying {name}.")
            kind = "own" if Path(name).exists() else "downloaded"
            place = f"{kind}/_{quote(name, safe='')}"
            _copy(paths, root / place)
            index[kind][name] = place if name == model.origin else f"{place}/{paths[0].name}"
            if name == model.origin and model.commit:
                index.setdefault("commits", {})[name] = model.commit
            write_json(root / INDEX, index)
    return index | {"bytes": sum(p.stat().st_size for p in root.rglob("*") if p.is_file())}


def _located(name: str) -> Path:
    if Path(name).exists():
        return Path(name).absolute()
    if name == "navec":
        return fetched_navec()
    found = locate(name)
    return found if isinstance(found, Path) else Path(str(load_pipeline(name).path))


def _copy(paths: Sequence[Path], folder: Path) -> None:
    """Replaces `folder` with one that holds copies of the paths.

    Links are followed, because the hub's cache is made of them.
    """
    partial = folder.with_name(".partial")
    remove_tree(partial)
    partial.mkdir(parents=True)
    for path in paths:
        (shutil.copytree if path.is_dir() else shutil.copyfile)(path, partial / path.name)
    remove_tree(folder)
    partial.rename(folder)
