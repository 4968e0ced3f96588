"""Holds what a model was given, in pieces, with heuristics on the text of prompts and answers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from factsum_jax.corpus.chats.replies import Reply
from factsum_jax.corpus.texts import BETWEEN_PASSAGES

Kind = Literal["document", "retrieved", "prompt", "system"]

_BOUNDARY = re.compile(r"(?:[.!?:]\s|[\n。])\s*")
_LONGEST_REQUEST = 300  # Characters.
_REQUEST = re.compile(
    r"[^\n]*[?？]|(?:question|q|query):|(?:please |now )?(?:who|what|where|which|why|how|tell me"
    r"|summari[sz]e|explain|describe|list|give|write|rewrite|make it)\b[^\n]*",
    re.I,
)
_CONTENT = re.compile(r"\w{5,}|\b(?!The\b)[A-Z]\w{2,}|\d+")
_WORD = re.compile(r"\w+")


class Piece(NamedTuple):
    """Holds one thing that a model was given: a turn, a column or a list of passages."""

    text: str
    kind: Kind = "document"

    @property
    def is_prompt(self) -> bool:
        """Says whether it may hold instructions, which a document or a passage never does."""
        return self.kind in ("prompt", "system")


class Exchange(NamedTuple):
    """Holds all that a model was given, and what each system answered."""

    given: Sequence[Piece]
    replies: Sequence[Reply | None] = ()  # A system may have given fewer answers than another.


def joined(texts: Iterable[str]) -> str:
    return BETWEEN_PASSAGES.join(filter(None, texts))


def segments(text: str) -> Iterator[str]:
    """Cuts a text after each line, sentence and colon, where a template may end."""
    ends = [0, *(found.end() for found in _BOUNDARY.finditer(text)), len(text)]
    return (text[start:end] for start, end in pairwise(ends) if start < end)


def is_request(text: str) -> bool:
    """Says whether a text only asks, as "Summarise this." does, and so holds no source."""
    if len(text) > _LONGEST_REQUEST:
        return False
    return all(map(_REQUEST.fullmatch, filter(None, map(str.strip, segments(text)))))


def asks(text: str) -> bool:
    """Says whether a text is a request, or is short and holds a question."""
    return is_request(text) or (len(text) <= _LONGEST_REQUEST and "?" in text)


def content_words(answer: str) -> set[str]:
    """Returns an answer's long words, names and numbers, in lower case."""
    return set(map(str.lower, _CONTENT.findall(answer)))


def all_words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))
