"""Reads CoNLL-U, which keeps an entity's tag among the features in its last column, MISC."""

import re
from collections.abc import Iterator
from itertools import islice

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.source import Source
from factsum_jax.tagger.labelled.conll import SNIFFED_LINES, mostly
from factsum_jax.tagger.labelled.tagged import TAG, TaggedToken, samples_of
from factsum_jax.tagger.labelled.text import LabelledText

_COLUMNS = 10
_FEATURE = re.compile(r"(?:^|\|)(?:name|ner|ne)=([^|]+(?:\|[BI]-[^|=]+(?![^|]))*)", re.I)


def is_conllu(source: Source) -> bool:
    """Says whether a file has ten numbered columns, and none of bare tags as CoNLL has."""
    rows = [_cells(line) for line in islice(source.pieces(), SNIFFED_LINES) if line[0].isdecimal()]
    if not rows or len(rows[0]) != _COLUMNS or not rows[0][0].startswith("1"):
        return False
    columns = zip(*(row for row in rows if len(row) == _COLUMNS), strict=True)
    return not any(mostly(map(TAG.fullmatch, column)) for column in islice(columns, 3, None))


def read(source: Source) -> Iterator[LabelledText]:
    sentences, is_tagged = [list[TaggedToken]()], False
    for row, line in enumerate(source.pieces(), 1):
        cells = _cells(line)
        if not line.strip():
            sentences.append([])
        elif len(cells) != _COLUMNS and not line.startswith("#"):
            raise InputError(
                f"{source}, row {row}: it has {len(cells)} cell(s), and CoNLL-U has {_COLUMNS}, "
                "with tabs between. Correct the row."
            )
        elif cells[0].isdecimal():  # Skips multiword tokens ("1-2") and empty nodes ("1.1").
            feature = _FEATURE.search(cells[-1])
            sentences[-1].append(TaggedToken(row, cells[1], feature[1] if feature else "O"))
            is_tagged |= bool(feature)
    if not is_tagged:
        raise InputError(
            f"{source} is CoNLL-U with no entity tags. Put them in its MISC column, as in "
            "NER=B-PER, or save a token and a tag on each line."
        )
    return samples_of(source, list(filter(None, sentences)))


def _cells(line: str) -> list[str]:
    return line.strip().split("\t")
