"""Rewrites the paths of a custom glossary and recognisers, to be relative to an export's folder.

An absolute path would leak details of the exporting machine, and may name another file elsewhere.
"""

from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

from factsum_jax.entities.glossary import KEPT_GLOSSARY
from factsum_jax.entities.recognisers.pipeline_names import is_fetchable
from factsum_jax.settings.registry import FINDERS


def without_paths(data: dict[str, Any]) -> dict[str, Any]:
    """Returns a run's data settings as an export stores them."""
    glossary = {"glossary": KEPT_GLOSSARY} if data.get("glossary") else {}
    return _moved(data, lambda path: f"./{path.absolute().name}") | glossary


def in_folder(data: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Points an export's data settings into its folder. Only older exports have absolute paths."""
    return _moved(data, lambda path: str(path if path.is_absolute() else folder / path.name))


def custom_recognisers(ner: str | tuple[str, ...]) -> list[str]:
    """Lists the file names, inside an export, of the recognisers that are files or folders."""
    return [Path(name).absolute().name for name in _listed(ner) if _is_a_path(name)]


def _moved(data: dict[str, Any], place: Callable[[Path], str]) -> dict[str, Any]:
    moved = dict(data)
    if isinstance(glossary := data.get("glossary"), str):
        moved["glossary"] = place(Path(glossary))
    if (ner := _listed(data.get("ner"))) and all(isinstance(name, str) for name in ner):
        names = [place(Path(name)) if _is_a_path(name) else name for name in ner]
        moved["ner"] = names if len(names) > 1 else names[0]
    return moved


def _is_a_path(name: str) -> bool:
    """Says whether a recogniser's name is a path, and not a package or a built-in recogniser."""
    if is_fetchable(name) or (name.isidentifier() and any(metadata.distributions(name=name))):
        return False
    *kinds, _ = FINDERS.values()  # The last accepts any name.
    return Path(name).exists() or not any(kind.accepts(name) for kind in kinds)


def _listed(ner: Any) -> list[Any]:
    return list(ner) if isinstance(ner, list | tuple) else [ner]
