"""Recognisers find the entities of a summary. They never run on a source."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from os import PathLike, fspath
from pathlib import Path

from factsum_jax.console.errors import InputError
from factsum_jax.entities.recognisers.finder import SPACY, Entity, Finder
from factsum_jax.entities.types import Types, select
from factsum_jax.storage import offline
from factsum_jax.storage.paths import AnyPath

TAGGER = "tagger.json"  # Marks a tagger's folder.
TAGGER_PARTS = ("weights.safetensors", "vectors.safetensors", "spelling.json")

Names = AnyPath | Sequence[AnyPath]


class Recogniser:
    """One or more finders, kept to the chosen types."""

    def __init__(self, finders: Sequence[Finder], types: Types | None) -> None:
        self._finders = finders
        self.needs = [name for finder in finders for name in finder.needs]
        labels = [label for finder in finders for label in finder.labels]
        self._name = " + ".join(finder.name for finder in finders)
        chosen = None if types is None else select(types, labels, self._name)
        self._wanted = [finder.usual if chosen is None else chosen for finder in finders]

    @property
    def identity(self) -> dict[str, object]:
        """What stored data records, to tell this recogniser from any other."""
        version = " + ".join(finder.version for finder in self._finders)
        types = dict.fromkeys(label for wanted in self._wanted for label in wanted)
        return {"name": self._name, "version": version, "types": list(types)}

    def entities(self, texts: Sequence[str]) -> list[list[Entity]]:
        pairs = sorted(zip(self._finders, self._wanted, strict=True), key=lambda p: p[0].is_stock)
        by_finder = [
            [[e for e in found if e.label in wanted] for found in finder.entities(texts)]
            for finder, wanted in pairs
        ]
        return by_finder[0] if len(pairs) == 1 else list(map(_merged, zip(*by_finder, strict=True)))

    def sentence_starts(self, texts: Sequence[str]) -> list[list[int]]:
        return max(self._finders, key=lambda finder: finder.is_stock).sentence_starts(texts)


def _merged(lists: Sequence[list[Entity]]) -> list[Entity]:
    """Of entities that overlap the longest wins, and then that of the earlier list."""
    kept, taken = [], set[int]()
    for entity in sorted((e for found in lists for e in found), key=lambda e: e.start - e.end):
        if taken.isdisjoint(span := range(entity.start, entity.end)):
            kept.append(entity)
            taken.update(span)
    return sorted(kept, key=lambda entity: entity.start)


def _located(names: Names) -> list[str]:
    listed = [names] if isinstance(names, str | PathLike) else names or []
    return [offline.own(fspath(name)) for name in listed]


def recogniser_files(names: Names | None) -> Iterator[Path]:
    """Lists the files that these recognisers are read from, without loading any."""
    for path in map(Path, _located([] if names is None else names)):
        yield path
        if (path / TAGGER).is_file():
            yield from (path / part for part in (TAGGER, *TAGGER_PARTS))
        elif (path / "config.cfg").is_file():  # A spaCy pipeline, whose components are folders.
            yield from (path / part for part in ("config.cfg", "meta.json", "tokenizer"))
            yield from path.glob("*/*")


def load_recogniser(names: Names, types: Types | None = None) -> Recogniser:
    if not (found := _located(names)):
        raise InputError("The list of recognisers is empty. Name one, such as en_core_web_sm.")
    paths = {name: Path(name, TAGGER) if Path(name).is_dir() else Path(name) for name in found}
    # A list of terms may be edited, or a tagger trained again, while a notebook stays open.
    changed = {name: path.exists() and path.stat().st_mtime_ns for name, path in paths.items()}
    with SPACY:
        return Recogniser([_finder(*item) for item in changed.items()], types)


@lru_cache(maxsize=8)
def _finder(name: str, changed: int) -> Finder:
    # Imported here, so that workers are started before spaCy's slow import, and not after it.
    if Path(name, TAGGER).is_file():
        from factsum_jax.tagger.finder import TaggerFinder

        return TaggerFinder(Path(name))
    if Path(name).is_file():
        from factsum_jax.entities.recognisers.rule_files import read_rules

        return read_rules(Path(name))
    from factsum_jax.entities.recognisers.spacy_finder import SpacyFinder

    return SpacyFinder(name)
