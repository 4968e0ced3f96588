"""A tagger's folder as a finder, for the filter, the labels, the guard and the metrics."""

from collections.abc import Sequence
from pathlib import Path

from factsum_jax.entities.recognisers.finder import Entity, Finder
from factsum_jax.tagger import stored


class TaggerFinder(Finder):
    name = "tagger"  # Not the folder's, so that it may move.

    def __init__(self, folder: Path) -> None:
        self._model = stored.load(folder)
        self.labels, self.lang = self._model.design.types, self._model.design.lang
        self.version = stored.identity(folder)

    def entities(self, texts: Sequence[str]) -> list[list[Entity]]:
        return list(self._model.stream(texts))
