"""Combines finders into a `Recogniser`, which runs on summaries and never on sources."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from os import PathLike, fspath
from pathlib import Path
from typing import Any, NamedTuple, cast

from factsum_jax.console.errors import InputError
from factsum_jax.entities.recognisers.finder import SPACY, Entity, Finder
from factsum_jax.entities.recognisers.in_memory import finder_in_memory
from factsum_jax.entities.recognisers.parse import Parse
from factsum_jax.entities.types import FIGURES, NAMES, Types, named_labels, select, stock_label
from factsum_jax.settings.registry import FINDERS
from factsum_jax.storage import offline
from factsum_jax.storage.paths import AnyPath

# A name or a path, or from Python a spaCy pipeline or a function from texts to their spans.
OneRecogniser = AnyPath | Callable[[Any], Any]
Recognisers = OneRecogniser | Sequence[OneRecogniser]


class Findings(NamedTuple):
    custom: list[Entity]  # From custom finders, of the chosen types.
    spacy: list[Entity]  # From spaCy's pipelines, of every type.
    recognised: list[Entity]  # From both, of the chosen types.


class Recogniser:
    def __init__(
        self, finders: Sequence[Finder], types: Types | None, has_figure_rules: bool = False
    ) -> None:
        self._finders, self._lead = finders, max(finders, key=lambda finder: finder.is_spacy)
        self.needs = [name for finder in finders for name in finder.needs]
        labels = [label for finder in finders for label in finder.labels or ()]
        self._name = " + ".join(finder.name for finder in finders)
        if types is not None and any(finder.labels is None for finder in finders):
            # A finder that declares no labels may return any label that `types` names.
            labels += named_labels(types, labels)
        # With `has_figure_rules`, `types` may name figure types that no finder has.
        labels += [label for label in FIGURES if has_figure_rules and label not in labels]
        chosen = None if types is None else select(types, labels, self._name)
        self._wanted = [finder.usual if chosen is None else chosen for finder in finders]

        spacy = [pair for pair in zip(finders, self._wanted, strict=True) if pair[0].is_spacy]
        self.spacy_types = {label for _, wanted in spacy for label in wanted or ()}
        self.figure_types = {*map(stock_label, chosen or ())} & {*FIGURES}
        self.lang = self._lead.lang or "en"  # The language of figures.
        languages = {finder.lang for finder in finders if finder.lang}
        self.languages = set() if "xx" in languages else languages  # Empty means any.
        known = {label for finder, _ in spacy for label in finder.labels or ()}
        names = {label for label in known if stock_label(label) in NAMES}
        self.corrects_names = bool(names) and self.lang == "en"
        self.wants_names = bool(names & self.spacy_types)
        self.wants_all_names = bool(names) and names <= self.spacy_types

    @property
    def identity(self) -> dict[str, Any]:
        version = " + ".join(finder.version for finder in self._finders)
        types = dict.fromkeys(label for wanted in self._wanted for label in wanted or ())
        return {"name": self._name, "version": version, "types": list(types)}

    def entities(self, texts: Sequence[str]) -> list[list[Entity]]:
        return [found.recognised for found in self.findings(texts)]

    def findings(self, texts: Sequence[str], only_to_correct: bool = False) -> list[Findings]:
        """Finds each text's entities, by every finder.

        Pass `only_to_correct` if spaCy's entities are needed only as hints for `names_of`, which
        corrects them. In English, spaCy's parser is then skipped, so an entity in
        `Findings.recognised` may run past the end of a sentence.
        """
        custom, spacy, spacy_kept = (list[list[list[Entity]]]() for _ in range(3))  # Per finder.
        for finder, wanted in zip(self._finders, self._wanted, strict=True):
            found = first = finder.first_pass(texts)
            if not (only_to_correct and self.corrects_names):
                found = finder.second_pass(texts, first)
            kept = _of_types(found, wanted, is_listed=finder.labels is not None)
            (spacy_kept if finder.is_spacy else custom).append(kept)
            spacy += [first if self.corrects_names else found] * finder.is_spacy
        parts = custom, spacy, custom + spacy_kept
        return [
            Findings(*(merged([each[at] for each in part]) for part in parts))
            for at in range(len(texts))
        ]

    def sentence_starts(self, texts: Sequence[str]) -> list[list[int]]:
        return self._lead.sentence_starts(texts)

    def parses(self, sentences: Sequence[str]) -> list[Parse]:
        return self._lead.parses(sentences)


def _of_types(
    found: list[list[Entity]], wanted: Sequence[str] | None, is_listed: bool
) -> list[list[Entity]]:
    """Keeps the entities of the wanted types.

    Unless the finder declares its labels (`is_listed`), the label "PER" also matches "PERSON".
    """
    if wanted is None:
        return found
    spelling = str if is_listed else stock_label
    kept = set(map(spelling, wanted))
    return [[entity for entity in each if spelling(entity.label) in kept] for each in found]


def merged(lists: Sequence[list[Entity]]) -> list[Entity]:
    """Merges entity lists. On an overlap the longest entity wins, then the earlier list's."""
    if len(lists) == 1:
        return lists[0]
    kept, taken = [], set[int]()
    for entity in sorted((e for found in lists for e in found), key=lambda e: e.start - e.end):
        if taken.isdisjoint(span := range(entity.start, entity.end)):
            kept.append(entity)
            taken.update(span)
    return sorted(kept, key=lambda entity: entity.start)


def load_recogniser(
    given: Recognisers, types: Types | None = None, has_figure_rules: bool = False
) -> Recogniser:
    if not (listed := _listed(given)):
        raise InputError("The list of recognisers is empty. Name one, such as en_core_web_sm.")
    with SPACY:
        return Recogniser([_finder(one) for one in listed], types, has_figure_rules)


def is_in_memory(given: Recognisers) -> bool:
    """Says whether any recogniser is a Python object, which a worker cannot load by name."""
    return any(map(callable, _listed(given)))


def recogniser_files(given: Recognisers | None) -> Iterator[Path]:
    for name in _listed([] if given is None else given):
        if isinstance(name, str):
            yield (path := Path(name))
            yield from _kind_of(name).files(path) if path.is_dir() else ()


def _listed(given: Recognisers) -> list[str | Callable[[Any], Any]]:
    """Lists the recognisers without duplicates, resolving names to any offline copy."""
    is_several = isinstance(given, Iterable) and not isinstance(given, str) and not callable(given)
    listed: list[Any] = [*cast(Iterable, given)] if is_several else [given]
    if wrong := [one for one in listed if not (isinstance(one, str | PathLike) or callable(one))]:
        raise InputError(f"ner is {wrong[0]!r}. Make it a name, a path, a pipeline or a function.")
    located = [one if callable(one) else offline.local_path(fspath(one)) for one in listed]
    return [one for at, one in enumerate(located) if one not in located[:at]]


def _finder(given: str | Callable[[Any], Any]) -> Finder:
    if callable(given):
        return finder_in_memory(given)
    # Key the cache on modification time, so that an edited file is loaded again.
    changed = (path.stat().st_mtime_ns for path in recogniser_files(given) if path.is_file())
    return _loaded(given, max(changed, default=0))


@lru_cache(maxsize=8)
def _loaded(name: str, changed: int) -> Finder:
    return _kind_of(name).load(name)


def _kind_of(name: str) -> type[Finder]:
    return next(kind for kind in FINDERS.values() if kind.accepts(name))
