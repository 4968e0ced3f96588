"""CoNLL: a token and its tag on each line, and an empty line after each sentence.

IOB1, IOB2, BIOES and BILOU are all read by one rule, which is conlleval's.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, islice

from factsum_jax.corpus.source import Source
from factsum_jax.entities.finder import Entity
from factsum_jax.errors import InputError
from factsum_jax.tagger.labelled.sample import Sample

_TAG = re.compile(r"O|([BIESLU])[-_](\S.*)", re.IGNORECASE)
_TOKEN_COLUMNS = {"token", "tokens", "word", "words", "form", "text"}
_TAG_COLUMNS = {"tag", "tags", "label", "labels", "ner", "ner_tag", "ner_tags", "entity"}
_LOOKED_AT = 1000  # Lines that the layout is read from.

Line = tuple[int, list[str]]  # A row's number and its cells.


def read(source: Source) -> Iterator[Sample]:
    start = [line for line in islice(source.pieces(), _LOOKED_AT) if line.strip()]
    separator = max(["\t", " ", ",", ";"], key=lambda s: sum(_has_tag(_cells(x, s)) for x in start))
    lines = ((row, _cells(line, separator)) for row, line in enumerate(source.pieces(), 1))
    head = list(islice(lines, _LOOKED_AT))
    header = next((row for row, cells in head[:20] if _is_header(cells)), 0)
    body = [(row, cells) for row, cells in [*head[header:], *lines] if not _is_comment(cells)]
    token, tag = _columns(
        [cells for _, cells in body if cells], head[header - 1][1] if header else []
    )
    sentences = [list(run) for is_text, run in groupby(body, _is_text) if is_text]
    if len(sentences) > 20 and all(len(sentence) == 1 for sentence in sentences):
        raise InputError(f"{source}: an empty row follows every token. Keep one after a sentence.")
    for sentence in sentences:
        yield _sample(source, sentence, token, tag)


def _cells(line: str, separator: str) -> list[str]:
    if separator in ",;":
        cells = next(csv.reader([line[:10_000]], delimiter=separator), [])
    elif separator in line.strip() and separator == "\t":
        cells = line.split("\t")
        if len(cells[0]) > 3 and cells[0] == '""""':  # A quotation mark, as a spreadsheet saves it.
            cells[0] = '"'
    else:
        cells = re.split(r"[ \t]+", line.strip(" \t\n"))
    cells = [cell.strip(" \t\n") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _has_tag(cells: Sequence[str]) -> bool:
    return any(map(_TAG.fullmatch, cells[1:]))


def _is_header(cells: Sequence[str]) -> bool:
    names = {cell.lower() for cell in cells}
    return bool(names & _TOKEN_COLUMNS and names & _TAG_COLUMNS) and not _has_tag(cells)


def _is_comment(cells: Sequence[str]) -> bool:
    return bool(cells) and cells[0].startswith("#") and not _has_tag(cells)


def _is_text(line: Line) -> bool:
    return bool(line[1]) and line[1][0].upper() != "-DOCSTART-"


def _columns(rows: Sequence[list[str]], header: Sequence[str]) -> tuple[int, int]:
    """Where the token is, from the left, and the tag, from the right."""
    if names := [name.lower() for name in header]:
        token = next(at for at, name in enumerate(names) if name in _TOKEN_COLUMNS)
        return token, max(at for at, name in enumerate(names) if name in _TAG_COLUMNS)
    rows = rows[:_LOOKED_AT]

    def mostly(matches: Iterator[object]) -> bool:
        return 2 * sum(map(bool, matches)) > len(rows)

    # The last column of tags: CoNLL-2003 has phrases' before it.
    tag = next(
        (-at for at in range(1, 12) if mostly(_TAG.fullmatch(r[-at]) for r in rows if len(r) > at)),
        -1,
    )
    return int(mostly(row[0].isdecimal() for row in rows if len(row) + tag > 1)), tag


def _sample(source: Source, lines: Sequence[Line], token: int, tag: int) -> Sample:
    words, spans, is_open = [], list[tuple[str, int, int]](), False
    for at, (row, cells) in enumerate(lines):
        if len(cells) <= max(token, tag, token - tag) or not cells[token].strip():
            raise InputError(
                f"{source}, row {row}: it needs both a token and a tag. Add the other."
            )
        if not (parts := _TAG.fullmatch(cells[tag])):
            raise InputError(
                f"{source}, row {row}: {cells[tag][:40]!r} is not a tag. Write O, or a type after "
                "B-, I-, E- or S-, as in B-PER."
            )
        words.append(cells[token])
        role, label = (parts[1] or "O").upper(), parts[2]
        if role in "IEL" and is_open and spans[-1][0] == label:
            spans[-1] = label, spans[-1][1], at
        elif role != "O":
            spans.append((label, at, at))
        is_open = role in "BI"
    text, ends = " ".join(words), accumulate(len(word) + 1 for word in words)
    tokens = [(end - 1 - len(word), end - 1) for word, end in zip(words, ends, strict=True)]
    places = ((label, tokens[first][0], tokens[last][1]) for label, first, last in spans)
    entities = [Entity(text[start:end], label, start, end) for label, start, end in places]
    return Sample(text, entities, f"{source}, row {lines[0][0]}", tokens)
