"""Reads CoNLL: a token and its tag on each line, and an empty line after each sentence.

The separator, the header and the order of the columns are detected.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.corpus.source import Source
from factsum_jax.tagger.labelled.tagged import TAG, TaggedToken, samples_of
from factsum_jax.tagger.labelled.text import LabelledText

_PROPERTY = re.compile(r"# ?[\w.-]+ ?=\s")
_COMMENT = re.compile(r"#(?:\s|begin |end )")
_TOKEN_COLUMNS = {"token", "tokens", "word", "words", "form", "text"}
_TAG_COLUMNS = {"tag", "tags", "label", "labels", "ner", "ner_tag", "ner_tags", "entity"}
_SENTENCE_COLUMN = re.compile(r"sent(?:ence)?[ _]?(?:#|id|idx|no|number)?")
_PHRASE = re.compile(r"[BI]-[NVP][PC]")  # CoNLL-2003's chunk tags, such as B-NP.
SNIFFED_LINES = 1000


class _Layout(NamedTuple):
    separator: str
    header: int  # Its line number, or 0 for none.
    width: int | None  # The cells that each row must have, if there is no header.
    token: int
    tag: int
    sentence: int | None  # A column that changes where a sentence begins.


def read(source: Source) -> Iterator[LabelledText]:
    sentences = list(filter(None, _sentences(source, _layout_of(source))))
    if len(sentences) > 20 and all(len(sentence) == 1 for sentence in sentences):
        raise InputError(f"{source}: an empty row follows every token. Keep one after a sentence.")
    return samples_of(source, sentences)


def _sentences(source: Source, layout: _Layout) -> Iterator[list[TaggedToken]]:
    sentence, name = list[TaggedToken](), ""
    for row, line in islice(enumerate(source.pieces(), 1), layout.header, None):
        found = _cells(line, layout.separator)
        is_whole = len(found) > max(layout.token, layout.tag) and found[layout.token].strip()
        fits = is_whole and layout.width in (None, len(found))
        is_tagged = fits and TAG.fullmatch(found[layout.tag])
        if _PROPERTY.match(line) or (_COMMENT.match(line) and not sentence and not is_tagged):
            continue
        if not found or found[0].upper() == "-DOCSTART-":
            yield sentence
            sentence = []
            continue
        if not fits:
            usual = f" It has {len(found)} cells, and most have {layout.width}." * bool(
                layout.width
            )
            raise InputError(
                f"{source}, row {row}: it needs both a token and a tag.{usual} Correct the row."
            )
        if layout.sentence is not None and "".join(found[layout.sentence :][:1]) not in ("", name):
            yield sentence
            sentence, name = [], found[layout.sentence]
        sentence.append(TaggedToken(row, found[layout.token], found[layout.tag].strip()))
    yield sentence


def _layout_of(source: Source) -> _Layout:
    start = list(islice(source.pieces(), SNIFFED_LINES))
    separator = max(["\t", " ", ",", ";"], key=lambda s: sum(_has_tag(_cells(x, s)) for x in start))
    rows = [_cells(line, separator) for line in start]
    for number, row in enumerate(rows[:20], 1):
        names = [cell.lower() for cell in row]
        tokens, tags = ([n in known for n in names] for known in (_TOKEN_COLUMNS, _TAG_COLUMNS))
        if any(tokens) and any(tags) and not _has_tag(row):
            sentence = next((i for i, n in enumerate(names) if _SENTENCE_COLUMN.fullmatch(n)), None)
            tag = len(tags) - 1 - tags[::-1].index(True)
            return _Layout(separator, number, None, tokens.index(True), tag, sentence)
    rows = [row for row in rows if len(row) > 1 and not row[0].upper().startswith(("#", "-DOCST"))]
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 2
    columns = [[row[at] for row in rows if len(row) == width] for at in range(width)]
    tag = _tag_column(source, columns)
    repeats = [mostly(a == b for a, b in pairwise(column)) for column in columns]
    others = [at for at in range(width) if at != tag]
    words = (at for at in others if not repeats[at] and not mostly(map(str.isdecimal, columns[at])))
    token = next(words, others[0])
    return _Layout(separator, 0, width, token, tag, 0 if token and tag and repeats[0] else None)


def _cells(line: str, separator: str) -> list[str]:
    if separator in ",;":
        found = next(csv.reader([line[:10_000]], delimiter=separator), [])
    elif separator == "\t" and "\t" in line.strip():
        found = line.removesuffix("\n").split("\t")
        # Undoes CSV quoting, which spreadsheets and some programs apply.
        found = [re.sub(r'^"(.+)"$', lambda m: m[1].replace('""', '"'), cell) for cell in found]
    else:
        found = re.split(r"[ \t]+", line.strip(" \t\n"))
    found = [cell.strip(" \t\n") for cell in found]
    while found and not found[-1]:
        found.pop()
    return found


def _tag_column(source: Source, columns: Sequence[list[str]]) -> int:
    """Finds the column of tags with the most entities. Another may hold those nested in them."""
    tagged = [at for at, column in enumerate(columns) if mostly(map(TAG.fullmatch, column))]
    tagged = [at for at in tagged if not mostly(map(_PHRASE.fullmatch, columns[at]))] or tagged
    best = max(reversed(tagged), key=lambda at: -columns[at].count("O"), default=len(columns) - 1)
    if len(tagged) > 1:
        log.warning(
            f"{source} has {len(tagged)} columns of tags, and column {best + 1} is read. For "
            'another, add a header that calls it "tag", and the words\' column "token".'
        )
    return best


def _has_tag(row: Sequence[str]) -> bool:
    return len(row) > 1 and any(map(TAG.fullmatch, row))


def mostly(matches: Iterable[object]) -> bool:
    listed = list(map(bool, matches))
    return 2 * sum(listed) > len(listed)
