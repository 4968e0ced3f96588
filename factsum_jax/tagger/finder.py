"""Wraps a trained tagger as a `Finder`, so that `--ner` can name its folder.

`accepts` runs for every `--ner` value, so JAX is imported only to load a tagger.
"""

from collections.abc import Sequence
from pathlib import Path

from factsum_jax.entities.recognisers.finder import Entity, Finder
from factsum_jax.tagger.description import TAGGER, TAGGER_PARTS, identity


class TaggerFinder(Finder):
    name = "tagger"  # Not the folder's name, so that the folder may move.

    @classmethod
    def accepts(cls, name: str) -> bool:
        return Path(name, TAGGER).is_file()

    @classmethod
    def load(cls, name: str) -> "TaggerFinder":
        return cls(Path(name))

    @classmethod
    def files(cls, folder: Path) -> list[Path]:
        return [folder / part for part in (TAGGER, *TAGGER_PARTS)]

    def __init__(self, folder: Path) -> None:
        from factsum_jax.tagger import stored

        self._model = stored.load(folder)
        self.labels, self.lang = self._model.spec.types, self._model.spec.lang
        self.version = identity(folder)

    def entities(self, texts: Sequence[str]) -> list[list[Entity]]:
        return list(self._model.stream(texts))
