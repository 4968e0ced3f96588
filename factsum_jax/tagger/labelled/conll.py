"""Reads CoNLL: a token and its tag on each line, and an empty line after each sentence.

IOB1, IOB2, BIOES and BILOU are all read by one rule, which is conlleval's.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.corpus.source import Source
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.tagger.labelled.conll_layout import TAG, ConllLayout, cells, layout_of
from factsum_jax.tagger.labelled.text import LabelledText

_PROPERTY = re.compile(r"# ?[\w.-]+ ?=\s")
_COMMENT = re.compile(r"#(?:\s|begin |end )")
_UNTYPED = "ENTITY"  # For a bare B or I.


class _TaggedToken(NamedTuple):
    row: int
    word: str
    tag: str


def read(source: Source) -> Iterator[LabelledText]:
    sentences = list(filter(None, _sentences(source, layout_of(source))))
    if len(sentences) > 20 and all(len(sentence) == 1 for sentence in sentences):
        raise InputError(f"{source}: an empty row follows every token. Keep one after a sentence.")
    tags = {token.tag for sentence in sentences for token in sentence}
    spelled = {tag: tag for tag in tags}
    if tags - {"O"} and tags <= set("OBIMESLU"):
        spelled |= {tag: f"{tag}-{_UNTYPED}" for tag in tags - {"O"}}
    elif "O" in tags and len(tags) > 1 and not any(map(TAG.fullmatch, tags - {"O"})):
        log.info(f"{source} has no B- or I- tags, so each run of one type is read as one entity.")
        spelled |= {tag: f"I-{tag}" for tag in tags - {"O"}}
    for sentence in sentences:
        yield _sample(source, [token._replace(tag=spelled[token.tag]) for token in sentence])


def _sentences(source: Source, layout: ConllLayout) -> Iterator[list[_TaggedToken]]:
    sentence, name = list[_TaggedToken](), ""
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
        sentence.append(_TaggedToken(row, found[layout.token], found[layout.tag].strip()))
    yield sentence


def _sample(source: Source, sentence: Sequence[_TaggedToken]) -> LabelledText:
    spans, is_open = list[tuple[str, int, int]](), False
    for at, (row, _, tag) in enumerate(sentence):
        if not (parts := TAG.fullmatch(tag)):
            raise InputError(
                f"{source}, row {row}: {tag[:40]!r} is not a tag. Write O, or a type after "
                "B-, I-, E- or S-, as in B-PER."
            )
        role, label = (parts[1] or "O").upper(), parts[2]
        if role in "IMEL" and is_open and spans[-1][0] == label:
            spans[-1] = label, spans[-1][1], at
        elif role != "O":
            spans.append((label, at, at))
        is_open = role in "BIM"
    words = [token.word for token in sentence]
    text, ends = " ".join(words), accumulate(len(word) + 1 for word in words)
    tokens = [(end - 1 - len(word), end - 1) for word, end in zip(words, ends, strict=True)]
    places = ((label, tokens[first][0], tokens[last][1]) for label, first, last in spans)
    entities = [Entity(text[start:end], label, start, end) for label, start, end in places]
    return LabelledText(text, entities, f"{source}, row {sentence[0].row}", tokens)
