"""Shortens a reference that is too long for the model, so that its target still ends properly."""

from factsum_jax.corpus.sentence_ends import sentences_of
from factsum_jax.pretrained.tokenizer import Tokenizer


def whole_sentences(text: str, tokenizer: Tokenizer, room: int) -> str:
    """Returns the leading sentences that fit `room` tokens, or else the leading words."""
    while (encoded := tokenizer.encode(text, room)).cut:
        text = _ending_by(text, min(encoded.spans[-1][1], len(text) - 1))
    return text


def _ending_by(text: str, limit: int) -> str:
    for start, end in reversed(sentences_of(text)):
        sentence = text[start:end].rstrip()
        if start + len(sentence) <= limit and not _leads_on(sentence):
            return text[:start] + sentence
    words = text[: limit + 1].rsplit(None, 1) if not text[limit].isspace() else [text[:limit], ""]
    return (words[0] if len(words) > 1 else text[:limit]).rstrip()


def _leads_on(sentence: str) -> bool:
    """Says whether a sentence is a list marker, heading or lead-in, and so cannot come last."""
    is_heading = sentence.lstrip().startswith("#") or sentence.rstrip("*_").endswith(":")
    return is_heading or not any(map(str.isalpha, sentence))
