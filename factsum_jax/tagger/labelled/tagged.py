"""Turns tagged tokens into texts with spans.

IOB1, IOB2, BIOES and BILOU are all read by one rule, which is conlleval's.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from factsum_jax.console.errors import InputError
from factsum_jax.console.progress import log
from factsum_jax.corpus.source import Source
from factsum_jax.corpus.spans import Span
from factsum_jax.entities.recognisers.finder import Entity
from factsum_jax.tagger.labelled.text import LabelledText

TAG = re.compile(r"O|([BIMESLU])[-_](\S.*)", re.IGNORECASE)
_ANOTHER_TAG = re.compile(r"[,;|+/ ](?:[BIMESLU][-_]\S|O$)")
_UNTYPED = "ENTITY"  # For a bare B or I.


class TaggedToken(NamedTuple):
    row: int
    word: str
    tag: str


def samples_of(source: Source, sentences: Sequence[list[TaggedToken]]) -> Iterator[LabelledText]:
    tags = {token.tag for sentence in sentences for token in sentence}
    spelled = {tag: tag for tag in tags}
    if tags - {"O"} and tags <= set("OBIMESLU"):
        spelled |= {tag: f"{tag}-{_UNTYPED}" for tag in tags - {"O"}}
    elif "O" in tags and len(tags) > 1 and not any(map(TAG.fullmatch, tags - {"O"})):
        log.info(f"{source} has no B- or I- tags, so each run of one type is read as one entity.")
        spelled |= {tag: f"I-{tag}" for tag in tags - {"O"}}
    for sentence in sentences:
        yield _sample(source, [token._replace(tag=spelled[token.tag]) for token in sentence])


def entities_of(text: str, tokens: Sequence[Span], tags: Sequence[str]) -> list[Entity]:
    """Joins tokens into entities by their tags, each of which must be well formed."""
    spans, is_open = list[tuple[str, int, int]](), False
    for (start, end), tag in zip(tokens, tags, strict=True):
        role, label = tag[0].upper(), tag[2:]
        if role in "IMEL" and is_open and spans[-1][0] == label:
            spans[-1] = label, spans[-1][1], end
        elif role != "O":
            spans.append((label, start, end))
        is_open = role in "BIM"
    return [Entity(text[start:end], label, start, end) for label, start, end in spans]


def _sample(source: Source, sentence: Sequence[TaggedToken]) -> LabelledText:
    for row, _, tag in sentence:
        if not TAG.fullmatch(tag):
            raise InputError(
                f"{source}, row {row}: {tag[:40]!r} is not a tag. Write O, or a type after "
                "B-, I-, E- or S-, as in B-PER."
            )
        if _ANOTHER_TAG.search(tag):
            raise InputError(
                f"{source}, row {row}: {tag[:40]!r} is several tags, as nested entities have, and "
                "a token can have only one. Keep the outermost."
            )
    words = [token.word for token in sentence]
    text, ends = " ".join(words), accumulate(len(word) + 1 for word in words)
    tokens = [(end - 1 - len(word), end - 1) for word, end in zip(words, ends, strict=True)]
    entities = entities_of(text, tokens, [token.tag for token in sentence])
    return LabelledText(text, entities, f"{source}, row {sentence[0].row}", tokens)
