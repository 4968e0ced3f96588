"""Reads CoNLL: a token and its tag on each line, and an empty line after each sentence."""

import re
from collections.abc import Iterator
from itertools import islice

from factsum_jax.console.errors import InputError
from factsum_jax.corpus.source import Source
from factsum_jax.tagger.labelled.conll_layout import ConllLayout, cells, layout_of
from factsum_jax.tagger.labelled.tagged import TAG, TaggedToken, samples_of
from factsum_jax.tagger.labelled.text import LabelledText

_PROPERTY = re.compile(r"# ?[\w.-]+ ?=\s")
_COMMENT = re.compile(r"#(?:\s|begin |end )")


def read(source: Source) -> Iterator[LabelledText]:
    sentences = list(filter(None, _sentences(source, layout_of(source))))
    if len(sentences) > 20 and all(len(sentence) == 1 for sentence in sentences):
        raise InputError(f"{source}: an empty row follows every token. Keep one after a sentence.")
    return samples_of(source, sentences)


def _sentences(source: Source, layout: ConllLayout) -> Iterator[list[TaggedToken]]:
    sentence, name = list[TaggedToken](), ""
    for row, line in islice(enumerate(source.pieces(), 1), layout.header, None):
        found = cells(line, layout.separator)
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
