"""A `Finder` is one source of entities, such as a spaCy pipeline, a tagger or a list of terms."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple

from factsum_jax.distributed.process_pool import chunked
from factsum_jax.entities.recognisers.parse import Parse

# Lock this to load or run a pipeline: two threads at once would corrupt its vocabulary.
SPACY = RLock()
_BATCH, _BATCH_CHARACTERS = 128, 20_000
_MANY_SYMBOLS = re.compile(r"(?:[^\w\s]|_){64,}")


class Entity(NamedTuple):
    text: str
    label: str
    start: int
    end: int


def offsets(entities: Iterable[Entity]) -> set[int]:
    return {offset for entity in entities for offset in range(entity.start, entity.end)}


class Finder:
    """Is the base class of finders. Those that `--ner` can name are registered in `FINDERS`."""

    name: str
    # Stored data records the name and the version. Change the version whenever results may change.
    version: str
    labels: Sequence[str] | None  # None if they are not known in advance.
    lang: str | None = None
    is_spacy = False  # True for a spaCy pipeline, and False for any other ("custom") finder.
    needs: Sequence[str] = ()  # Other spaCy pipelines that it loads.

    @classmethod
    def accepts(cls, name: str) -> bool:
        """Says whether this class can load a name or path, without loading it."""
        raise NotImplementedError

    @classmethod
    def load(cls, name: str) -> "Finder":
        raise NotImplementedError

    @classmethod
    def files(cls, folder: Path) -> Iterable[Path]:
        """Lists the files in `folder` that `load` reads."""
        return ()

    @property
    def usual(self) -> Sequence[str] | None:
        """Lists the labels that count if the user names no types. None means all of them."""
        return self.labels

    def entities(self, texts: Sequence[str]) -> list[list[Entity]]:
        raise NotImplementedError

    def first_pass(self, texts: Sequence[str]) -> list[list[Entity]]:
        """Returns the entities before the slow `second_pass`, which `strict` skips in English."""
        return self.entities(texts)

    def second_pass(self, texts: Sequence[str], found: list[list[Entity]]) -> list[list[Entity]]:
        return found

    def sentence_starts(self, texts: Sequence[str]) -> list[list[int]]:
        with SPACY:
            docs = _splitter(self.lang or "en").pipe(map(without_long_symbol_runs, texts))
            return [[token.idx for token in doc if token.is_sent_start] for doc in docs]

    def parses(self, sentences: Sequence[str]) -> list[Parse]:
        """Parses each sentence. A finder that has no parser gives parses with no words."""
        return [Parse([]) for _ in sentences]


def from_spacy(text: str, spans: Iterable[Any]) -> list[Entity]:
    """Converts spaCy's spans to entities, with their text taken from the original `text`.

    spaCy itself saw a copy in which long runs of symbols were replaced by spaces.
    """
    return [
        Entity(text[s.start_char : s.end_char], s.label_, s.start_char, s.end_char) for s in spans
    ]


def batches(texts: Iterable[str]) -> Iterator[list[str]]:
    """Groups texts for a spaCy pipeline, whose memory grows with a batch's characters."""
    return chunked(map(without_long_symbol_runs, texts), _BATCH, len, _BATCH_CHARACTERS)


def without_long_symbol_runs(text: str) -> str:
    """Blanks all but the first of a long run of symbols, keeping every offset.

    Degenerate output can end in thousands of "!", and spaCy's tokenizer is quadratic in them.
    """
    return _MANY_SYMBOLS.sub(lambda run: run[0][0].ljust(len(run[0])), text)


@cache
def _splitter(lang: str) -> Any:
    import spacy

    try:
        nlp = spacy.blank(lang)
    except ImportError:  # A language that spaCy lacks, or whose tokenizer is not installed.
        nlp = spacy.blank("xx")
    nlp.add_pipe("sentencizer")
    return nlp
