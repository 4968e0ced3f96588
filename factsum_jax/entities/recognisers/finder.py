"""What a spaCy pipeline, a tagger and a list of terms have in common."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from threading import RLock
from typing import Any, NamedTuple

from factsum_jax.distributed.process_pool import chunked

# Held to load or run a pipeline. Two threads in one would corrupt its vocabulary for good.
SPACY = RLock()
_BATCH, _BATCH_CHARACTERS = 32, 20_000
_MANY_SYMBOLS = re.compile(r"(?:[^\w\s]|_){64,}")


class Entity(NamedTuple):
    text: str
    label: str
    start: int
    end: int


class Finder:
    name: str
    version: str
    labels: Sequence[str]
    lang = "en"
    is_stock = False  # A team's own finder wins over one that is.
    needs: Sequence[str] = ()  # The spaCy pipelines that it loads, besides itself.

    @property
    def usual(self) -> Sequence[str]:
        """The labels that count if the user names no types."""
        return self.labels

    def entities(self, texts: Sequence[str]) -> list[list[Entity]]:
        raise NotImplementedError

    def sentence_starts(self, texts: Sequence[str]) -> list[list[int]]:
        with SPACY:
            docs = _splitter(self.lang).pipe(map(without_long_symbol_runs, texts))
            return [[token.idx for token in doc if token.is_sent_start] for doc in docs]


def from_spacy(text: str, spans: Iterable[Any]) -> list[Entity]:
    """spaCy may have read the text with its runs of symbols blanked."""
    return [
        Entity(text[s.start_char : s.end_char], s.label_, s.start_char, s.end_char) for s in spans
    ]


def batches(texts: Iterable[str]) -> Iterator[list[str]]:
    """Groups texts for a spaCy pipeline, whose memory grows with a batch's characters."""
    return chunked(map(without_long_symbol_runs, texts), _BATCH, len, _BATCH_CHARACTERS)


def without_long_symbol_runs(text: str) -> str:
    """Degenerate output can end in thousands of "!", and the tokenizer's time is their square."""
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
