"""Holds a team's glossary: the names that mean the same, and the terms that are never flagged."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from pathlib import Path

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.source import Source, reading_errors
from factsum_jax.corpus.spans import Span
from factsum_jax.entities.glossary_file import glossary_rows
from factsum_jax.entities.strict.words import Run, WordIndex, read
from factsum_jax.storage import offline
from factsum_jax.storage.files import sha256
from factsum_jax.storage.paths import AnyPath, as_path

Keys = tuple[str, ...]

KEPT_GLOSSARY = (
    "factsum_glossary.txt"  # A prepared folder, a run and an export keep its terms here.
)
_LONGEST = 16  # Words in a term.


class Glossary:
    def __init__(self, name: str = "", version: str = "") -> None:
        self.name, self.version = name, version
        self._aliases: dict[Keys, dict[str, None]] = {}
        self._ignored: dict[Keys, set[tuple[str, str]]] = {}  # Each has the symbols around it.

    def add_aliases(self, terms: list[str]) -> None:
        for term in terms:
            self._aliases.setdefault(_keys(term), {}).update(dict.fromkeys(terms))

    def ignore(self, terms: list[str]) -> None:
        for term in terms:
            words = WordIndex(term)
            symbols = words.gap(0), words.gap(len(words)).removesuffix(".")  # As in "$5" and "5%".
            self._ignored.setdefault(_keys(term), set()).add(symbols)

    def is_ignored(self, term: str) -> bool:
        return bool(self._ignored) and _keys(term) in self._ignored

    def ignored(self, summary: str) -> list[Span]:
        """Lists the places in a summary of the terms to ignore."""
        if not self._ignored:
            return []
        words = read(summary)
        return [
            (start - len(before), end + len(after))
            for run in _runs(words)
            for before, after in self._ignored.get(_at(words, run), ())
            for start, end in [words.span(run)]
            if summary.endswith(before, 0, start) and summary.startswith(after, end)
        ]

    def rewordings(self, name: str) -> Iterator[tuple[str, bool]]:
        """Yields the name with each term in it swapped for each alias, and whether that is all."""
        if not self._aliases or len(words := WordIndex(name)) > 2 * _LONGEST:  # A model may loop.
            return
        for run in _runs(words):
            start, end = words.span(run)
            is_whole = words.keys[: run[0]] in ([], ["the"]) and run[1] == len(words)
            for alias in self._aliases.get(_at(words, run), ()):
                yield (alias if is_whole else name[:start] + alias + name[end:]), is_whole


def _runs(words: WordIndex) -> Iterator[Run]:
    places = product(range(len(words)), range(1, _LONGEST + 1))
    return ((at, at + size) for at, size in places if at + size <= len(words))


def _at(words: WordIndex, run: Run) -> Keys:
    return tuple(words.keys[run[0] : run[1]])


def _keys(term: str) -> Keys:
    keys = WordIndex(term).keys
    return tuple(keys[len(keys) > 1 and keys[0] == "the" :])


def glossary_path(given: AnyPath) -> Path:
    """Returns where a glossary is: as named, or else in the offline folder."""
    return as_path(offline.own(str(given)))


def terms_of(given: AnyPath) -> bytes:
    """Writes a glossary again with its terms alone, less any comments and other columns."""
    rows = glossary_rows(Source(glossary_path(given)))
    quoted = (['"{}"'.format(term.replace('"', "”")) for term in terms] for *_, terms in rows)
    return "".join(" = ".join(terms) + "\n" for terms in quoted).encode()


def load_glossary(given: AnyPath | None) -> Glossary:
    if given is None:
        return Glossary()
    source = Source(glossary_path(given))
    with reading_errors(source), source.open():  # Opening it refuses a folder.
        return _loaded(source.name, sha256(source.path)[:12])


@lru_cache(maxsize=8)
def _loaded(path: str, version: str) -> Glossary:
    source, glossary = Source(path), Glossary(as_path(path).name, version)
    for row, line, cells in glossary_rows(source):
        terms = [cell for cell in cells if cell.lower() != "ignore"]
        marked = len(terms) < len(cells)
        if len(terms) < (1 if marked else 2):
            raise InputError(
                f"{source}, row {row}: {line[:60]!r} is neither aliases nor terms to ignore. "
                "Write it as 'Tylenol = acetaminophen' or as 'ignore = HPI'."
            )
        if wrong := [term for term in terms if not 0 < len(_keys(term)) <= _LONGEST]:
            raise InputError(
                f"{source}, row {row}: a term has 1 to {_LONGEST} words, and {wrong[0][:60]!r} "
                "does not. Change it."
            )
        (glossary.ignore if marked else glossary.add_aliases)(terms)
    return glossary
