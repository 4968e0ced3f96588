"""Finds entities with a spaCy pipeline, running only the components that NER needs."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from spacy import attrs
from spacy.language import Language
from spacy.pipeline import Sentencizer, TrainablePipe
from spacy.tokens import Span
from thinc.api import NumpyOps
from threadpoolctl import ThreadpoolController

from factsum_jax.console.errors import InputError
from factsum_jax.entities.recognisers.finder import SPACY, Entity, Finder, batches, from_spacy
from factsum_jax.entities.recognisers.parse import Parse, Word
from factsum_jax.entities.recognisers.pipeline_names import is_fetchable
from factsum_jax.entities.recognisers.spacy_decoder import Decoder, is_stock
from factsum_jax.entities.recognisers.spacy_models import load_pipeline
from factsum_jax.entities.types import NAMES, stock_label

_VOCABULARY = 100_000  # The most strings that a pipeline's vocabulary may gain.
_READ = attrs.LOWER, attrs.NORM, attrs.PREFIX, attrs.SUFFIX, attrs.SHAPE, attrs.IS_SPACE
_MAY_END_SENTENCE = re.compile(r"[.!?…\n]\S*\s|\n|[a-z][.!?]")
_thread_pools = cache(ThreadpoolController)  # Finding the libraries takes milliseconds.


def entity_labels(nlp: Language) -> list[str]:
    pipes = map(nlp.get_pipe, _entity_pipes(nlp))
    return sorted({label for pipe in pipes for label in getattr(pipe, "labels", ())})


def _entity_pipes(nlp: Language) -> list[str]:
    names = [p for p in nlp.pipe_names if "doc.ents" in nlp.get_pipe_meta(p).assigns]
    return names + [p for p in nlp.pipe_names if getattr(nlp.get_pipe(p), "annotate_ents", False)]


class SpacyFinder(Finder):
    is_spacy = True
    labels: Sequence[str]

    @classmethod
    def accepts(cls, name: str) -> bool:
        """Accepts any name, so this finder must be last in `FINDERS`."""
        return True

    @classmethod
    def load(cls, name: str) -> "SpacyFinder":
        # Skip the components that neither the NER nor the parser of an official pipeline depends
        # on.
        unused = ["morphologizer", "attribute_ruler", "lemmatizer"] * is_fetchable(name)
        # Skip the part-of-speech tagger too, except in English, where `repair` reads its tags.
        unused += ["tagger"] * (bool(unused) and not name.startswith("en_"))
        if not entity_labels(nlp := load_pipeline(name, exclude=unused)):
            raise InputError(
                f"{name} does not recognise entities. Pass --ner a pipeline that does, such as "
                "en_core_web_sm."
            )
        if unused and nlp.lang == "en":  # Compute only the lexical attributes that the models read.
            vocab: Any = nlp.vocab
            vocab.lex_attr_getters = {one: vocab.lex_attr_getters[one] for one in _READ}
        return cls(nlp)

    @classmethod
    def files(cls, folder: Path) -> Iterator[Path]:
        if (folder / "config.cfg").is_file():
            yield from (folder / part for part in ("config.cfg", "meta.json", "tokenizer"))
            yield from folder.glob("*/*")  # Each component has a folder.

    def __init__(self, nlp: Language, is_borrowed: bool = False) -> None:
        """With `is_borrowed`, the pipeline is the caller's, and is run whole and unchanged."""
        self._nlp, self.labels, finders = nlp, entity_labels(nlp), _entity_pipes(nlp)
        self.name, self.version = f"{nlp.meta['lang']}_{nlp.meta['name']}", nlp.meta["version"]
        self.lang = nlp.lang
        taggers: list[Any] = [
            nlp.get_pipe(p) for p in finders if nlp.get_pipe_meta(p).factory == "factsum_tagger"
        ]
        self._custom = [label for tagger in taggers for label in tagger.labels]
        self.version = "+".join([self.version, *(tagger.identity for tagger in taggers)])
        # Run only a trained NER and its encoder. Rule-based components may need the whole pipeline.
        is_trained = not is_borrowed and all(nlp.get_pipe_meta(p).factory == "ner" for p in finders)
        needed = [p for p in nlp.pipe_names if not is_trained or self._feeds(p, finders)]
        self._skipped = [p for p in nlp.pipe_names if p not in needed]
        has_senter = "senter" in nlp.component_names
        self._splitter: Any = nlp.get_pipe("senter") if has_senter else Sentencizer()
        self._most_strings = math.inf if is_borrowed else len(nlp.vocab.strings) + _VOCABULARY
        # Use NumPy's matmuls, which are several times as fast as spaCy's BLIS.
        for _, pipe in () if is_borrowed else nlp.components:
            for layer in pipe.model.walk() if isinstance(pipe, TrainablePipe) else ():
                if type(layer.ops) is NumpyOps:
                    layer.ops = NumpyOps(use_blis=False)
        self._decoder = Decoder(nlp.get_pipe(needed[0])) if is_stock(nlp, needed) else None

    @property
    def usual(self) -> Sequence[str]:
        names = [label for name in NAMES for label in self.labels if stock_label(label) == name]
        return list(dict.fromkeys(names + self._custom)) or self.labels

    def entities(self, texts: Sequence[str]) -> list[list[Entity]]:
        return self.second_pass(texts, self.first_pass(texts))

    def first_pass(self, texts: Sequence[str]) -> list[list[Entity]]:
        with self._bounded():
            return list(map(from_spacy, texts, self._quick_spans(texts)))

    def second_pass(self, texts: Sequence[str], found: list[list[Entity]]) -> list[list[Entity]]:
        """Reruns the whole pipeline on texts in which an entity may cross a sentence's end.

        The parser changes entities only there, as in "He joined Acme Inc. Police said so."
        """
        doubtful = [
            at
            for at, entities in enumerate(found)
            if self._skipped and any(_MAY_END_SENTENCE.search(e.text) for e in entities)
        ]
        found = list(found)
        with self._bounded():
            docs = chain.from_iterable(map(self._nlp.pipe, batches(texts[at] for at in doubtful)))
            for at, doc in zip(doubtful, docs, strict=True):
                found[at] = from_spacy(texts[at], doc.ents)
        return found

    def sentence_starts(self, texts: Sequence[str]) -> list[list[int]]:
        with self._bounded():
            return [
                [token.idx for token in doc if token.is_sent_start]
                for batch in batches(texts)
                for doc in self._splitter.pipe(map(self._nlp.make_doc, batch))
            ]

    def parses(self, sentences: Sequence[str]) -> list[Parse]:
        nlp = self._nlp
        if "parser" not in nlp.pipe_names:
            return super().parses(sentences)
        others = [pipe for pipe in nlp.pipe_names if not self._feeds(pipe, ["parser", "tagger"])]
        with self._bounded():
            return [
                Parse([Word(t.text, t.idx, t.idx + len(t), t.dep_, t.head.i, t.tag_) for t in doc])
                for batch in batches(sentences)
                for doc in nlp.pipe(batch, disable=others)
            ]

    def _quick_spans(self, texts: Sequence[str]) -> Iterator[Sequence[Span]]:
        for batch in batches(texts):
            if self._decoder is None:
                yield from (doc.ents for doc in self._nlp.pipe(batch, disable=self._skipped))
            else:
                yield from self._decoder(list(map(self._nlp.make_doc, batch)))

    @contextmanager
    def _bounded(self) -> Iterator[None]:
        """Takes the spaCy lock, limits BLAS to one thread, and caps the vocabulary."""
        with SPACY, _thread_pools().limit(limits=1):
            is_full = len(self._nlp.vocab.strings) > self._most_strings
            with self._nlp.memory_zone() if is_full else nullcontext():
                yield

    def _feeds(self, pipe: str, finders: list[str]) -> bool:
        listeners = getattr(self._nlp.get_pipe(pipe), "listening_components", ())
        return pipe in finders or any(listener in finders for listener in listeners)
