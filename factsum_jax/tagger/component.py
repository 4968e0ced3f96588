"""Defines the spaCy pipeline component `factsum_tagger`.

spaCy imports this for every pipeline that it loads, so the tagger is imported only on use.
"""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import tee
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import filter_spans

from factsum_jax.tagger.description import identity


class Component:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def _tagger(self) -> Any:
        from factsum_jax.tagger.tagging import Tagger

        return Tagger(self._folder)

    @property
    def labels(self) -> Sequence[str]:
        """Lists the tagger's types, or none if its folder is missing.

        spaCy also asks before `from_disk`, when the folder in the saved config may be gone.
        """
        return self._tagger.types if self._folder.exists() else ()

    @property
    def identity(self) -> str:
        return identity(self._folder)

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int | None = None) -> Iterator[Doc]:
        """Adds the tagger's entities to each document.

        Spans expand to spaCy's tokens. Of two that overlap the longer wins, and in a tie the
        tagger's.
        """
        docs, ahead = tee(docs)
        for doc, found in zip(docs, self._tagger.stream(d.text for d in ahead), strict=True):
            spans = [doc.char_span(e.start, e.end, e.label, alignment_mode="expand") for e in found]
            doc.ents = tuple(filter_spans([*filter(None, spans), *doc.ents]))
            yield doc

    def to_disk(self, path: Path, exclude: Iterable[str] = ()) -> None:
        if Path(path).resolve() != self._folder.resolve():
            shutil.copytree(self._folder, path, dirs_exist_ok=True)

    def from_disk(self, path: Path, exclude: Iterable[str] = ()) -> "Component":
        self._folder = Path(path)
        vars(self).pop("_tagger", None)
        return self


@Language.factory("factsum_tagger", assigns=["doc.ents"])
def make(nlp: Language, name: str, model: str) -> Component:
    return Component(Path(model))
