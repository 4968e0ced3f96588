"""Finds entities by a pattern file of spaCy's EntityRuler."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import spacy
from spacy.schemas import validate_token_pattern

from factsum_jax.console.errors import InputError, first_line
from factsum_jax.corpus.row import Row
from factsum_jax.entities.recognisers.finder import SPACY, Entity, Finder, batches, from_spacy
from factsum_jax.entities.recognisers.spacy_models import load_pipeline

_FROM_A_MODEL = {"POS", "TAG", "LEMMA", "MORPH", "DEP", "IS_SENT_START", "SENT_START"}


class PatternFinder(Finder):
    def __init__(self, name: str, version: str, rows: Iterable[Row]) -> None:
        self.name, self.version = name, version
        patterns = [_checked(row) for row in rows]
        tokens = (t for p in patterns if isinstance(p["pattern"], list) for t in p["pattern"])
        if any(key.upper() in _FROM_A_MODEL for token in tokens for key in token):
            self.needs = ["en_core_web_sm"]
            self._nlp = load_pipeline(self.needs[0], exclude=["ner"])
        else:
            self._nlp = spacy.blank("en")
        ruler: Any = self._nlp.add_pipe("entity_ruler")
        try:
            ruler.add_patterns(patterns)
        except Exception as error:  # Such as a regular expression's.
            raise InputError(f"{name}: {first_line(error)}. Correct that pattern.") from error
        self.labels = ruler.labels

    def entities(self, texts: Sequence[str]) -> list[list[Entity]]:
        with SPACY:
            docs = chain.from_iterable(map(self._nlp.pipe, batches(texts)))
            return [from_spacy(text, doc.ents) for text, doc in zip(texts, docs, strict=True)]


def _checked(row: Row) -> dict[str, Any]:
    label, pattern = row.fields.get("label"), row.fields.get("pattern")
    if not (isinstance(label, str) and label and isinstance(pattern, str | list) and pattern):
        raise InputError(f'{row.place}: it needs both a "label" and a "pattern". Add the other.')
    if isinstance(pattern, list):
        if errors := validate_token_pattern(pattern):
            raise InputError(f"{row.place}: {errors[0]}. Correct the pattern.")
        if any(key.upper() == "_" or key.upper().startswith("ENT_") for t in pattern for key in t):
            raise InputError(
                f"{row.place}: the pattern reads other entities or extensions. Save it in a spaCy "
                "pipeline that sets those, and pass --ner that folder."
            )
    return {"label": label, "pattern": pattern}
