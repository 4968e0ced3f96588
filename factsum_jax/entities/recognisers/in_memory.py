"""Wraps a spaCy pipeline or a function, passed as `ner=`, in a `Finder`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

from factsum_jax.console.errors import InputError
from factsum_jax.entities.recognisers.finder import Entity, Finder

_SHAPE = "Return a list for each text, with each span as (start, end, label)."


def finder_in_memory(given: Callable[[Any], Any]) -> Finder:
    from spacy.language import Language  # spaCy is slow to import.

    from factsum_jax.entities.recognisers.spacy_finder import SpacyFinder, entity_labels

    if not isinstance(given, Language):
        return FunctionFinder(given, getattr(given, "__name__", type(given).__name__))
    if entity_labels(given):
        return SpacyFinder(given, is_borrowed=True)
    # A custom component may set entities without declaring it.
    name = f"{given.meta['lang']}_{given.meta['name']}"
    return FunctionFinder(lambda texts: [doc.ents for doc in given.pipe(texts)], name)


class FunctionFinder(Finder):
    """Calls a function that takes a list of texts, and returns the spans of each.

    A span is `(start, end, label)`, a mapping with those keys, an `Entity` or a spaCy `Span`.
    """

    version, labels = "(in memory)", None

    def __init__(self, function: Callable[[list[str]], Iterable[Any]], name: str) -> None:
        self._function, self.name = function, name

    def entities(self, texts: Sequence[str]) -> list[list[Entity]]:
        by_text = self._as_list(self._function(list(texts)))
        if len(by_text) != len(texts):
            raise InputError(
                f"{self.name} gave {len(by_text)} results for {len(texts)} texts. {_SHAPE}"
            )
        return [
            sorted((self._entity(one, text) for one in self._as_list(spans)), key=lambda e: e[2:])
            for text, spans in zip(texts, by_text, strict=True)
        ]

    def _as_list(self, value: Any) -> list[Any]:
        if not isinstance(value, Iterable) or isinstance(value, str | Mapping):
            raise InputError(f"{self.name} gave {value!r:.60} in place of a list. {_SHAPE}")
        return list(value)

    def _entity(self, span: Any, text: str) -> Entity:
        start, end, label = _parts(span)
        if not (
            isinstance(start, Integral) and isinstance(end, Integral) and isinstance(label, str)
        ):
            raise InputError(f"{self.name} gave {span!r:.60}, which is not a span. {_SHAPE}")
        start, end = int(start), int(end)
        if not 0 <= start < end <= len(text):
            raise InputError(
                f"{self.name} gave a span from {start} to {end}, which is empty or falls outside a "
                f"text of {len(text)} characters. Count in characters, with the end after the last."
            )
        return Entity(text[start:end], str(label), start, end)


def _parts(span: Any) -> tuple[Any, Any, Any]:
    if isinstance(span, Entity):
        return span.start, span.end, span.label
    if isinstance(span, Mapping):  # transformers' pipelines call the label "entity_group".
        return span.get("start"), span.get("end"), span.get("label", span.get("entity_group"))
    if hasattr(span, "start_char"):
        return span.start_char, span.end_char, getattr(span, "label_", None)
    is_triple = isinstance(span, tuple | list) and len(span) == 3
    return (span[0], span[1], span[2]) if is_triple else (None, None, None)
