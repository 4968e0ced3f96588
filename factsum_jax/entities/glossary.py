"""Reads a glossary: the names that mean the same, and the terms that are never flagged.

A line has one kind of separator, so a comma beside "=" belongs to its term, as in "Paris, Texas".
A table may have a header, and then only the columns that it calls terms or aliases are read.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, product
from pathlib import Path

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.columns import squashed
from factsum_jax.corpus.source import Source, reading_errors, utf8_only
from factsum_jax.corpus.spans import Span
from factsum_jax.entities.strict.words import Run, WordIndex, read
from factsum_jax.storage import offline
from factsum_jax.storage.files import sha256
from factsum_jax.storage.paths import AnyPath, as_path

Keys = tuple[str, ...]
Rows = Iterator[tuple[int, str, list[str]]]  # Each line's number, its text, and its terms.

KEPT_GLOSSARY = "factsum_glossary.txt"  # Its copy in a prepared folder, a run or an export.
_LONGEST = 16  # Words in a term.
_COMMENT = re.compile(r'^"?#.*|\s#\s.*')
_IGNORE = re.compile(r"^ignore\s*:", re.I)
_ARROW = r"[<-]*(?:=+>?|->|→|↔)|<-|>"
# A comma separates terms, except in "1,000" or "Acme, Inc.".
_COMMA = r"(?<!\d),(?! ?(?i:inc|ltd|llc|jr|sr)\b)|(?<=\d),(?!\d{3})"
_SEPARATORS = _ARROW, "\t", ";", _COMMA  # A line is split on the first of these that it has.
_TERM_COLUMN = re.compile(
    r"(?:(?:preferred|canonical|full|short|long|other|alternative|alternate|alt|brand|generic)"
    r"(?:name|term|form)?|term|name|entity|word|alias(?:es)?|synonym|variant|abbreviation|acronym"
    r"|nickname|expansion|aka|alsoknownas|standsfor)s?\d*"
)
_OTHER_COLUMN = re.compile(r"(?:category|type|kind|label|note|comment|description|definition)s?|id")
_HEAD = 5  # Lines that may be the header, or a title above it.


class Glossary:
    def __init__(self, name: str = "", version: str = "") -> None:
        self.name, self.version = name, version
        self._aliases: dict[Keys, dict[str, None]] = {}
        # Maps an ignored term's words to the symbols around it: ("$", "") for "$5".
        self._ignored: dict[Keys, set[tuple[str, str]]] = {}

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
        """Yields each version of the name in which one glossary term is replaced by an alias.

        Each version comes with a flag that says whether the replaced term was the whole name.
        """
        # A name of over 32 words is a model repeating itself, and is not worth rewording.
        if not self._aliases or len(words := WordIndex(name)) > 2 * _LONGEST:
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
    return as_path(offline.local_path(str(given)))


def terms_of(given: AnyPath) -> bytes:
    """Returns a glossary's content without its comments and other columns."""
    rows = _rows(Source(glossary_path(given)))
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
    for row, line, cells in _rows(source):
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


def _rows(source: Source) -> Rows:
    with utf8_only(source):
        stripped = (line.strip("\r\n ").removeprefix("- ") for line in source.pieces())
        lines = [(row, _COMMENT.sub("", line)) for row, line in enumerate(stripped, 1)]
    lines = [(row, line) for row, line in lines if line.strip(",;\t ")]
    for at, (_, line) in enumerate(islice(lines, _HEAD)):
        for separator in "\t;,":
            names = list(map(squashed, next(csv.reader([line], delimiter=separator))))
            is_first = all(len(_terms(above)) < 2 for _, above in lines[:at])
            if is_first and _is_header(line, names, [below for _, below in lines[at + 1 :]]):
                return _under_a_header(source, lines[at + 1 :], names, separator)
    rows = [(row, line, _terms(line)) for row, line in lines]
    _check_has_no_category(source, rows)
    with_commas = (t for _, line, terms in rows for t in terms if '"' not in line)
    if term := next((term for term in with_commas if re.search(_COMMA, term)), None):
        source.notes.say(
            f'a comma belongs to its term on a line with another separator, as in "{term}". Put = '
            "between all the aliases."
        )
    return iter(rows)


def _is_header(line: str, names: list[str], below: list[str]) -> bool:
    """Detects a header by a known column name, or as lower-case cells above capitalised terms."""
    if len(names) < 2 or "ignore" in names or "=" in line:
        return False
    is_set_off = len(names) > 2 and line.islower() and " " not in line and bool(below)
    return any(map(_TERM_COLUMN.fullmatch, names)) or (
        is_set_off and not any(map(str.islower, below))
    )


def _under_a_header(
    source: Source, lines: list[tuple[int, str]], names: list[str], separator: str
) -> Rows:
    names = [names[0] or "id", *names[1:]]  # pandas leaves its index without a name.
    # Read the first column unless its name rules it out, and any other column of terms. Read
    # "meaning" or "definition" only if there would otherwise be no aliases.
    unread = [name for name in names[1:] if name and not _TERM_COLUMN.fullmatch(name)]
    unread += filter(_OTHER_COLUMN.fullmatch, names[:1])
    if len(names) - len(unread) < 2:
        unread = [name for name in unread if name not in ("meaning", "definition")]
    if unread:
        source.notes.say(f"its column(s) {', '.join(unread)} hold no aliases, and are not read.")
    if len(names) - len(unread) < 2:
        raise InputError(f'{source} has no column of aliases. Call that one "alias".')
    for row, line in lines:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        # Extra cells belong to the last column.
        named = zip([*names, *[names[-1]] * len(cells)], cells, strict=False)
        kept = (cell for name, cell in named if name not in unread or cell.lower() == "ignore")
        terms = [term.strip() for cell in kept for term in re.split(r"[;|]", cell) if term.strip()]
        if len(terms) > 1:  # A term may have no alias yet.
            yield row, line, terms


def _terms(line: str) -> list[str]:
    line = _IGNORE.sub("ignore=", line)
    unquoted = re.sub(r'"[^"]*"', lambda quoted: "_" * len(quoted[0]), line)
    separator = next((each for each in _SEPARATORS if re.search(each, unquoted)), _COMMA)
    if re.match(r"ignore\s*=", line, re.I):  # An ignore line may mix separators.
        separator = "|".join(_SEPARATORS)
    cuts = [
        0,
        *(at for found in re.finditer(separator, unquoted) for at in found.span()),
        len(line),
    ]
    cells = (line[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True))
    return list(filter(None, (cell.strip(' \t,;"') for cell in cells)))


def _check_has_no_category(source: Source, rows: list[tuple[int, str, list[str]]]) -> None:
    """Refuses a table with no header if a column after the first repeats, as a category does."""
    seen = Counter[tuple[int, str]]()
    for row, line, terms in rows:
        if "ignore" in map(str.lower, terms) or re.search(_ARROW, line):
            continue
        seen.update(enumerate(terms[1:]))
        if repeated := [term for at, term in enumerate(terms[1:]) if seen[at, term] > 1]:
            raise InputError(
                f'{source}, row {row}: "{repeated[0]}" stands in one column of several rows, so it '
                "may be an alias or a category. Add a header, such as term,alias,category."
            )
